import shutil

import pytest

from agypool import Conflict, InvalidInput, NotFound
from support.documents import FIELDS, forced, invoice, invoices, pdf, put, read_csv, rule
from support.environment import until
from support.leftovers import leftover_keys, stored_files

STRONG, STRONG_MODEL = "pro-3.1-hi", "gemini-3.1-pro-high"


def answer(number, total):
    return {"number": f"INV-{number}", "total": total}


def brief(batch):
    batch.wait(120)
    return [(result.status, result.value and result.value["total"]) for result in batch.results()]


def test_rows_are_checked_and_cited_with_nobody_waiting_and_an_export_opens_no_document(fleet, pool):
    invoices(fleet.folder / "in", [1, 2])
    fleet.scenario(rules=[forced("INV-2", answer(2, 5.2))])
    batch_id = fleet.json("extract", "in", "--fields", FIELDS, "--detach")["id"]
    until(lambda: fleet.server.client.hexists(f"agypool:batch:{batch_id}", "ended_at"))
    for path in (fleet.home / "files").iterdir():
        if path.is_dir():
            shutil.rmtree(path)
    assert fleet.json("status", batch_id)["rows"] == {"ok": 1, "review": 1, "failed": 0, "pending": 0}
    fleet.cli("export", batch_id, "-o", "out.csv", "--cite")
    right, wrong = read_csv(fleet.folder / "out.csv")
    assert list(right)[:5] == ["_file", "number", "number_page", "number_quote", "total"]
    assert (right["total_page"], right["total_quote"], right["_status"]) == ("1", "Total: 1.50", "ok")
    assert (wrong["total_quote"], wrong["_status"]) == ("", "review")
    assert "5.2" in wrong["_error"]
    assert all("_quotes" in launch["schema"]["properties"] for launch in fleet.launches())


def test_a_doubtful_row_is_read_again_once_and_that_answer_is_reused(fleet, pool):
    folder = invoices(fleet.folder / "in", [1, 2, 3])
    fleet.scenario(rules=[forced("INV-2", answer(2, 5.2), answer(2, 2.5)), forced("INV-3", answer(3, 5.3))])
    batch = pool.extract(folder, fields=FIELDS, escalate=STRONG)
    assert brief(batch) == [("ok", 1.5), ("ok", 2.5), ("review", 5.3)]
    rows, ended = list(batch.rows(details=True)), batch.get()
    assert [row["_model"] == STRONG_MODEL for row in rows] == [False, True, True]
    assert (ended.total, len(list(pool.jobs(batch=batch.id))), len(fleet.launches())) == (5, 5, 5)
    assert sum(row["_tokens"] for row in rows) == ended.usage.total_tokens
    assert batch.retry(review=True, tier=STRONG) == 0
    again = pool.extract(folder, fields="total float, number", escalate=STRONG)
    assert (brief(again), len(fleet.launches())) == (brief(batch), 5)
    pool.forget(batch.id), pool.forget(again.id)
    assert (leftover_keys(fleet.server.client), stored_files(fleet)) == ([], [])


def test_escalation_waits_at_the_budget_and_ends_with_a_cancel(fleet, pool):
    path = put(fleet.folder / "1.pdf", invoice(1))
    fleet.scenario(rules=[forced("INV-1", answer(1, 5.1), answer(1, 1.5))])
    batch = pool.extract(path, fields=FIELDS, escalate=STRONG, max_tokens=10)
    assert (brief(batch), batch.get().paused, len(fleet.launches())) == ([("review", 5.1)], "budget", 1)
    assert batch.cancel().state == "ended"
    assert (brief(batch), len(fleet.launches())) == ([("review", 5.1)], 1)
    assert batch.retry() == 1
    batch.resume("none")
    assert brief(batch) == [("ok", 1.5)]


def test_a_check_after_a_cancel_starts_nothing(fleet, pool):
    folder = invoices(fleet.folder / "in", [1, 2])
    fleet.scenario(rules=[forced("INV-1", answer(1, 5.1)), rule("INV-2", "hang")])
    pool.extract(folder / "1.pdf", fields=FIELDS).wait(60)
    pool.pause()
    fleet.processes[0].terminate()
    fleet.processes[0].wait()
    batch = pool.extract(folder, fields=FIELDS, escalate=STRONG)
    ended = batch.cancel()
    assert (ended.state, ended.total, brief(batch)) == ("ended", 2, [("review", 5.1), ("failed", None)])


def test_retry_review_has_a_tier_read_only_the_doubtful_rows_and_the_output_follows(local):
    invoices(local.folder / "in", [1, 2])
    local.scenario(rules=[forced("INV-2", answer(2, 5.2), answer(2, 2.5))])
    batch_id = local.json("extract", "in", "--fields", FIELDS, "-o", "out.csv")["id"]
    assert "tier" in local.cli("retry", batch_id, "--review", status=2).stderr
    assert local.json("retry", batch_id, "--review", "--tier", STRONG)["retried"] == 1
    local.cli("wait", batch_id)
    assert [(row["total"], row["_status"]) for row in read_csv(local.folder / "out.csv")] == [
        ("1.5", "ok"),
        ("2.5", "ok"),
    ]


def test_two_readings_differ_in_kind_and_a_third_decides(fleet, pool):
    lines = ["Number: INV-1", "Net: 1.25", "Total: 1.50"]
    paths = [put(fleet.folder / "1.pdf", invoice(1, lines[1])), put(fleet.folder / "1.txt", "\n".join(lines))]
    right = forced("text layer|one field at a time", answer(1, 1.5))
    fleet.scenario(rules=[right, forced("INV-1", answer(1, 1.25), answer(1, 1.5))])
    once = pool.extract(paths, fields=FIELDS)
    assert brief(once) == [("ok", 1.25)] * 2
    assert [result.evidence["total"]["quote"] for result in once.results()] == ["Net: 1.25"] * 2
    twice = pool.extract(paths, fields=FIELDS, readings=2)
    assert (brief(twice), len(fleet.launches())) == ([("review", 1.25)] * 2, 4)
    assert {result.error for result in twice.results()} == {"total is 1.25, and another reading gives 1.5"}
    assert len({launch["prompt"] for launch in fleet.launches()}) == 4
    assert brief(pool.extract(paths, fields=FIELDS, readings=2, escalate=STRONG)) == [("ok", 1.5)] * 2


def test_a_failed_second_reading_keeps_the_first_and_the_same_call_retries_it(fleet, pool):
    path = put(fleet.folder / "1.pdf", invoice(1))
    fleet.scenario(rules=[rule("text layer", "crash")])
    batch = pool.extract(path, fields=FIELDS, readings=2, max_attempts=1)
    assert (brief(batch), next(batch.results()).error) == ([("review", 1.5)], "The second reading failed with CRASH")
    assert brief(pool.extract(path, fields=FIELDS, readings=2, max_attempts=1)) == [("ok", 1.5)]


def test_rows_of_a_table_are_escalated_by_their_checks(fleet, pool):
    fleet.scenario(rules=[forced("two", {"total": None}, {"total": 2})])
    batch = pool.submit_many(["Total: 1", "two"], fields="total float", require="total", escalate=STRONG)
    assert brief(batch) == [("ok", 1), ("ok", 2)]
    for options, cause in (({"require": "totl"}, "Did you mean"), ({"escalate": STRONG}, "nothing would doubt")):
        with pytest.raises(InvalidInput, match=cause):
            pool.submit_many(["a"], fields="total float", **options)


def test_a_decision_belongs_to_the_content_and_the_field(fleet, pool):
    folder = invoices(fleet.folder / "in", [1, 2])
    put(folder / "3.pdf", invoice(1))
    fleet.scenario(rules=[forced("INV-1", answer(1, 5.1)), forced("INV-2", answer(2, 5.2))])
    batch = pool.extract(folder, fields=FIELDS)
    assert brief(batch) == [("review", 5.1), ("review", 5.2), ("review", 5.1)]
    seen = next(batch.results()).version
    batch.decide([{"row": 1, "values": {"total": 1.5}, "version": seen}, {"row": 2}])
    with pytest.raises(Conflict, match="changed since"):
        batch.decide([{"row": 1, "version": seen}])
    decided = [("ok", 1.5), ("ok", 5.2), ("ok", 1.5)]
    assert (brief(batch), batch.get().rows["ok"], batch.get().reviewed) == (decided, 3, 3)

    (folder / "2.pdf").rename(folder / "2b.pdf")
    fleet.scenario(rules=[forced("INV", {"number": None, "total": 9.9})])
    later = pool.extract(folder, fields=FIELDS, fresh=True, escalate=STRONG)
    assert (brief(later), later.get().total) == (decided, 3)
    assert [result.reviewed for result in later.results()] == ["corrected", "accepted", "corrected"]
    redefined = pool.extract(folder, fields="number, total float: net")
    assert brief(redefined) == [("review", 1.5), ("review", 5.2), ("review", 1.5)]

    later.decide([{"row": 2, "action": "undo"}])
    assert (brief(batch)[1], batch.get().rows["review"]) == (("review", 5.2), 1)
    for each in (batch, later, redefined):
        pool.forget(each.id)
    assert leftover_keys(fleet.server.client) == []


def test_a_failed_row_can_be_typed_in_and_one_corrected_field_is_no_answer(fleet, pool):
    paths = [put(fleet.folder / "1.pdf", invoice(1)), put(fleet.folder / "2.pdf", invoice(2))]
    fleet.scenario(rules=[forced("INV-1", answer(1, 5.1)), rule("INV-2", "content_filter", repeat=True)])
    batch = pool.extract(paths, fields=FIELDS)
    batch.wait(60)
    batch.decide([{"row": row, "values": {"total": row + 0.5}} for row in (1, 2)])
    assert brief(batch) == [("ok", 1.5), ("ok", 2.5)]
    fleet.script("content_filter", repeat=True)
    assert brief(pool.extract(paths, fields=FIELDS, fresh=True)) == [("failed", None), ("ok", 2.5)]
    assert brief(pool.extract(paths[1], fields=f"{FIELDS}, vendor")) == [("failed", None)]


def test_the_key_of_a_row_finds_its_job(fleet, pool):
    batch = pool.submit_many([{"prompt": "a", "key": "order-7"}])
    batch.wait(60)
    assert fleet.json("logs", "order-7")[0]["outcome"] == "SUCCESS"
    pool.forget(batch.id)
    assert leftover_keys(fleet.server.client) == []


def test_a_stronger_tier_clears_no_doubt_by_losing_or_changing_a_value(fleet, pool):
    paths = [put(fleet.folder / f"{n}.pdf", invoice(n, "Net: 0.75")) for n in (1, 2, 3)]
    fleet.scenario(
        rules=[
            forced("INV-1", answer(1, 5.1), answer(1, None)),
            forced("INV-2", answer(22, 2.5), answer(2, 0.75)),
            forced("INV-3", answer(3, 5.3), {"number": None, "total": None}),
        ]
    )
    batch = pool.extract(paths, fields=FIELDS, escalate=STRONG)
    assert brief(batch) == [("review", None), ("review", 0.75), ("review", 5.3)]
    assert [result.findings[-1].message for result in batch.results()][1:] == [
        "total is 0.75, and the first reading gave 2.5",
        f"{STRONG} read it again, and found nothing",
    ]


def test_no_reading_is_paid_for_that_cannot_help(fleet, pool):
    paths = [put(fleet.folder / f"{n}.pdf", invoice(n)) for n in (1, 2)]
    wrong = {"do": "answer", "data": answer(2, 5.2)}
    fleet.scenario(rules=[forced("INV-1", answer(1, 5.1)), rule("INV-2", wrong, "content_filter", repeat=True)])
    batch = pool.extract(paths[0], fields=FIELDS, escalate=STRONG, max_tokens=10)
    batch.wait(60)
    batch.decide([{"row": 1}])
    again = pool.extract(paths[0], fields=FIELDS, escalate=STRONG, max_tokens="none")
    assert (brief(again), again.get().shown_state, len(fleet.launches())) == ([("ok", 5.1)], "ended", 1)
    for name in ("total", "number"):
        assert brief(pool.extract(paths[1], fields=FIELDS, escalate=STRONG, require=name)) == [("review", 5.2)]
    assert len(fleet.launches()) == 3

    plain = pool.extract(paths[1], fields=FIELDS)
    plain.wait(60)
    pool.pause()
    with pytest.raises(NotFound, match="no row 9"):
        plain.retry(review=True, rows=[9], tier="neon-4-hi")
    assert plain.retry(review=True, tier="neon-4-hi") == 1
    plain.cancel()
    assert pool.extract(paths[1], fields=FIELDS).get().state == "ended"


def test_rules_are_run_on_the_decided_values(fleet, pool):
    path = put(fleet.folder / "1.pdf", invoice(1))
    batch = pool.extract(path, fields=FIELDS, check="total < 100")
    batch.wait(60)
    (typo,) = batch.decide([{"row": 1, "values": {"total": 150}}])
    assert (typo.status, typo.warnings) == ("ok", ["check 'total < 100' failed (total=150)"])
    stricter = pool.extract(path, fields=FIELDS, check="total < 50")
    assert brief(stricter) == [("review", 150)]
    stricter.decide([{"row": 1}])
    assert brief(stricter) == brief(batch) == [("ok", 150)]


def test_a_decision_settles_only_what_its_person_saw(fleet, pool):
    several = put(fleet.folder / "several.pdf", pdf([[f"Number: INV-{n}", f"Total: {n}.50"] for n in (41, 42)]))
    wide = pool.extract(several, fields=FIELDS)
    narrow = pool.extract(several, fields="number", no_verify="number")
    assert (narrow.wait(60).rows["ok"], brief(wide)) == (1, [("review", 41.5)])
    narrow.decide([{"row": 1}])
    assert brief(wide) == [("review", 41.5)]

    path = put(fleet.folder / "a.txt", "Seller: Anvil Ltd\nBuyer: Bolt Ltd\nNumber: 42")
    fleet.scenario(rules=[forced("seller", {"name": "Anvil Ltd"}), forced("buyer", {"name": "Bolt Ltd"})])
    seller = pool.extract(path, fields="name", prompt="Give the seller")
    seller.wait(60)
    seller.decide([{"row": 1, "values": {"name": "Anvil Limited"}}])
    for prompt, status in (("Name the seller", "ok"), ("Give the buyer", "review")):
        batch = pool.extract(path, fields="name", prompt=prompt)
        assert (batch.wait(60).rows[status], next(batch.results()).value) == (1, {"name": "Anvil Limited"})

    fleet.scenario()
    text, whole = pool.extract(path, fields="number"), pool.extract(path, fields="number int")
    text.wait(60), whole.wait(60)
    text.decide([{"row": 1, "values": {"number": "A-42"}}])
    with pytest.raises(InvalidInput, match="integer"):
        whole.decide([{"row": 1}])
