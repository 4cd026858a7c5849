"""Splits a pipe's output into lines, with bounded memory."""

from collections.abc import Iterator


class LineSplitter:
    def __init__(self, longest: int) -> None:
        self._longest = longest
        self._pending = bytearray()
        self.overflowed = False

    def feed(self, chunk: bytes) -> Iterator[str]:
        """Yield the lines that this chunk completes, each cut to `longest` bytes. An empty chunk ends the input."""
        # Only \n ends a line: other line separators, such as U+2028, stand unescaped inside JSON strings.
        *whole, rest = chunk.split(b"\n") if chunk else (b"", b"")
        for part in whole:
            self._add(part)
            line, self._pending = self._pending.decode(errors="replace"), bytearray()
            if line and not line.isspace():
                yield line
        self._add(rest)

    def _add(self, part: bytes) -> None:
        room = self._longest - len(self._pending)
        self.overflowed |= len(part) > room
        self._pending += part[:room]
