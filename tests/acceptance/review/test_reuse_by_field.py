import pytest

from agypool import Pool
from support.documents import FIELDS, forced, invoice, invoices, notes, put, read_csv
from support.leftovers import leftover_keys, stored_files


def asked(launch):
    return [name for name in launch["schema"]["properties"] if name != "_quotes"]


def run(pool, paths, **options):
    batch = pool.extract(paths, **options)
    assert batch.wait(120).state == "ended"
    return batch


def test_only_new_fields_are_asked_for(fleet, engine):
    fleet.worker()
    pool, path = fleet.pool(), put(fleet.folder / "a.pdf", invoice(7, "Vendor: Acme", "Item: Bolt | 2"))

    def values(fields, **options):
        (result,) = run(pool, path, fields=fields, **options).results()
        assert result.status == "ok"
        return list(result.value.items()), len(result.job.attempts), result

    assert values("number, total float")[:2] == ([("number", "INV-7"), ("total", 7.5)], 1)
    assert values("total float, number")[:2] == ([("total", 7.5), ("number", "INV-7")], 0)
    assert values("total float")[:2] == ([("total", 7.5)], 0)
    # The model is not believed about a field that it was not asked for.
    fleet.scenario(rules=[forced("INV-7", {"vendor": "Acme", "total": 1})])
    found, launches, result = values("vendor, total float, number")
    assert (found, launches) == ([("vendor", "Acme"), ("total", 7.5), ("number", "INV-7")], 1)
    assert result.job.quotes == {"number": "Number: INV-7", "total": "Total: 7.50"}
    if engine == "cli":
        assert list(map(asked, fleet.launches())) == [["number", "total"], ["vendor"]]
    fleet.scenario()
    assert values("items[name, qty int]")[1] == 1
    assert values("number, items[qty int, name], vendor")[1] == 0
    assert [values("number", **more)[1] for more in ({"tier": "pro-3.1-hi"}, {"prompt": "Look."})] == [1, 1]
    assert values("total")[:2] == ([("total", "7.50")], 1)


def test_packs_reuse_fields_and_ask_each_document_for_its_own(fleet, pool):
    folder = notes(fleet, 4)
    for path in folder.iterdir():
        path.write_text(f"{path.read_text()}\nTotal: {path.stem}.25")
    run(pool, [folder / "0.txt", folder / "1.txt"], fields="number")
    assert run(pool, [folder / "0.txt", folder / "1.txt"], fields="number", pack=2).get().reused == 2
    batch = run(pool, folder, fields=FIELDS, pack=4)
    assert [result.value for result in batch.results()] == [{"number": str(n), "total": n + 0.25} for n in range(4)]
    packs = [launch["schema"]["properties"]["documents"]["items"]["properties"] for launch in fleet.launches()[2:]]
    assert sorted(asked({"schema": pack["answer"]}) for pack in packs) == [["number", "total"], ["total"]]
    assert run(pool, folder, fields="total float, number").get().reused == 4


def test_the_latest_answer_counts_and_outlives_the_batch_that_paid(fleet, pool):
    path = put(fleet.folder / "a.txt", "Number: 1\nTotal: 2\nNet: 3")
    first = run(pool, path, fields=FIELDS)
    fleet.scenario(rules=[forced("Net", {"number": "1", "total": 3})])
    second = run(pool, path, fields=FIELDS, fresh=True)
    third = run(pool, path, fields="total float")
    pool.forget(first.id), pool.forget(second.id)
    fleet.scenario()
    fourth = run(pool, path, fields="net float, total float")
    assert next(fourth.results()).value == {"net": 3, "total": 3}
    pool.forget(third.id), pool.forget(fourth.id)
    assert (leftover_keys(fleet.server.client), stored_files(fleet)) == ([], [])


def test_a_job_that_is_retried_on_another_model_keeps_no_field_of_the_first(fleet, pool):
    path = put(fleet.folder / "a.txt", "Number: 1\nTotal: 2")
    run(pool, path, fields="number")
    fleet.script("crash", repeat=True)
    batch = run(pool, path, fields=FIELDS, max_attempts=1)
    fleet.scenario()
    batch.retry(tier="pro-3.1-hi")
    batch.wait(60)
    assert asked(fleet.launches()[-1]) == ["number", "total"]


def test_rows_of_a_table_reuse_by_row_and_by_field(fleet, pool):
    table = put(fleet.folder / "t.csv", "a,b\n" + "".join(f"{n},x{n}\n" for n in range(3)))
    command = ("batch", table, "--prompt", "Total: {a}\nNumber: {b}", "-o", "out.csv", "--fields")
    fleet.cli(*command, "total float")
    table.write_text(table.read_text().replace("1,x1", "9,x1"))
    cost = fleet.json(*command, "total float", "--dry-run")
    assert (cost["new"], cost["reused"], cost["tokens"]) == (1, 2, pytest.approx(fleet.log("end")[0]["tokens"], 0.01))
    fleet.cli(*command, FIELDS)
    assert sorted(map(asked, fleet.launches()[3:])) == [["number"], ["number"], ["number", "total"]]
    assert [(row["number"], row["total"]) for row in read_csv(fleet.folder / "out.csv")] == [
        ("x0", "0.0"),
        ("x1", "9.0"),
        ("x2", "2.0"),
    ]


def test_a_dry_run_says_what_a_run_will_cost(local):
    folder = invoices(local.folder / "in", [1, 2])
    put(folder / "copy.pdf", invoice(1))
    put(folder / "broken.pdf", b"%PDF-1.4 broken")

    def cost(fields, *more):
        found = local.json("extract", "in", "--fields", fields, "--dry-run", *more)
        return [found[name] for name in ("new", "partly_reused", "reused", "failed")], found["tokens"]

    counts, tokens = cost(FIELDS)
    assert counts == [2, 0, 1, 1]
    assert not (local.home / "pool").exists()
    with Pool() as pool:
        assert tokens == pytest.approx(run(pool, folder, fields=FIELDS).get().usage.total_tokens, 0.25)
    assert cost("total float, number") == ([0, 0, 3, 1], 0)
    assert cost(f"{FIELDS}, vendor")[0] == [2, 2, 1, 1]
    assert cost(FIELDS, "--fresh")[0] == [2, 0, 1, 1]
    assert "2 new, 1 reused" in local.cli("extract", "in", "--fields", FIELDS, "--readings", 2, "--dry-run").stdout
    assert len(local.launches()) == 2
