"""`serve` drops a client that stalls, and no other."""

import socket
import time
from contextlib import ExitStack, suppress

import httpx
import psutil
import pytest

from support.clients import events, ok
from support.environment import until


def connect(server, sent=""):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
    connection.settimeout(30)
    connection.connect(("127.0.0.1", httpx.URL(server.url).port))
    connection.sendall(sent.encode())
    return connection


def head(server, line, more=""):
    return f"{line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {server.token}\r\n{more}\r\n"


@pytest.fixture(scope="module")
def large(environment):
    """The request line for a reply of 9 MB."""
    batch = environment.pool().submit_many([{"prompt": "Hello", "metadata": "x" * 900_000}] * 10)
    return f"GET /v1/jobs?batch={batch.wait(60).id}"


def test_stalled_clients_are_dropped(server, large):
    upload = head(server, "POST /v1/files?name=a.txt", "Content-Length: 100000\r\n")
    beginnings = {
        "silent": "",
        "headers": "GET /healthz HTTP/1.1\r\nHost: loc",
        "second request": head(server, "GET /healthz") + "GET /hea",
        "body": upload + "some",
        "never reads": head(server, large),
        "trickled headers": "GET /healthz HTTP/1.1\r\nX-Long: ",
        "trickled body": upload,
        "trickled body after a refusal": upload.replace(server.token, "wrong"),
    }
    with ExitStack() as stack:
        clients = {name: stack.enter_context(connect(server, sent)) for name, sent in beginnings.items()}
        names = {client.getsockname()[1]: name for name, client in clients.items()}

        def held():
            for name in (name for name in clients if name.startswith("trickled")):
                with suppress(OSError):
                    clients[name].send(b"x")
            time.sleep(0.2)
            ports = (it.raddr.port for it in psutil.Process(server.pid).net_connections() if it.raddr)
            return {names[port] for port in ports if port in names}

        until(held)
        until(lambda: not held(), 20)
    assert "Traceback" not in server.log.read_text()


def test_slow_and_quiet_clients_go_on(environment, server, api, large):
    job, pieces = environment.pool().submit("HANG"), 60
    with (
        connect(server, head(server, f"GET /v1/jobs/{job.id}?wait=60")) as waiter,
        connect(server, head(server, "POST /v1/files?name=a.txt", f"Content-Length: {pieces * 500}\r\n")) as sender,
        connect(server, head(server, large, "Connection: close\r\n")) as reader,
        api.stream("GET", f"/v1/jobs/{job.id}/events") as stream,
    ):
        received = 0
        for _ in range(pieces):  # for twice the limit, which is 3 s here
            sender.sendall(b"x" * 500)
            received += len(reader.recv(20_000))
            time.sleep(0.1)
        assert sender.recv(100).startswith(b"HTTP/1.1 201")
        assert received + sum(map(len, iter(lambda: reader.recv(1 << 20), b""))) > 9_000_000
        ok(api.post(f"/v1/jobs/{job.id}/cancel"))
        assert waiter.recv(100).startswith(b"HTTP/1.1 200")
        assert list(events(stream))[-1]["event"] == "ended"
