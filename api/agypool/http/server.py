"""Runs the server, for `agypool serve`, and as a process of the local pool."""

import errno
import ipaddress
import socket
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

import uvicorn

from agypool.http.app import build
from agypool.http.app_context import AppContext
from agypool.http.connection import WatchedConnection
from agypool.http.shutdown import DrainingServer
from agypool.local.paths import LocalPaths
from agypool.model.errors import AgypoolError, InvalidInput
from agypool.remote.grants import Grants
from agypool.settings import Settings
from agypool.system.processes import raise_file_limit, stop_with_parent
from agypool.system.server_secrets import load_tokens

DEFAULT_PORT = 8484
_LONGEST_LOCAL_DRAIN = timedelta(seconds=25)
"""The local pool's supervisor kills the server 30 s after it has asked it to stop."""
_SEND_BUFFER_BYTES = 256 << 10


def serve(
    settings: Settings, grants: Grants, listening: Callable[[str], object], max_waiting: int | None = None
) -> None:
    """Serve until a signal comes, and then drain. `listening` is called with the address, once the socket is open."""
    raise_file_limit()
    listener = _listen(settings.bind, settings.port)
    address, port = listener.getsockname()[:2]
    ip = ipaddress.ip_address(address)
    context = AppContext(settings, load_tokens(settings), grants, max_waiting)
    app = build(context, [*settings.allowed_hosts, settings.bind], any_address=not ip.is_loopback)
    connection: Any = partial(WatchedConnection, time_scale=settings.time_scale)
    # No access log: the console's sign-in link holds a key.
    config = uvicorn.Config(app, access_log=False, log_level="warning", http=connection, ws="none")
    shown = "127.0.0.1" if ip.is_unspecified else f"[{address}]" if ip.version == 6 else address
    listening(f"http://{shown}:{port}")
    with suppress(KeyboardInterrupt):  # uvicorn raises the signal again once it has drained
        DrainingServer(config, context.remote.drain, settings.drain.total_seconds()).run([listener])


def _listen(bind: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in bind else socket.AF_INET
    try:
        listener = socket.create_server((bind, DEFAULT_PORT if port is None else port), family=family, backlog=4096)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listen(bind, 0)
        raise InvalidInput(f"Cannot listen on {bind}:{port}: {error.strerror}. Choose another --port.") from None
    except UnicodeError, TypeError:
        raise InvalidInput(f"{bind!r} is not an address. Give --bind one such as 127.0.0.1.") from None
    # Connections inherit this; asyncio sets it only on sockets that it made itself.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Behind megabytes of the kernel's buffer, a slow reader would look like one that has stalled.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
    return listener


if __name__ == "__main__":
    handed = Settings.from_parent()
    stop_with_parent()
    own = handed.replace(drain=min(handed.drain, _LONGEST_LOCAL_DRAIN))
    try:
        serve(own, Grants(), LocalPaths(handed).address.write_text)
    except AgypoolError as error:
        print(error.code, error.message)  # for the `up` that waits on the supervisor
