"""Drops clients that stall. uvicorn limits only the silence between two requests."""

import asyncio
from typing import Any, Literal

from uvicorn.protocols.http.h11_impl import H11Protocol

_Owed = Literal["request", "body", "read"]
_SECONDS: dict[_Owed, int] = {"request": 10, "body": 30, "read": 30}
"""A client has so long to send all of a request's headers, to send more of its body, and to read more of a reply."""
_LEAST_SECONDS = 2
_LEAST_BODY_BYTES = 1024
"""Less is no progress, or a byte now and then would hold a connection for ever."""


class WatchedConnection(H11Protocol):
    """Counts only the time in which the server waits for the client, so a long wait or a quiet stream goes on."""

    def __init__(self, *arguments: Any, time_scale: float = 1, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._time_scale = time_scale
        self._owed: _Owed | None = None
        # Checks are counted, and no clock is read, so that a pause of the server's own is not blamed on the client.
        self._stalled_seconds = 0
        self._received = self._unsent = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.set_write_buffer_limits(0)  # so `resume_writing` is called whenever the client has caught up
        self._timer = self.loop.call_later(1, self._check)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        super().data_received(data)

    def resume_writing(self) -> None:
        self._owed = None
        super().resume_writing()

    def on_response_complete(self) -> None:
        self._owed = None
        super().on_response_complete()

    def shutdown(self) -> None:
        self._time_scale = 0  # a stalled client must not hold up the server's exit
        super().shutdown()

    def _check(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        owed = "read" if unsent else self._owed_input()
        has_moved = unsent < self._unsent or (owed == "body" and self._received >= _LEAST_BODY_BYTES)
        if has_moved or owed != self._owed:
            self._stalled_seconds = self._received = 0
        else:
            self._stalled_seconds += 1
        self._owed, self._unsent = owed, unsent
        if owed and self._stalled_seconds >= max(_SECONDS[owed] * self._time_scale, _LEAST_SECONDS):
            self.transport.abort()
        else:
            self._timer = self.loop.call_later(1, self._check)

    def _owed_input(self) -> _Owed | None:
        if not self.cycle or self.cycle.response_complete:
            return "request"
        is_wanted = not (self.flow.read_paused or self.cycle.waiting_for_100_continue)
        return "body" if self.cycle.more_body and is_wanted else None
