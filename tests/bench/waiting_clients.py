"""The delay that waiting HTTP clients add to a new submit.

python tests/bench/waiting_clients.py [--clients 1000] [--submits 300]

Each client waits on a job of its own. No worker runs, so the jobs stay queued and only the server is measured.
"""

import argparse
import http.client
import json
import socket
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

sys.path.insert(0, str(Path(__file__).parent.parent))

from agypool.system.processes import raise_file_limit
from support.environment import Environment, until

PAUSE = 0.02
"""Between submits, so that they span the server's periodic look at all that wait."""


def ask(server, method, path, body=None):
    with closing(http.client.HTTPConnection(urlsplit(server.url).netloc)) as link:
        headers = {"Authorization": f"Bearer {server.token}", "Content-Type": "application/json"}
        link.request(method, path, body and json.dumps(body), headers)
        reply = link.getresponse()
        return reply.status, json.load(reply)


def submit(server):
    status, job = ask(server, "POST", "/v1/jobs", {"prompt": "Why is the sky blue?"})
    assert status == 201, job
    return job["id"]


def time_submits(server, count):
    times = []
    for _ in range(count):
        began = time.perf_counter()
        submit(server)
        times.append((time.perf_counter() - began) * 1000)
        time.sleep(PAUSE)
    return {
        "median": statistics.median(times),
        "p99": statistics.quantiles(times, n=100, method="inclusive")[98],
        "max": max(times),
    }


def measure(environment, clients, submits):
    environment.use_redis()
    # With no place to spare, a refusal shows that every client is waiting.
    server = environment.serve("--max-waiting", clients)
    job_ids = [submit(server) for _ in range(clients)]
    alone, address = time_submits(server, submits), urlsplit(server.url)

    def full():
        return ask(server, "GET", f"/v1/jobs/{job_ids[0]}?wait=0.001")[0] == 429

    with ExitStack() as stack:
        for job_id in job_ids:
            link = stack.enter_context(socket.create_connection((address.hostname, address.port)))
            headers = f"Host: {address.netloc}\r\nAuthorization: Bearer {server.token}\r\n"
            link.sendall(f"GET /v1/jobs/{job_id}?wait=600 HTTP/1.1\r\n{headers}\r\n".encode())
        until(lambda: ask(server, "GET", "/readyz")[0] == 200)
        time.sleep(3)  # their first look at their jobs is the cost of arriving, not of waiting
        until(full)
        beside = time_submits(server, submits)
        assert full()
    return alone, beside


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=1000)
    parser.add_argument("--submits", type=int, default=300)
    options = parser.parse_args()
    raise_file_limit()
    with (
        tempfile.TemporaryDirectory() as folder,
        pytest.MonkeyPatch.context() as monkeypatch,
        closing(Environment(Path(folder), monkeypatch)) as environment,
    ):
        alone, beside = measure(environment, options.clients, options.submits)
    added = {name: beside[name] - alone[name] for name in alone}
    print(f"{'submit, ms':<16}" + "".join(f"{name:>8}" for name in alone))
    for label, row in (("none waiting", alone), (f"{options.clients:,} waiting", beside), ("added", added)):
        print(f"{label:<16}" + "".join(f"{value:8.1f}" for value in row.values()))


if __name__ == "__main__":
    main()
