"""HTTP and MCP callers see findings and evidence, decide on rows, and name files only as the grants allow."""

import asyncio
import csv
import io

import pytest

from support.clients import call, client_of, mcp_client, ok, pages, refused, shared_environment
from support.documents import FIELDS, forced, invoices, put
from support.sheets import exported, save


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with shared_environment(tmp_path_factory) as environment:
        environment.root = environment.folder / "root"
        environment.root.mkdir()
        environment.outside = put(environment.folder / "outside.csv", "file,total\n1.pdf,1.5\n")
        yield environment


def test_rows_are_reviewed_over_http(site):
    api = client_of(site.serve("--root", site.root))
    invoices(site.root / "http", [1, 20])
    request = {"paths": ["http"], "fields": FIELDS, "check": ["total < 5"], "readings": 2}
    at = f"/v1/batches/{ok(api.post('/v1/extractions?wait=60', json=request))['id']}"
    page = ok(api.get(f"{at}/results?status=review"))
    (doubtful,) = page["results"]
    assert (page["total"], doubtful["findings"][0]["fields"], doubtful["unchecked"]) == (2, ["total"], False)
    assert doubtful["evidence"]["total"]["quote"] == "Total: 20.50"
    assert ok(api.post(f"{at}/retry", json={"review": True, "rows": [1], "tier": "neon-4-hi"}))["retried"] == 1
    ok(api.get(f"{at}?wait=60"))

    decision = {"row": 2, "values": {"total": "2,05"}, "version": doubtful["version"]}
    (decided,) = ok(api.post(f"{at}/decisions", json={"decisions": [decision]}))["results"]
    assert (decided["status"], decided["reviewed"], decided["value"]["total"]) == ("ok", "corrected", 2.05)
    refused(api.post(f"{at}/decisions", json={"decisions": [decision]}), 409, "CONFLICT")
    refused(api.post(f"{at}/decisions", json={"decisions": [{"row": 9}]}), 404, "NOT_FOUND")

    table = api.get(f"{at}/export?cite=true").text
    assert next(csv.DictReader(io.StringIO(table)))["total_page"] == "1"
    upload = ok(api.post("/v1/files?name=edited.csv", content=table.replace(",1.5,", ",1.75,")))["id"]
    assert ok(api.post(f"{at}/corrections", json={"file": upload, "sheet": None}))["corrected"] == 1
    score = ok(api.get(f"{at}/score", params={"truth": upload}))
    assert (score["error_rate"], score["fields"]["number"]["accuracy"]) == (1, 1)
    assert ok(api.get(f"{at}/score"))["source"] == "spot_checks"
    refused(api.post(f"{at}/corrections", json={"file": str(site.outside)}), 403, "FORBIDDEN")
    refused(api.get(f"{at}/score", params={"truth": "../outside.csv"}), 403, "FORBIDDEN")
    assert ok(api.get(f"{at}/results", params={"start": 10**11}))["results"] == []


def test_rows_are_reviewed_over_mcp(site):
    invoices(site.root / "mcp", [3, 40])
    site.scenario(rules=[forced("INV-40", {"number": "INV-40", "total": 40.5})])

    async def review():
        async with mcp_client(site.root) as client:
            started = await call(client, "extract", paths=["mcp"], fields=FIELDS, check=["total < 5"], each="invoice")
            batch = {"id": (await call(client, "wait", id=started["id"]))["id"]}
            sure, doubtful = (page["results"][0] for page in await pages(client, limit=1, **batch))
            assert (sure.keys() & {"evidence", "findings"}, doubtful["findings"][0]["fields"]) == (set(), ["total"])
            assert doubtful["evidence"] == {"total": {"page": 1, "quote": "Total: 40.50"}}
            assert "number" in (await call(client, "results", evidence=True, **batch))["results"][0]["evidence"]
            assert (await call(client, "results", cursor=f"{10**11}-0", **batch))["results"] == []

            decision = {"row": doubtful["number"], "values": {"total": 4.5}, "version": doubtful["version"]}
            assert (await call(client, "decide", decisions=[decision], **batch))["results"][0]["status"] == "ok"
            assert (await call(client, "decide", fails=True, decisions=[decision], **batch))["code"] == "CONFLICT"
            first, second = exported(site.pool().batch(batch["id"]), site.root / "out.csv")
            save(site.root / "out.csv", [first | {"number": "N-3"}, second])
            assert (await call(client, "correct", file="out.csv", **batch))["changes"][0]["after"] == "N-3"
            found = (await call(client, "results", **batch))["results"]
            assert [(it["data"], it["reviewed"]) for it in found] == [
                ({"number": "N-3", "total": 3.5}, "corrected"),
                ({"number": "INV-40", "total": 4.5}, "corrected"),
            ]
            assert (await call(client, "score", truth="out.csv", **batch))["wrong_ok_rows"] == 1
            for tool, name in (("correct", "file"), ("score", "truth")):
                assert (await call(client, tool, fails=True, **{name: "../outside.csv"}, **batch))[
                    "code"
                ] == "FORBIDDEN"
            assert (await call(client, "retry", review=True, rows=[1], tier="neon-4-hi", **batch))["retried"] == 1

    asyncio.run(review())
