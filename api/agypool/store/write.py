"""One atomic, guarded write."""

import secrets
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

from redis.commands import CoreCommands
from redis.event import EventDispatcher


class Write(CoreCommands):
    """Collects Redis commands and steps for commit.lua, each after its word count. RQ takes it for a pipeline."""

    explicit_transaction = True
    _is_async_client: Literal[False] = False
    _event_dispatcher = EventDispatcher()

    def __init__(self) -> None:
        self.rev = secrets.token_hex(6)
        self._guards: list[Any] = []
        self._words: list[Any] = []
        self._counts: Counter[tuple[str, str]] = Counter()
        self._closing: dict[tuple[str, ...], None] = {}

    def execute_command(self, *words: Any, **options: Any) -> None:
        self._words.append(len(words))
        self._words += words

    step = execute_command

    def expect(self, key: str, /, **fields: str | None) -> None:
        """Refuse the write unless the hash has these values. None expects an absent field."""
        for field, value in fields.items():
            self._guards += (4, "expect", key, field, value or "")

    def skip_if_applied(self, key: str) -> None:
        """Make a repeat of this write do nothing. It must come before `expect`, and the write must set `rev`."""
        self._guards += (3, "skip_if_applied", key, self.rev)

    def absorb(self, other: Write) -> None:
        """Take in another write, so that both are applied or neither. Their counts and last steps run once."""
        self._guards += other._guards
        self._words += other._words
        self._counts.update(other._counts)
        self._closing |= other._closing

    def count(self, key: str, *labels: str, by: int = 1) -> None:
        self._counts[key, "|".join(labels)] += by

    def at_end(self, *words: str) -> None:
        """Add a step that runs once, after the counts, however many jobs the write holds."""
        self._closing[words] = None

    def words(self) -> Iterator[Any]:
        yield from self._guards
        yield from self._words
        for (key, field), by in self._counts.items():
            if by:
                yield from (4, "HINCRBY", key, field, by)
        for words in self._closing:
            yield from (len(words), *words)


def urgent_write() -> Write:
    """Start a write that Redis takes even when it is out of memory."""
    write = Write()
    write.step("allow_over_maxmemory")
    return write
