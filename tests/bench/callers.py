"""The same calls through each door. A door that lacks a feature lacks its method."""

import json

import httpx
from anyio.from_thread import start_blocking_portal

from support.clients import client_of, mcp_client, ok
from support.documents import put


class Cli:
    name = "CLI"

    def __init__(self, environment, stack):
        self.environment = environment

    def __getattr__(self, command):
        if command not in ("status", "pause", "resume", "cancel", "retry", "forget"):
            raise AttributeError(command)
        return lambda batch: self.environment.cli(command, batch)

    def _detached(self, *arguments):
        return self.environment.json(*arguments, "--detach")["id"]

    def submit_many(self, prompts):
        return self._detached("batch", put(self.environment.folder / "prompts.csv", "\n".join(["prompt", *prompts])))

    def export(self, batch):
        self.environment.cli("export", batch, "-o", "out.csv")

    def extract(self, folder, fields, options):
        return self._detached("extract", folder, "--fields", fields, *(f"--{k}={v}" for k, v in options.items()))

    def attach(self, path):
        return self.environment.json("run", "Hi", "--file", path)["id"]

    def events(self, job):
        self.environment.cli("logs", job, "--follow")

    def delegate(self, repo):
        self.environment.cli("delegate", "Hi", "--repo", repo)

    def review(self, repo):
        self._detached("review", "--repo", repo, "--unstaged")


class Python:
    name = "Python"

    def __init__(self, environment, stack):
        self.environment, self.pool = environment, environment.pool()
        self.forget = self.pool.forget

    def __getattr__(self, method):
        if method not in ("pause", "resume", "cancel", "retry"):
            raise AttributeError(method)
        return lambda batch: getattr(self.pool.batch(batch), method)()

    def submit_many(self, prompts):
        return self.pool.submit_many(prompts).id

    def status(self, batch):
        self.pool.batch(batch).get()

    def results(self, batch):
        assert all(result.status == "ok" for result in self.pool.batch(batch).results())

    def jobs(self, batch):
        assert all(self.pool.jobs(batch=batch))

    def export(self, batch):
        self.pool.batch(batch).export(self.environment.folder / "out.csv")

    def extract(self, folder, fields, options):
        return self.pool.extract(folder, fields=fields, **options).id

    def attach(self, path):
        return self.pool.run("Hi", files=[path]).raise_for_error().id

    def events(self, job):
        assert list(self.pool.job(job).events())

    def delegate(self, repo):
        self.pool.delegate("Hi", repo).wait().raise_for_error()

    def review(self, repo):
        self.pool.review(repo, unstaged=True)


class Http:
    name = "HTTP"

    def __init__(self, environment, stack):
        self.api = stack.enter_context(client_of(environment.serve("--root", environment.folder)))

    def __getattr__(self, action):
        if action not in ("pause", "resume", "cancel", "retry"):
            raise AttributeError(action)
        return lambda batch: ok(self.api.post(f"/v1/batches/{batch}/{action}"))

    def _pages(self, path, **query):
        start = 0
        while start is not None:
            start = ok(self.api.get(path, params=query | {"start": start, "limit": 1000}))["next"]

    def _run(self, **fields):
        job = ok(self.api.post("/v1/jobs?wait=60", json={"prompt": "Hi", **fields}))
        assert job["state"] == "succeeded", job
        return job["id"]

    def submit_many(self, prompts):
        return ok(self.api.post("/v1/batches", json={"jobs": prompts}))["id"]

    def status(self, batch):
        ok(self.api.get(f"/v1/batches/{batch}"))

    def results(self, batch):
        self._pages(f"/v1/batches/{batch}/results")

    def jobs(self, batch):
        self._pages("/v1/jobs", batch=batch)

    def export(self, batch):
        self.api.get(f"/v1/batches/{batch}/export").raise_for_status()

    def forget(self, batch):
        ok(self.api.delete(f"/v1/batches/{batch}"))

    def extract(self, folder, fields, options):
        return ok(self.api.post("/v1/extractions", json={"paths": [str(folder)], "fields": fields, **options}))["id"]

    def attach(self, path):
        return self._run(files=[ok(self.api.post("/v1/files?name=file.bin", content=path.read_bytes()))["id"]])

    def events(self, job):
        self.api.get(f"/v1/jobs/{job}/events").raise_for_status()

    def delegate(self, repo):
        self._run(repo=str(repo), access="edit")

    def review(self, repo):
        ok(self.api.post("/v1/reviews", json={"repo": str(repo), "unstaged": True}))


class Mcp:
    name = "MCP"

    def __init__(self, environment, stack):
        self.portal = stack.enter_context(start_blocking_portal())
        self.client = stack.enter_context(self.portal.wrap_async_context_manager(mcp_client(environment.folder)))

    def __getattr__(self, tool):
        if tool not in ("resume", "cancel", "retry", "forget"):
            raise AttributeError(tool)
        return lambda batch: self._call(tool, id=batch)

    def _call(self, tool, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert not result.is_error, json.dumps(result.structured_content)
        return result.structured_content

    def submit_many(self, prompts):
        return self._call("submit_many", jobs=prompts)["id"]

    def status(self, batch):
        self._call("wait", id=batch, wait=0)

    def results(self, batch):
        cursor = self._call("results", id=batch)["next_cursor"]
        while cursor:
            cursor = self._call("results", id=batch, cursor=cursor)["next_cursor"]

    def extract(self, folder, fields, options):
        return self._call("extract", paths=[str(folder)], fields=fields, **options)["id"]

    def attach(self, path):
        assert self._call("ask", prompt="Hi", files=[str(path)])["state"] == "succeeded"

    def delegate(self, repo):
        assert self._call("delegate", prompt="Hi", repo=str(repo))["state"] == "succeeded"

    def review(self, repo):
        self._call("review", repo=str(repo), unstaged=True, wait=0)


class Console:
    """Its pages and buttons, without a browser; `console_pages` has one."""

    name = "Console"

    def __init__(self, environment, stack):
        server = environment.serve()
        options = {"headers": {"Origin": server.url}, "timeout": 90, "trust_env": False}
        self.web = stack.enter_context(httpx.Client(base_url=server.url, **options))
        self.web.get(server.console)

    def __getattr__(self, action):
        if action not in ("pause", "resume", "cancel", "retry"):
            raise AttributeError(action)
        return lambda batch: self.web.post(f"/console/batches/{batch}/{action}").raise_for_status()

    def status(self, batch):
        self.web.get(f"/console/batches/{batch}").raise_for_status()
