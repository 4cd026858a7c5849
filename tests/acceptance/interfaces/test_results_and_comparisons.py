"""Filtered results, comparisons and pauses are the same through Python, HTTP and MCP."""

import asyncio
import os

import pytest
from pydantic import BaseModel, field_validator

from agypool import AsyncPool, ExtractSpec, InvalidInput
from support.clients import call, client_of, mcp_client, ok, pages, refused
from support.documents import invoices


@pytest.fixture
def bills(fleet):
    """Six documents, of which the second, the fourth and the sixth have a total below 5."""
    (folder := fleet.folder / "bills").mkdir()
    for number, total in enumerate([10, 1, 30, 2, 50, 3], 1):
        (folder / f"{number}.txt").write_text(f"Total: {total}")
    return folder


def totals(results):
    return [result.value["total"] for result in results]


def test_a_status_picks_rows_whose_checks_have_not_run_yet_and_pages_by_row_number(fleet, pool, bills):
    batch = pool.extract(ExtractSpec(paths=bills, fields="total float", check="total < 5"))
    batch.wait()
    assert totals(batch.results(status="review")) == [10, 30, 50]
    assert totals(batch.results(2, 1, "ok")) == [2]
    assert list(batch.results(status="pending")) == list(batch.results(status="failed")) == []
    with pytest.raises(InvalidInput, match="no status"):
        list(batch.results(status="succeeded"))
    with client_of(fleet.serve()) as web:
        first = ok(web.get(f"/v1/batches/{batch.id}/results?status=ok&limit=2"))
        last = ok(web.get(f"/v1/batches/{batch.id}/results?status=ok&limit=2&start={first['next']}"))
    assert [each["value"]["total"] for each in first["results"] + last["results"]] == [1, 2, 3]
    assert last["next"] is None

    async def main():
        async with AsyncPool() as client, mcp_client(fleet.folder) as tools:
            assert totals(await (await client.batch(batch.id)).results(status="ok")) == [1, 2, 3]
            found = await pages(tools, id=batch.id, status="review", limit=2)
            assert [[each["data"]["total"] for each in page["results"]] for page in found] == [[10, 30], [50]]

    asyncio.run(main())


def test_a_status_counts_the_models_own_validators(pool, bills):
    class Bill(BaseModel):
        total: float

        @field_validator("total")
        @classmethod
        def is_small(cls, total):
            assert total < 5
            return total

    batch = pool.extract(bills, Bill)
    batch.wait()
    assert [result.value.total for result in batch.results(status="ok")] == [1, 2, 3]
    assert len(list(batch.results(status="review"))) == 3


def test_a_comparison_can_be_started_and_read_through_http_and_mcp(fleet):
    folder, pool = invoices(fleet.folder / "in", [1, 2]), fleet.pool()
    request = {"paths": ["."], "fields": "total", "sample": 2, "compare": True, "max_tokens": 10**6}
    with client_of(fleet.serve("--root", folder)) as web:
        batch_id = ok(web.post("/v1/extractions", json=request))["id"]
        refused(web.get(f"/v1/batches/{batch_id}/comparison"), 409, "CONFLICT")
        fleet.worker()
        comparison = pool.batch(batch_id).comparison(60).model_dump(mode="json")
        assert ok(web.get(f"/v1/batches/{batch_id}/comparison")) == comparison
        refused(web.get(f"/v1/batches/{pool.submit_many(['One']).id}/comparison"), 422, "INVALID_REQUEST")
    assert (comparison["agreement"], pool.batch(batch_id).get().max_tokens) == ({"total": 2}, 500_000)

    async def main():
        async with mcp_client(folder) as tools:
            [extract] = [tool for tool in (await tools.list_tools()).tools if tool.name == "extract"]
            described = {name for name, field in extract.input_schema["properties"].items() if field["description"]}
            assert described == {*ExtractSpec.model_fields, "tier"}
            again = await call(tools, "extract", **request, check=None)
            assert await call(tools, "results", id=again["id"], comparison=True) == comparison

    asyncio.run(main())


def test_cancel_and_forget_take_both_batches_of_a_comparison(fleet):
    folder, pool = invoices(fleet.folder / "in", [1, 2]), fleet.pool()
    batch = pool.extract(folder, fields="total", sample=2, compare=True, key="trial")
    other = pool.batch(batch.get().compared_with)
    other.pause()
    with client_of(fleet.serve()) as web:
        assert "Resume it" in web.get(f"/v1/batches/{other.id}/comparison").json()["detail"]
    batch.cancel()
    assert other.get().errors == {"CANCELLED": 2}
    assert (pool.forget("trial").batches, list(pool.batches())) == (2, [])


@pytest.mark.parametrize(
    ("wrong", "advice"),
    [
        ({"feilds": "a"}, "Did you mean 'fields'"),
        ({"tier": "a"}, "in `options`"),
        ({"options": {"pack": 2}}, "level up"),
    ],
)
def test_a_misplaced_name_is_explained_over_http(fleet, wrong, advice):
    with client_of(fleet.serve()) as web:
        assert advice in web.post("/v1/extractions", json={"paths": ["."], "prompt": "a"} | wrong).json()["detail"]


def test_a_results_number_starts_the_next_page(fleet):
    batch = fleet.pool().submit_many(["One", "Two", "Three"])
    first = list(batch.results(count=2, status="pending"))
    assert [result.number for result in (*first, *batch.results(first[-1].number, status="pending"))] == [1, 2, 3]


def test_mcp_pauses_a_batch(fleet):
    batch = fleet.pool().submit_many(["One"])

    async def main():
        async with mcp_client(fleet.folder) as tools:
            assert (await call(tools, "pause", id=batch.id))["paused"] == "operator"

    asyncio.run(main())


def test_a_path_that_is_not_utf_8_can_be_extracted(fleet):
    path = fleet.folder / os.fsdecode(b"caf\xe9.txt")
    try:
        path.write_text("Total: 1")
    except OSError:
        pytest.skip("This file system takes only UTF-8 names.")
    assert fleet.pool().extract(path, fields="total").get().name.endswith("caf?.txt")
