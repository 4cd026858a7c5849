"""A submit is all or nothing."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from agypool import InvalidInput
from support.documents import FIELDS, invoices, pdf, put, read_csv
from support.environment import until
from support.faults import Proxy
from support.leftovers import leftover_keys, stored_files

ROWS = 30_000


def halfway(fleet, *command):
    """A submit that has been frozen with some of its jobs stored, and their batch."""
    process, pool = fleet.spawn(*command), fleet.pool()
    batch = until(lambda: next((it for it in pool.batches() if sum(it.counts.values())), None), 120)
    process.send_signal(signal.SIGSTOP)
    assert sum(pool.batch(batch.id).get().counts.values()) < batch.total
    return process, batch.id


def many_rows(fleet):
    put(fleet.folder / "rows.csv", "prompt\n" + "".join(f"Row {number}\n" for number in range(ROWS)))
    return "batch", "rows.csv", "--detach"


def many_documents(fleet):
    for number in range(3000):
        put(fleet.folder / f"in/{number}.txt", f"Number: {number}")
    return "extract", "in", "--fields", "number", "--detach"


def assert_nothing_happened(fleet):
    until(lambda: not leftover_keys(fleet.server.client), 60)
    until(lambda: not stored_files(fleet))
    assert (fleet.launches(), list(fleet.pool().batches()), list(fleet.pool().jobs())) == ([], [], [])


def test_a_cancel_during_a_submit_fails_it_and_leaves_nothing(fleet, pool):
    process, batch_id = halfway(fleet, *many_documents(fleet))
    assert fleet.json("cancel", batch_id)["state"] == "ended"
    process.send_signal(signal.SIGCONT)
    assert process.wait(60) == 3
    assert "Nothing was queued" in process.log.read_text()
    assert_nothing_happened(fleet)


def test_an_interrupted_submit_leaves_nothing(fleet, pool):
    process, _ = halfway(fleet, *many_rows(fleet))
    process.send_signal(signal.SIGINT)
    process.send_signal(signal.SIGCONT)
    assert process.wait(60) == 130
    assert_nothing_happened(fleet)


def test_a_killed_submit_exports_no_short_table_and_a_worker_erases_it(fleet, pool):
    process, batch_id = halfway(fleet, *many_documents(fleet))
    assert "no results yet" in fleet.cli("export", batch_id, "-o", "out.csv", status=2).stderr
    process.kill()
    assert_nothing_happened(fleet)
    until(lambda: not list(fleet.home.glob("scratch-*")))
    assert not (fleet.folder / "out.csv").exists()


@pytest.mark.long
def test_the_same_command_after_a_killed_submit_stores_each_row_once(fleet):
    command = many_rows(fleet)
    process, killed_id = halfway(fleet, *command)
    process.kill()
    batch_id = fleet.json(*command)["id"]
    assert [batch.id for batch in fleet.pool().batches()] == [batch_id] != [killed_id]
    fleet.cli("export", batch_id, "-o", "out.csv")
    assert [row["prompt"] for row in read_csv(fleet.folder / "out.csv")] == [f"Row {it}" for it in range(ROWS)]


def test_a_file_that_changes_during_a_submit_queues_all_of_it_or_nothing(fleet, pool):
    last = put(fleet.folder / "last.txt", "before")
    put(fleet.folder / "rows.csv", "prompt,files\n" + "Row,\n" * ROWS + "Last,last.txt\n")
    process, _ = halfway(fleet, "batch", "rows.csv", "--detach")
    last.write_text("after!")
    process.send_signal(signal.SIGCONT)
    assert process.wait(60) == 2
    assert "changed while it was being read" in process.log.read_text()
    assert_nothing_happened(fleet)


def test_rival_submits_of_one_split_pdf_make_one_batch_and_forget_takes_every_part(fleet):
    book = put(fleet.folder / "book.pdf", pdf([[f"Number: {page}"] for page in range(40)]))
    with ThreadPoolExecutor(3) as threads:
        ids = set(
            threads.map(lambda pool: pool.extract(book, fields=FIELDS, pages=1).id, [fleet.pool() for _ in "abc"])
        )
    (batch_id,) = ids
    assert fleet.pool().batch(batch_id).cancel().total == 40
    fleet.cli("forget", batch_id)
    assert (stored_files(fleet), leftover_keys(fleet.server.client)) == ([], [])


def test_a_job_field_that_an_extraction_cannot_take_is_refused_whatever_its_value(fleet):
    with pytest.raises(InvalidInput, match="extract takes no dir"):
        fleet.pool().extract(invoices(fleet.folder / "in", [1]), fields=FIELDS, dir="read")


def test_a_submit_whose_reply_is_lost_still_gives_its_id(fleet):
    with closing(Proxy(fleet.server)) as proxy:
        pool = fleet.pool(redis_url=proxy.url)
        pool.submit("Load the scripts").cancel()
        proxy.cut_after = b"Lose the reply"
        ids = [pool.submit("One", metadata="Lose the reply").id]
        proxy.cut_after = b"Lose the reply"
        ids += [job.id for job in pool.jobs(batch=pool.submit_many(["Two"], metadata="Lose the reply").id)]
        assert proxy.cuts == 2
    assert sorted(job.id for job in fleet.pool().jobs(state="waiting")) == sorted(ids)


def test_a_submit_that_fails_takes_no_paid_answer_with_it(fleet, pool):
    documents = put(fleet.folder / "in/0.txt", "Number: 0").parent
    first = pool.extract(documents, fields="number", key="first")
    first.wait(60)
    pool.extract(documents, fields="number", key="second")
    pool.forget(first.id)
    command = fleet.spawn(*many_documents(fleet))
    until(lambda: next(pool.batches()).total > 1 and next(pool.batches()).reused)
    command.send_signal(signal.SIGINT)
    assert command.wait(60) == 130
    assert pool.extract(documents / "0.txt", fields="number", key="third").get().reused == 1
