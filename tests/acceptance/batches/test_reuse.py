import signal

import pytest

from agypool.client.admin import Admin
from support.documents import FIELDS, brief, invoice, invoices, put, read_csv, right_rows, rule
from support.environment import until

EXTRACT = ("extract", "in", "--fields", FIELDS, "-o", "out.csv")


def interruptible(environment):
    # A test run that a shell put in the background ignores SIGINT, and its children would inherit that.
    return environment.spawn(*EXTRACT, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))


def launched_by(environment, run):
    before = len(environment.launches())
    run()
    return len(environment.launches()) - before


def test_only_new_content_is_paid_for(fleet, pool):
    folder = invoices(fleet.folder / "in", [1, 2, 3])
    put(folder / "copy.pdf", invoice(1))
    assert "1 reused" in fleet.cli(*EXTRACT).stderr
    assert len(fleet.launches()) == 3
    assert "4 reused" in fleet.cli(*EXTRACT).stderr
    assert len(fleet.launches()) == 3

    (folder / "copy.pdf").unlink()
    (folder / "2.pdf").rename(folder / "renamed.pdf")
    put(folder / "3.pdf", invoice(33))
    invoices(folder, [4])
    assert "2 reused" in fleet.cli(*EXTRACT).stderr
    assert len(fleet.launches()) == 5
    assert [row[1] for row in brief(fleet.folder / "out.csv")] == ["INV-1", "INV-33", "INV-4", "INV-2"]


def test_what_shapes_the_answer_misses_and_all_else_hits(fleet, pool):
    paths = [put(fleet.folder / f"{number}.txt", f"Total: {number}") for number in (1, 2)]

    def launches(paths=paths[:1], **options):
        return launched_by(fleet, lambda: pool.extract(paths, **{"fields": FIELDS} | options).wait(120))

    assert launches(paths) == 2
    assert launches(paths[::-1]) == 0
    assert launches(timeout="1h", max_attempts=5, priority="high", check="total > 0", verify="total") == 0
    assert launches(fields="number, total float: sum") == 1
    assert launches(prompt="Be careful.") == 1
    assert launches(tier="pro-3.1-hi") == 1
    assert launches(fresh=True) == 1
    assert launches() == 0


def test_a_second_run_retries_what_may_pass_and_names_what_it_left(fleet, pool):
    folder = invoices(fleet.folder / "in", [1, 2, 3])
    fleet.scenario(rules=[rule("INV-2", "crash"), rule("INV-3", "content_filter")])
    first = fleet.cli(*EXTRACT, "--max-attempts", 1, status=1).stderr
    assert "1 CRASH (the same command retries these)" in first
    assert "1 CONTENT_BLOCKED (left as they are" in fleet.cli(*EXTRACT, "--max-attempts", 1, status=1).stderr
    assert [row[3] for row in brief(fleet.folder / "out.csv")] == ["ok", "ok", "failed"]
    assert len(fleet.launches()) == 4

    # Nor is the refusal paid for again in another batch.
    assert pool.extract(invoices(folder, [4]), fields=FIELDS).wait(120).errors == {"CONTENT_BLOCKED": 1}
    assert len(fleet.launches()) == 5


def test_ctrl_c_keeps_what_is_done_and_the_same_command_goes_on_after_a_reboot(local):
    invoices(local.folder / "in", range(1, 6))
    local.scenario(rules=[rule("INV-[45]", "hang")])
    pool, command = local.pool(), interruptible(local)
    until(lambda: len(local.launches()) == 5, 90)
    batch = pool.batch(pool.overview().batches[0].id)
    until(lambda: batch.get().done == 3)
    command.send_signal(signal.SIGINT)
    assert command.wait(30) == 130
    assert f"agypool export {batch.id}" in command.log.read_text()
    assert batch.get().state == "paused"
    assert batch.export(local.folder / "part.csv") == {"ok": 3, "pending": 2}
    assert [row["_status"] for row in read_csv(local.folder / "part.csv")] == ["ok"] * 3 + ["pending"] * 2

    Admin(pool._session).down()
    assert "3 reused" in local.cli(*EXTRACT).stderr
    assert brief(local.folder / "out.csv") == right_rows(range(1, 6))
    assert len(local.launches()) == 7


def test_a_paused_batch_does_not_hold_up_another_with_its_documents(fleet, pool):
    folder = invoices(fleet.folder / "in", [1])
    fleet.script("hang")
    paused = pool.extract(folder, fields=FIELDS)
    until(fleet.launches)
    paused.pause()
    fleet.scenario()
    assert pool.extract(invoices(folder, [2]), fields=FIELDS).wait(120).counts["succeeded"] == 2
    paused.resume()
    assert paused.wait(120).reused == 1
    assert len(fleet.launches()) == 3


def test_the_same_batch_file_goes_on_and_equal_prompts_stay_separate(fleet, pool):
    put(fleet.folder / "rows.csv", "prompt\nRoll a die\nRoll a die\n")
    first = fleet.json("batch", "rows.csv")
    assert len(fleet.launches()) == 2
    assert fleet.json("batch", "rows.csv", "--timeout", "1h")["id"] == first["id"]
    assert len(fleet.launches()) == 2
    assert fleet.json("batch", "rows.csv", "--fresh")["id"] != first["id"]
    assert len(fleet.launches()) == 4
    pool.submit_many(["Roll a die"]).wait(120)
    assert len(fleet.launches()) == 5


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_two_thousand_invoices_survive_a_bad_night_and_are_never_paid_for_twice(local):
    folder, pool = invoices(local.folder / "in", range(1, 2001)), local.pool()
    walls = [rule(rf"INV-{number}\b", {"do": "quota", "resets_in": 3}) for number in (300, 1500)]
    local.scenario(rules=[*walls, rule(r"INV-\d*17\b", "timeout"), rule(r"INV-\d*42\b", "bad_schema")])
    local.setenv(AGYPOOL_TIME_SCALE=0.2)
    command = interruptible(local)
    until(lambda: "Batch b-" in command.log.read_text(), 120)
    batch = pool.batch(pool.overview().batches[0].id)
    until(lambda: batch.get().done > 600, 600)
    command.send_signal(signal.SIGINT)
    assert command.wait(30) == 130

    local.cli(*EXTRACT, timeout=1200)
    assert brief(local.folder / "out.csv") == right_rows(range(1, 2001))
    outcomes = [attempt.outcome for result in batch.results() for attempt in result.job.attempts]
    assert [outcomes.count(it) for it in ("SUCCESS", "QUOTA")] == [2000, 2]
    # Ctrl-C may cut short a launch that was to play one of these.
    assert 36 <= outcomes.count("TIMEOUT") + outcomes.count("SCHEMA") <= 40
    assert launched_by(local, lambda: local.cli(*EXTRACT)) == 0

    local.scenario()
    put(invoices(folder, range(2001, 2041)) / "7.pdf", invoice(7, "Paid"))
    assert launched_by(local, lambda: local.cli(*EXTRACT, timeout=300)) == 41
    assert brief(local.folder / "out.csv") == right_rows(range(1, 2041))
