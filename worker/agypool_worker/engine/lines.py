"""Splitting a pipe into lines, with bounded memory."""

from collections.abc import Iterator


class Lines:
    def __init__(self, longest: int) -> None:
        self._longest = longest
        self._pending = bytearray()
        self.overflowed = False

    def feed(self, chunk: bytes) -> Iterator[str]:
        """The lines that this chunk completes, cut to the longest; an empty chunk is the end."""
        # Only \n ends a line: U+2028 and its kin stand unescaped inside JSON strings.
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
