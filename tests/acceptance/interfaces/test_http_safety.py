"""A job can run commands, so `serve` gives a caller no more than the operator granted."""

import json
import re
import socket
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
from fastapi.routing import iter_route_contexts

from agypool import Pool
from agypool.http.app import build
from agypool.http.app_context import AppContext
from agypool.remote.grants import Grants
from agypool.system.server_secrets import load_tokens
from support.clients import client_of, git, ok, refused, repository, run, shared_environment
from support.environment import until

SECRET = "the outside's secret"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    with shared_environment(tmp_path_factory) as environment:
        root, outside = environment.root, environment.outside = (
            environment.folder / "root",
            environment.folder / "root-outside",
        )
        for folder in (root / "plain", root / "linked/deep", root / "through", outside):
            folder.mkdir(parents=True)
        (outside / "secret.txt").write_text(SECRET)
        (root / "plain/a.txt").write_text("Total: 1")
        (root / "plain/.hidden").symlink_to(outside)
        (root / "inner.txt").symlink_to("plain/a.txt")
        (root / "linked/deep/link.txt").symlink_to(outside / "secret.txt")
        (root / "through/door").symlink_to(outside)
        (root / "loop").symlink_to("loop")
        repository(root / "repo")
        repository(outside / "repo")
        environment.door = environment.serve("--root", root, "--max-waiting", 3, "--allowed-host", "pool.example")
        environment.local = environment.pool()
        yield environment


@pytest.fixture
def api(environment):
    with client_of(environment.door) as client:
        yield client


@pytest.fixture(scope="module")
def generous(environment):
    """Its root holds the pool's home."""
    grants = ("edit", "command(pytest)", "mode", "conversation", "host")
    with client_of(
        environment.serve("--root", environment.folder, *(word for it in grants for word in ("--allow", it)))
    ) as client:
        yield client


def forbidden(api, path="/v1/jobs", /, **body):
    """The refusal's detail, once it is sure that nothing was queued."""

    def newest():
        return [job["id"] for job in ok(api.get("/v1/jobs?limit=1"))["jobs"]]

    before = newest()
    detail = refused(api.post(path, json={"prompt": "a", **body} if path == "/v1/jobs" else body), 403, "FORBIDDEN")
    assert newest() == before
    return detail


def test_it_listens_on_loopback_only(environment):
    sockets = psutil.Process(environment.door.pid).net_connections()
    assert [it.laddr.ip for it in sockets if it.status == psutil.CONN_LISTEN] == ["127.0.0.1"]
    assert (environment.home / "token").stat().st_mode & 0o077 == 0


def test_every_route_but_health_and_readiness_needs_the_token(environment):
    tokens = load_tokens(environment.local.settings)
    table = iter_route_contexts(build(AppContext(Pool().settings, tokens, Grants())).routes)
    routes = {(method, re.sub(r"{.*?}", "x", it.path)) for it in table for method in it.methods or ["GET"]}
    assert {("POST", "/v1/jobs"), ("POST", "/mcp"), ("GET", "/openapi.json"), ("GET", "/metrics")} <= routes
    wrong = ["", "Bearer", "Bearer wrong", f"Bearer {tokens.full[:-1]}", tokens.full, f"Bearer {tokens.console}"]
    with httpx.Client(base_url=environment.door.url, trust_env=False) as stranger:

        def let_in(value):
            headers = {"Authorization": value} if value else {}
            return {path for it, path in routes if stranger.request(it, path, headers=headers).status_code != 401}

        for value in wrong:
            assert let_in(value) == {"/healthz", "/readyz"}
        assert let_in(f"Bearer {tokens.metrics}") == {"/healthz", "/readyz", "/metrics"}
        stranger.get(environment.door.console)
        assert stranger.cookies
        assert not [path for path in let_in("") if path.startswith(("/v1", "/mcp"))]
        assert stranger.get("/v1/jobs").headers["www-authenticate"] == "Bearer"


def test_an_empty_token_file_does_not_open_the_server(bare):
    bare.home.mkdir()
    (bare.home / "token").write_text("\n")
    assert "is empty" in bare.cli("serve", "--port", 0, status=2).stderr


@pytest.mark.parametrize("path", ["/v1/jobs", "/mcp", "/healthz"])
def test_a_foreign_host_or_origin_is_refused_even_with_the_token(environment, api, path):
    for host in ("other.example", "localhost.other.example", "other.example@localhost", "192.0.2.1", "["):
        refused(api.post(path, headers={"Host": host}), 403, "FOREIGN_HOST")
    for origin in ("https://other.example", "null", "http://127.0.0.1:1"):
        refused(api.post(path, headers={"Origin": origin}), 403, "FOREIGN_ORIGIN")
    ok(api.get("/v1/jobs", headers={"Origin": environment.door.url}))
    ok(api.get("/v1/jobs", headers={"Host": "pool.example"}))


def test_a_body_is_limited_whether_or_not_it_states_its_length(environment, api):
    blocks, kind = [b" " * (1 << 20)] * 5, {"Content-Type": "application/json"}
    refused(api.post("/v1/jobs", content=b"".join(blocks), headers=kind), 413, "BODY_TOO_LARGE")
    refused(api.post("/v1/jobs", content=iter(blocks), headers=kind), 413, "BODY_TOO_LARGE")
    with sent(environment, "POST /v1/files?name=a", "Content-Length: 100000001\r\n") as link:
        assert link.recv(12) == b"HTTP/1.1 413"


def sent(environment, line, more=""):
    address = urlsplit(environment.door.url)
    link = socket.create_connection((address.hostname, address.port), timeout=60)
    headers = f"Host: localhost\r\nAuthorization: Bearer {environment.door.token}\r\n{more}"
    link.sendall(f"{line} HTTP/1.1\r\n{headers}\r\n".encode())
    return link


def test_waiting_clients_are_limited_and_one_that_hangs_up_frees_its_place(environment, api):
    path = api.post("/v1/jobs", json={"prompt": "HANG"}).headers["location"]
    ended = f"/v1/jobs/{run(api, prompt='a')['id']}"

    def stream(stack):
        return stack.enter_context(sent(environment, f"GET {path}/events")).recv(12) == b"HTTP/1.1 200"

    def fill(stack):
        # The probe may take the last place first, and then another wait is needed.
        stack.enter_context(sent(environment, f"GET {path}?wait=600"))
        return api.get(f"{ended}?wait=1").status_code == 429

    with ExitStack() as stack:
        assert stream(stack)
        until(lambda: fill(stack))
        assert not stream(stack)
        reply = api.post("/v1/jobs?wait=1", json={"prompt": "a", "key": "turned away"})
        refused(reply, 429, "TOO_MANY_WAITING")
        assert reply.headers["retry-after"]
        refused(api.get("/v1/jobs/turned away"), 404, "NOT_FOUND")
        ok(api.post("/v1/jobs", json={"prompt": "it needs no place"}))
    with ExitStack() as stack:
        for _ in range(3):
            until(lambda: stream(stack))
    ok(api.post(f"{path}/cancel"))
    until(lambda: api.get(f"{ended}?wait=1").is_success)
    assert "Traceback" not in environment.door.log.read_text()


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"access": "edit"}, "edit"),
        ({"access": "edit", "dir": "plain"}, "edit"),
        ({"access": "yolo"}, "yolo"),
        ({"access": "yolo", "repo": "repo"}, "yolo"),
        ({"allow": ["read_file(/)"]}, "read_file(/)"),
        ({"allow": ["command(pytest)"], "access": "edit", "repo": "repo"}, "command(pytest)"),
        ({"mode": "accept-edits", "access": "edit", "repo": "repo"}, "mode"),
        ({"agent": "a"}, "agent"),
        ({"project": "a"}, "project"),
        ({"trust_workspace": "yes"}, "trust_workspace"),
        ({"slash_commands": True}, "slash_commands"),
        ({"host": "h-1"}, "host"),
        ({"conversation": "11111111-2222-3333-4444-555555555555"}, "conversation"),
    ],
)
def test_what_was_not_granted_is_refused_by_every_way_in(api, fields, named):
    assert named in forbidden(api, **fields)
    for body in ({"jobs": ["a", {"prompt": "b", **fields}]}, {"jobs": ["a"], "options": fields}):
        assert named in forbidden(api, "/v1/batches", **body)
    assert api.post("/v1/extractions", json={"paths": ["plain"], "prompt": "a", "options": fields}).is_client_error
    assert api.post("/v1/reviews", json={"repo": "repo", "staged": True, "options": fields}).is_client_error


def test_a_grant_opens_only_what_it_names(environment, generous):
    job = run(generous, prompt="a", access="edit", mode="accept-edits", allow=["command(pytest)"], dir="root/plain")
    assert job["state"] == "succeeded"
    forbidden(generous, allow=["command(rm)"])
    forbidden(generous, access="yolo")
    assert run(generous, prompt="a", host=job["attempts"][0]["host"])["state"] == "succeeded"
    assert "another host" in forbidden(generous, host="h-1", dir=str(environment.root))
    ok(generous.post("/v1/jobs", json={"prompt": "a", "conversation": "made-elsewhere"}))


def test_no_root_opens_the_pools_home_or_agys(generous):
    forbidden(generous, files=["home/token"])
    forbidden(generous, dir="agy-home/.gemini")


def test_a_path_outside_the_roots_is_refused_alike_whether_or_not_it_exists(environment, api):
    ways = (
        f"{environment.outside}/",
        "../root-outside/",
        "through/door/",
        "plain/../../root-outside/",
        "loop/../through/door/",
    )
    details = set()
    for path in (way + name for way in ways for name in ("secret.txt", "missing.txt", "repo", "")):
        found = [forbidden(api, files=[path]), forbidden(api, dir=path), forbidden(api, repo=path)]
        found += [forbidden(api, "/v1/reviews", repo=path, staged=True)]
        found += [forbidden(api, "/v1/extractions", paths=[path], prompt="a")]
        details |= {re.sub("'.*'", "", detail) for detail in found}
    assert len(details) == 1
    forbidden(api, files=["linked/deep/link.txt"])
    forbidden(api, files=["a\0b"])
    assert "Total: 1" in run(api, prompt="Read it", files=["inner.txt"])["response"]
    assert not [it for it in environment.launches() if SECRET in it["prompt"]]


@pytest.mark.parametrize(
    "path", ["linked", "through", "linked/*/*.txt", "**/link.txt", "through/*/secret*", "through/*/none*", "../root-*"]
)
def test_a_folder_or_glob_cannot_lead_outside(api, path):
    assert "secret" not in forbidden(api, "/v1/extractions", paths=["plain", path], prompt="a")


def test_a_link_that_is_not_among_the_documents_is_no_obstacle(api):
    assert ok(api.post("/v1/extractions", json={"paths": ["plain", "*.txt", "pl*/*"], "prompt": "a"}))["total"] == 1


def test_a_repository_must_lie_wholly_in_the_roots(environment, api, tmp_path):
    root, source = environment.root, environment.outside / "repo"
    git(source, "worktree", "add", root / "worktree")
    git(root, "clone", "--shared", source, "borrower")
    git(root, "clone", "--separate-git-dir", tmp_path / "git", root / "repo", "separate")
    git(root, "clone", root / "repo", "elsewhere")
    git(root / "elsewhere", "config", "core.worktree", str(source))
    for name in ("worktree", "borrower", "separate", "elsewhere"):
        assert str(environment.outside) not in forbidden(api, repo=name, access="edit")
        forbidden(api, "/v1/reviews", repo=name, unstaged=True)


def test_delegating_needs_no_grant_and_a_follow_up_may_edit_only_the_clone(environment, api):
    job = run(api, prompt="WRITE in a clone", repo="repo/src", access="edit")
    assert job["changed_files"] == ["new é.html"]
    assert run(api, prompt="more", follow=job["id"], access="edit")["state"] == "succeeded"
    assert run(api, prompt="more", conversation=job["conversation_id"], access="edit")["state"] == "succeeded"
    forbidden(api, follow=job["id"], access="edit", dir="repo")
    assert git(environment.root / "repo", "status", "--porcelain") == ""
    for earlier in (run(api, prompt="a"), run(api, prompt="a", dir="plain")):
        forbidden(api, follow=earlier["id"], access="edit")


@pytest.mark.parametrize("field", ["dir", "repo"])
def test_a_later_turn_inherits_no_folder_outside_the_roots(environment, api, field):
    job = environment.local.run("a", **{field: environment.outside / "repo"})
    for turn in ({"follow": job.id}, {"conversation": job.conversation_id}, {"follow": job.id, "dir": "plain"}):
        assert str(environment.outside) not in forbidden(api, **turn)


def test_a_conversation_that_a_local_caller_brought_in_stays_closed(environment, api):
    made = json.loads(environment.cli("agy", "--", "-p", "private", "--output-format", "json").stdout)[
        "conversation_id"
    ]
    forbidden(api, conversation=made)
    job = environment.local.run("a", conversation=made).raise_for_error()
    later = environment.local.submit("b", follow=job.id)
    for turn in ({"conversation": made}, {"follow": job.id}, {"follow": later.id}):
        assert "did not create" in forbidden(api, **turn)


def test_work_that_has_more_than_the_grants_is_not_retried_or_resumed(environment, api):
    for fields in (
        {"access": "yolo"},
        {"dir": environment.outside},
        {"repo": environment.outside / "repo"},
        {"agent": "a"},
    ):
        job = environment.local.submit("HANG", **fields)
        job.cancel()
        attempts = job.wait(60).attempts
        forbidden(api, f"/v1/jobs/{job.id}/retry")
        assert (job.get().state, job.get().attempts) == ("cancelled", attempts)
    batch = environment.local.submit_many(["HANG 1", {"prompt": "HANG 2", "access": "yolo"}])
    batch.pause()
    forbidden(api, f"/v1/batches/{batch.id}/resume")
    batch.cancel()
    batch.wait(60)
    forbidden(api, f"/v1/batches/{batch.id}/retry")
    assert batch.get().counts["cancelled"] == 2


def test_a_pattern_that_once_looked_slow_is_accepted(api):
    schema = {"type": "object", "properties": {"a": {"type": "string", "pattern": "^.+@.+$"}}}
    ok(api.post("/v1/jobs", json={"prompt": "a", "schema": schema}))
    ok(api.post("/v1/extractions", json={"paths": ["plain"], "schema": schema}))
