"""A request over HTTP or MCP means what it says: nothing in it is ignored, and nothing unsaid is changed."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from support.clients import call, mcp_client, ok, refused, run
from support.documents import FIELDS, invoices, rule
from support.environment import until

OPTIONS = {"sandbox": True, "tier": "flash-3.8-lo", "timeout": "7m", "metadata": {"from": None}}


def body_of(document, path):
    reference = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]["schema"]["$ref"]
    return document["components"]["schemas"][reference.rpartition("/")[2]]


def generated(schema, given, unset):
    """What a generated client sends: each field's default or, as `unset` says, null or nothing."""
    fields = schema.get("properties", {})
    nulls = dict.fromkeys(fields) if unset == "null" else {}
    return nulls | {name: field["default"] for name, field in fields.items() if "default" in field} | given


def assert_has_the_options(environment, batch_id):
    batch = environment.pool().batch(batch_id)
    batch.wait(60)
    (job,) = (result.job for result in batch.results())
    assert (job.tier, job.timeout_seconds, job.metadata) == ("flash-3.8-lo", 420, {"from": None})
    (launch,) = (it for it in environment.launches() if it["conversation_id"] == job.conversation_id)
    assert "--sandbox" in launch["argv"]


@pytest.mark.parametrize("unset", ["left out", "null"])
def test_a_generated_client_gets_the_batchs_options(environment, api, unset):
    document = ok(api.get("/openapi.json"))
    batch, extraction = (body_of(document, path) for path in ("/v1/batches", "/v1/extractions"))
    job = generated(batch["properties"]["jobs"]["items"]["anyOf"][0], {"prompt": "Hello"}, unset)
    options = generated(batch["properties"]["options"], OPTIONS, unset)
    request = generated(batch, {"jobs": [job], "options": options}, unset)
    assert_has_the_options(environment, ok(api.post("/v1/batches", json=request))["id"])

    given = {"paths": [str(invoices(environment.folder / "one", [1]))], "fields": FIELDS, "fresh": True}
    request = generated(extraction, given | {"options": options}, unset)
    assert_has_the_options(environment, ok(api.post("/v1/extractions", json=request))["id"])
    assert run(api, **job)["state"] == "succeeded"


def test_over_mcp_a_null_sets_nothing(environment):
    async def main():
        async with mcp_client(environment.folder) as client:
            schema = next(it.input_schema for it in (await client.list_tools()).tools if it.name == "extract")
            given = {"paths": [str(invoices(environment.folder / "two", [2]))], "fields": FIELDS, "options": OPTIONS}
            job = {"prompt": "Hello"} | dict.fromkeys(OPTIONS)
            return [
                await call(client, "submit_many", jobs=[job], options=OPTIONS | {"access": None}, tier=None),
                await call(client, "extract", **dict.fromkeys(schema["properties"]) | given),
            ]

    for batch in asyncio.run(main()):
        assert_has_the_options(environment, batch["id"])


def test_an_unknown_field_is_refused_even_if_it_is_null(api):
    for request in ({"jobs": [{"prompt": "a", "sandbx": None}]}, {"jobs": ["a"], "options": {"sandbx": None}}):
        assert "sandbx" in refused(api.post("/v1/batches", json=request), 422, "INVALID_REQUEST")


def test_every_route_refuses_an_unknown_query_parameter(api):
    assert "since" in refused(api.get("/v1/jobs?since=2h"), 422, "INVALID_REQUEST")
    routes = [(method, path) for path, it in ok(api.get("/openapi.json"))["paths"].items() for method in it]
    own = [(method, path) for method, path in routes if path.startswith("/v1/") and "/models" not in path]
    assert len(own) > 20
    for method, path in sorted(own):
        assert "'since'" in refused(api.request(method, f"{path}?since=2h"), 422, "INVALID_REQUEST")
    assert "Did you mean 'state'" in api.get("/v1/jobs?status=failed").json()["detail"]
    assert api.get("/v1/models?api-version=1").is_success


def test_pages_skip_no_batch_when_the_caller_deletes_each(environment, api):
    made = {environment.pool().submit_many([f"Page {number}"]).wait(60).id for number in range(7)}
    start = 0
    while start is not None:
        page = ok(api.get("/v1/batches", params={"start": start, "limit": 2}))
        for batch_id in made.intersection(batch["id"] for batch in page["batches"]):
            ok(api.delete(f"/v1/batches/{batch_id}"))
        start = page["next"]
    assert not made.intersection(batch.id for batch in environment.pool().batches())


def test_a_lost_output_is_named(environment, api):
    job = environment.pool().run("WRITE a page", access="edit")
    (output,) = job.outputs
    (stored,) = environment.home.glob(f"**/{output.sha256}")
    stored.unlink()
    reply = api.get(f"/v1/jobs/{job.id}/outputs/{output.name}")
    assert (reply.status_code, output.name in reply.json()["detail"]) == (404, True)

    async def main():
        async with mcp_client(environment.folder) as client:
            return await call(client, "results", fails=True, id=job.id, output=output.name)

    assert asyncio.run(main())["code"] == "FILE_NOT_FOUND"


@pytest.mark.parametrize("path", ["/", "/console", "/console/jobs", "/console/sign-in?key=<wrong>"])
def test_a_signed_out_visitor_is_told_how_to_sign_in(server, path):
    page = httpx.get(server.url + path, trust_env=False)
    assert (page.status_code, page.headers["content-type"]) == (401, "text/html; charset=utf-8")
    assert "<h1>Sign in</h1>" in page.text
    assert "<code>agypool up</code>" in page.text


def test_a_cancel_during_a_submit_is_a_conflict(environment, api):
    pool = environment.pool()
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(api.post, "/v1/batches", json={"jobs": ["Row"] * 20_000})
        batch = until(lambda: next((it for it in pool.batches() if it.total == 20_000), None))
        pool.batch(batch.id).cancel()
        assert "Nothing was queued" in refused(reply.result(), 409, "CANCELLED")


class Http:
    """The same calls as MCP's tools."""

    def __init__(self, api):
        self.api = api

    async def __call__(self, tool, id=None, **fields):  # noqa: A002
        path = f"/v1/{'batches' if str(id).startswith('b-') else 'jobs'}/{id}"
        if tool == "wait":
            return ok(self.api.get(f"{path}?wait=60"))
        if tool == "resume":
            return ok(self.api.post(f"{path}/resume", params=fields))
        path = {"extract": "/v1/extractions", "submit_many": "/v1/batches"}.get(tool, f"{path}/{tool}")
        return ok(self.api.post(path, json=fields))


@pytest.fixture(params=["http", "mcp"])
def play(request, environment, api):
    """Runs a coroutine function, which gets a function for calls through one of the two interfaces."""

    async def main(story):
        if request.param == "http":
            return await story(Http(api))
        async with mcp_client(environment.folder) as client:
            return await story(lambda tool, **fields: call(client, tool, **fields))

    environment.pool().limit(1)
    environment.scenario(rules=[rule("round", "loop")])
    return lambda story: asyncio.run(main(story))


def test_only_a_named_budget_changes_a_budget_and_only_resume_ends_a_pause(environment, play, request):
    folder = invoices(environment.folder / request.node.callspec.id, range(4))
    extraction = {"paths": [str(folder)], "fields": FIELDS, "prompt": folder.name}

    async def story(do):
        batch_id = (await do("extract", **extraction, max_tokens=1))["id"]
        assert (await do("wait", id=batch_id))["paused"] == "budget"
        for batch in (await do("resume", id=batch_id), await do("extract", **extraction)):
            assert (batch["id"], batch["paused"], batch["max_tokens"]) == (batch_id, "budget", 1)
        await do("pause", id=batch_id)
        assert (await do("extract", **extraction, max_tokens=10**6))["paused"] == "operator"
        assert (await do("resume", id=batch_id, max_tokens="none"))["max_tokens"] is None
        assert (await do("wait", id=batch_id))["counts"]["succeeded"] == 4

    play(story)


def test_each_job_has_a_budget_that_retry_can_lift(environment, play, request):
    folder = invoices(environment.folder / f"round-{request.node.callspec.id}", [1])

    async def story(do):
        for tool, fields in [
            ("submit_many", {"jobs": [{"prompt": f"Go {folder.name}", "max_tokens": None}]}),
            ("extract", {"paths": [str(folder)], "prompt": f"Read {folder.name}"}),
        ]:
            batch_id = (await do(tool, **fields, options={"max_tokens": 5000}))["id"]
            batch = await do("wait", id=batch_id)
            assert (batch["errors"], batch["max_tokens"]) == ({"BUDGET": 1}, None)
            assert (await do("retry", id=batch_id, codes=None))["retried"] == 0
            assert (await do("retry", id=batch_id, max_tokens="none"))["retried"] == 1
            assert (await do("wait", id=batch_id))["counts"]["succeeded"] == 1

    play(story)
