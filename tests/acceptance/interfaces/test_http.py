"""The job API, through a real `serve`."""

import csv
import io
import json
import os
import subprocess
import sys

import pytest

from support.clients import NUMBER, client_of, events, git, ok, refused, repository, run, shared_environment, start
from support.environment import BIN, ROOT, until


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    with shared_environment(tmp_path_factory) as environment:
        environment.root = environment.folder / "root"
        environment.root.mkdir()
        tiers = json.dumps({"own": {"model": "claude-sonnet-4-6"}})
        environment.door = environment.serve("--root", environment.root, "--allow", "edit", AGYPOOL_TIERS=tiers)
        yield environment


@pytest.fixture
def api(environment):
    with client_of(environment.door) as client:
        yield client


def launches(environment, text):
    return [it for it in environment.launches() if text in it["prompt"]]


def upload(api, name, content):
    return ok(api.post("/v1/files", params={"name": name}, content=content))["id"]


def test_a_job_has_the_same_json_as_in_python(environment, api):
    reply = api.post("/v1/jobs", json={"prompt": "Total: 7", "schema": NUMBER, "tier": "own", "metadata": ["é"]})
    assert reply.status_code == 201
    job = ok(api.get(reply.headers["location"], params={"wait": 60}))
    assert (job["state"], job["data"], job["model"]) == ("succeeded", {"total": 7}, "claude-sonnet-4-6")
    assert job == environment.pool().job(job["id"]).get().model_dump(mode="json")


def test_a_wait_that_runs_out_cancels_nothing_and_only_an_ended_job_is_deleted(api):
    path = api.post("/v1/jobs", json={"prompt": "HANG"}).headers["location"]
    until(lambda: ok(api.get(path, params={"wait": 0.1}))["state"] == "running")
    refused(api.delete(path), 409, "CONFLICT")
    assert ok(api.post(f"{path}/retry"))["retried"] == 0
    ok(api.post(f"{path}/cancel"))
    assert ok(api.get(path, params={"wait": 60}))["state"] == "cancelled"
    assert ok(api.delete(path))["jobs"] == 1
    refused(api.get(path), 404, "NOT_FOUND")


def test_a_failed_job_is_returned_and_can_be_retried(api):
    job = run(api, prompt="REFUSED ONCE")
    assert job["error"]["code"] == "CONTENT_BLOCKED"
    assert job["id"] in [it["id"] for it in ok(api.get("/v1/jobs?state=failed"))["jobs"]]
    ok(api.post(f"/v1/jobs/{job['id']}/retry", json={"tier": "pro-3.1-lo"}))
    job = ok(api.get(f"/v1/jobs/{job['id']}?wait=60"))
    assert (job["state"], job["tier"], len(job["attempts"])) == ("succeeded", "pro-3.1-lo", 2)
    assert ok(api.post(f"/v1/jobs/{job['id']}/retry")) == job | {"retried": 0}


def test_idempotency_key_works_as_key_does(api):
    key = "clé/1"
    header = {"Idempotency-Key": key.encode()}
    job = ok(api.post("/v1/jobs", json={"prompt": "keyed"}, headers=header))
    assert run(api, prompt="keyed", key=key)["id"] == job["id"]
    refused(api.post("/v1/jobs", json={"prompt": "another"}, headers=header), 409, "CONFLICT")
    refused(api.post("/v1/jobs", json={"prompt": "keyed", "key": "2"}, headers=header), 422, "INVALID_REQUEST")
    assert [it["id"] for it in ok(api.get("/v1/jobs", params={"key": key}))["jobs"]] == [job["id"]]
    assert ok(api.get("/v1/jobs", params={"key": key, "state": "failed"}))["jobs"] == []
    assert ok(api.get("/v1/jobs?key=unused"))["jobs"] == []


SENDER = """
import http.client, sys
link = http.client.HTTPConnection(sys.argv[1])
print("ready", flush=True)
sys.stdin.read()
headers = {"Authorization": "Bearer " + sys.argv[2], "Idempotency-Key": "one", "Content-Type": "application/json"}
link.request("POST", "/v1/jobs?wait=60", '{"prompt": "sent by twenty"}', headers)
print(link.getresponse().read().decode())
"""


def test_twenty_processes_sending_one_key_make_one_launch(environment):
    command = [sys.executable, "-S", "-c", SENDER, environment.door.url.removeprefix("http://"), environment.door.token]
    senders = [start(environment, *command) for _ in range(20)]
    assert [sender.stdout.readline() for sender in senders] == ["ready\n"] * 20
    for sender in senders:
        sender.stdin.close()
    jobs = [json.loads(sender.stdout.read()) for sender in senders]
    assert {(job["id"], job["state"]) for job in jobs} == {(jobs[0]["id"], "succeeded")}
    assert len(launches(environment, "sent by twenty")) == 1


def test_events_are_picked_up_again_with_none_lost_or_repeated(api):
    path = api.post("/v1/jobs", json={"prompt": "SLOWLY"}).headers["location"] + "/events"
    before = []
    with api.stream("GET", path) as reply:
        for event in events(reply):
            before.append(event)
            if event["event"] == "text":
                break
    with api.stream("GET", path, headers={"Last-Event-ID": before[-1]["id"]}) as reply:
        after = list(events(reply))
    with api.stream("GET", path) as reply:
        assert [it["id"] for it in events(reply)] == [it["id"] for it in before + after]
    assert (before[0]["event"], after[-1]["event"]) == ("attempt_started", "ended")
    assert after[-1]["data"]["job"] == ok(api.get(path.removesuffix("/events")))
    refused(api.get(path, headers={"Last-Event-ID": "x"}), 422, "INVALID_REQUEST")
    refused(api.get("/v1/jobs/j-0/events"), 404, "NOT_FOUND")


def test_an_output_is_a_download_and_never_a_page(api):
    path = f"/v1/jobs/{run(api, prompt='WRITE a page', access='edit')['id']}/outputs"
    assert [it["name"] for it in ok(api.get(path))] == ["new é.html"]
    reply = api.get(f"{path}/new é.html")
    assert (reply.text, reply.headers["content-type"]) == ("<p>\n", "application/octet-stream")
    assert reply.headers["content-disposition"] == "attachment; filename*=UTF-8''new%20%C3%A9.html"
    refused(api.get(f"{path}/..%2F..%2Ftoken"), 404, "NOT_FOUND")


def test_an_upload_is_attached_by_its_id(environment, api):
    file = upload(api, "notes é.txt", b"The code is 4711.")
    job = run(api, prompt="Read it", files=[file], key="with an upload")
    assert "4711" in job["response"]
    assert run(api, prompt="Read it", files=[file], key="with an upload")["id"] == job["id"]
    gone = {"prompt": "Read it", "files": [f"file-{'0' * 64}-a.txt"]}
    refused(api.post("/v1/jobs", json=gone), 422, "FILE_NOT_FOUND")
    for name in ("../a", "..", "", "a\nb", "é" * 101):
        refused(api.post("/v1/files", params={"name": name}, content=b"a"), 422, "INVALID_REQUEST")
    assert "not in a form" in refused(api.post("/v1/files?name=a", files={"file": b"a"}), 422, "INVALID_REQUEST")
    assert not list(environment.home.glob("scratch-*"))


def test_an_extraction_takes_uploads_and_documents_in_a_root_and_is_paid_for_once(environment, api):
    (environment.root / "bills").mkdir()
    (environment.root / "bills/a.txt").write_text("Amount due: 3.50")
    invoice = upload(api, "freight.pdf", (ROOT / "examples/invoices/imaginary-freight.pdf").read_bytes())
    request = {"paths": [invoice, "bills/*.txt"], "fields": "total float: amount due", "check": ["total > 5"]}
    batch = ok(api.post("/v1/extractions?wait=60", json=request))
    rows = list(csv.DictReader(io.StringIO(api.get(f"/v1/batches/{batch['id']}/export").content.decode("utf-8-sig"))))
    assert [(row["_file"], row["_status"]) for row in rows] == [("freight.pdf", "ok"), ("bills/a.txt", "review")]
    assert [float(row["total"]) for row in rows] == [866.7, 3.5]
    launched = len(environment.launches())
    assert ok(api.post("/v1/extractions?wait=60", json=request))["id"] == batch["id"]
    assert len(environment.launches()) == launched


def test_a_batch_is_paged_exported_retried_and_deleted(api):
    jobs = ["row 0", {"prompt": "REFUSED ONCE in a batch", "key": "k"}, "row 2"]
    request, header = {"jobs": jobs, "options": {"tier": "flash-3.8-lo"}}, {"Idempotency-Key": "three"}
    path = api.post("/v1/batches", json=request, headers=header).headers["location"]
    with api.stream("GET", f"{path}/events") as reply:
        *_, last = events(reply)
    assert (last["event"], last["data"]["counts"]["failed"]) == ("ended", 1)
    first = ok(api.get(f"{path}/results?limit=2"))
    second = ok(api.get(f"{path}/results", params={"start": first["next"]}))
    assert [it["status"] for it in first["results"] + second["results"]] == ["ok", "failed", "ok"]
    assert (second["next"], second["total"], second["results"][0]["job"]["tier"]) == (None, 3, "flash-3.8-lo")
    listed = ok(api.get("/v1/jobs?batch=three&limit=2"))
    assert (len(listed["jobs"]), listed["next"]) == (2, "2")
    assert [it["state"] for it in ok(api.get("/v1/jobs?batch=three&key=k"))["jobs"]] == ["failed"]
    assert ok(api.post(f"{path}/retry"))["retried"] == 1
    assert ok(api.get("/v1/batches/three?wait=60"))["counts"]["succeeded"] == 3
    assert api.post("/v1/batches", json=request, headers=header).headers["location"] == path
    assert [f"/v1/batches/{it['id']}" for it in ok(api.get("/v1/batches?key=three&state=ended"))["batches"]] == [path]
    lines = api.get(f"{path}/export?format=jsonl").text.splitlines()
    assert json.loads(lines[2])["response"].strip().endswith("row 2")
    assert api.get(f"{path}/export?format=xlsx").content.startswith(b"PK")
    assert ok(api.delete(path))["jobs"] == 3
    refused(api.get(path), 404, "NOT_FOUND")


def test_a_batch_is_paused_resumed_and_cancelled(api):
    path = api.post("/v1/batches", json={"jobs": ["HANG in a batch"]}).headers["location"]
    assert ok(api.post(f"{path}/pause"))["state"] == "paused"
    assert ok(api.post(f"{path}/resume"))["state"] != "paused"
    ok(api.post(f"{path}/cancel"))
    assert ok(api.get(f"{path}?wait=60"))["counts"]["cancelled"] == 1


def test_a_review_has_findings_or_no_changes(environment, api):
    folder = repository(environment.root / "reviewed")
    request = {"repo": "reviewed", "staged": True}
    assert ok(api.post("/v1/reviews", json=request))["data"]["status"] == "no_changes"
    (folder / "src/main.py").write_text("print(2)\n")
    git(folder, "add", ".")
    assert "findings" in ok(api.post("/v1/reviews?wait=60", json=request))["data"]
    assert launches(environment, "+print(2)")


@pytest.mark.parametrize(
    ("path", "body", "code", "says"),
    [
        ("/v1/jobs", '{"prompt": "a", "tier": "flash-3.5-hi"}', "INVALID_TIER", "flash-3.8-hi"),
        ("/v1/jobs", '{"prompt": "a", "timeout": 30}', "INVALID_TIMEOUT", "seconds"),
        ("/v1/jobs", '{"prompt": "a", "teir": "x"}', "INVALID_REQUEST", "'tier'"),
        ("/v1/jobs", '{"prompt": "a", "foreground": true}', "INVALID_REQUEST", "foreground"),
        ("/v1/jobs", r'{"prompt": "a", "schema": {"type": "object", "title": "\ud800"}}', "INVALID_REQUEST", "UTF-8"),
        ("/v1/jobs", '{"prompt": "a", "metadata": NaN}', "INVALID_REQUEST", "JSON"),
        ("/v1/jobs", "{", "INVALID_REQUEST", "JSON"),
        ("/v1/jobs", "[]", "INVALID_REQUEST", "body"),
        ("/v1/jobs?wait=nan", '{"prompt": "a"}', "INVALID_REQUEST", "wait"),
        ("/v1/batches", '{"jobs": ["a", ""]}', "INVALID_REQUEST", "Job 2"),
        ("/v1/batches", '{"jobs": ["a"], "options": {"jobs": 1}}', "INVALID_REQUEST", "'jobs'"),
        ("/v1/reviews", '{"repo": ".", "options": {"repo": "/"}}', "INVALID_REQUEST", "repo"),
    ],
)
def test_bad_input_is_a_problem_document_and_queues_nothing(api, path, body, code, says):
    before = ok(api.get("/v1/jobs?limit=1"))["jobs"]
    assert says in refused(api.post(path, content=body, headers={"Content-Type": "application/json"}), 422, code)
    assert [it["id"] for it in ok(api.get("/v1/jobs?limit=1"))["jobs"]] == [it["id"] for it in before]


def test_unknown_routes_and_methods_are_problem_documents(api):
    refused(api.get("/v1/nothing"), 404, "NOT_FOUND")
    for path in ("/v1/jobs", "/v1/batches"):
        assert "Content-Type" in refused(api.post(path, content='{"prompt": "a"}'), 422, "INVALID_REQUEST")
    refused(api.put("/v1/jobs"), 405, "METHOD_NOT_ALLOWED")
    assert {"gauges", "gates"} <= ok(api.get("/v1/quota")).keys()


def test_without_redis_it_is_alive_but_not_ready_and_comes_back(fleet):
    with client_of(fleet.serve()) as api:
        job = ok(api.post("/v1/jobs", json={"prompt": "a"}))
        fleet.server.kill()
        assert str(fleet.server.port) not in refused(api.get("/readyz"), 503, "NOT_READY")
        refused(api.post("/v1/jobs", json={"prompt": "a"}), 503, "REDIS_UNAVAILABLE")
        ok(api.get("/healthz"))
        fleet.server.start()
        until(lambda: api.get("/readyz").is_success)
        assert ok(api.get(f"/v1/jobs/{job['id']}"))["waiting"]["reason"] == "no_worker"


@pytest.mark.long
@pytest.mark.timeout(600)
def test_schemathesis_finds_no_server_error(fleet):
    root = repository(fleet.folder / "root")
    server = fleet.serve("--root", root, "--allow", "edit")
    with client_of(server) as api:
        ok(api.post("/v1/jobs", json={"prompt": "a", "key": "known"}))
        ok(api.post("/v1/batches", json={"jobs": ["a"], "key": "known"}))
        ok(api.post("/v1/jobs/known/cancel"))
        ok(api.post("/v1/batches/known/cancel"))
        document = ok(api.get("/openapi.json"))
    # No worker runs, so a wait or a stream would never end. Known ids take requests past "not found".
    for operation in (it for path in document["paths"].values() for it in path.values()):
        for parameter in operation.get("parameters", ()):
            if parameter["name"] == "wait":
                parameter["schema"] = {"enum": [0, 0.01]}
            if parameter["name"] in ("job_id", "batch_id"):
                parameter["schema"] = {"anyOf": [{"const": "known"}, {"type": "string"}]}
    (fleet.folder / "openapi.json").write_text(json.dumps(document))
    options = {
        "--url": server.url,
        "--header": f"Authorization: Bearer {server.token}",
        "--checks": "not_a_server_error,response_schema_conformance",
        "--phases": "examples,fuzzing",
        "--exclude-path-regex": "/events$|/chat/",
        "--max-examples": "30",
        "--seed": "5",
        "--generation-database": "none",
        "--suppress-health-check": "all",
        "--request-timeout": "60",
    }
    command = [BIN / "schemathesis", "run", "openapi.json", *(word for pair in options.items() for word in pair)]
    env = os.environ | {"NO_PROXY": "*", "no_proxy": "*"}
    result = subprocess.run(command, cwd=fleet.folder, env=env, capture_output=True, text=True, check=False)
    print(result.stdout[-6000:])
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize("query", [{}, {"batch": "many"}, {"state": "cancelled"}], ids=str)
def test_pages_hold_each_job_once_though_jobs_come_meanwhile_and_a_late_page_costs_no_more(fleet, query):
    pool, api = fleet.pool(), client_of(fleet.serve())
    pool.submit_many(map(str, range(1200)), key="many").cancel()
    wanted, found, commands, start = [job.id for job in pool.jobs(**query)], [], [], 0
    while start is not None:
        before = fleet.server.client.info("stats")["total_commands_processed"]
        page = ok(api.get("/v1/jobs", params=query | {"start": start, "limit": 170}))
        commands.append(fleet.server.client.info("stats")["total_commands_processed"] - before)
        found, start = found + [job["id"] for job in page["jobs"]], page["next"]
        pool.submit("Meanwhile").cancel()
    assert (found, len(set(found))) == (wanted, 1200)
    assert max(commands) < 1.5 * commands[0]


def test_pages_skip_no_job_when_the_caller_acts_on_each(fleet):
    api, retried, start = client_of(fleet.serve()), 0, 0
    fleet.pool().submit_many(map(str, range(100))).cancel()
    while start is not None:
        page = ok(api.get("/v1/jobs", params={"state": "cancelled", "start": start, "limit": 7}))
        retried, start = retried + sum(fleet.pool().job(it["id"]).retry() for it in page["jobs"]), page["next"]
    assert retried == 100
