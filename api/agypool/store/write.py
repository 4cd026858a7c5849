"""One atomic, guarded write, and the link that runs it."""

import secrets
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

from redis.commands import CoreCommands
from redis.event import EventDispatcher


class Write(CoreCommands):
    """Collects commands, RQ's among them, for commit.lua. To RQ's methods it passes for a pipeline."""

    explicit_transaction = True
    _is_async_client: Literal[False] = False
    _event_dispatcher = EventDispatcher()

    def __init__(self) -> None:
        self.rev = secrets.token_hex(6)
        self._words: list[Any] = []
        self._counts: Counter[tuple[str, str]] = Counter()
        self._closing: dict[tuple[str, ...], None] = {}

    def execute_command(self, *words: Any, **options: Any) -> None:
        self._words.append(len(words))
        self._words += words

    step = execute_command

    def expect(self, key: str, /, **fields: str | None) -> None:
        """Refuse the write unless the hash has these values; None is an absent field."""
        for field, value in fields.items():
            self.step("expect", key, field, value or "")

    def count(self, key: str, *labels: str, by: int = 1) -> None:
        self._counts[key, "|".join(labels)] += by

    def at_end(self, *words: str) -> None:
        """A step that runs once, after the counts, however many jobs the write holds."""
        self._closing[words] = None

    def words(self) -> Iterator[Any]:
        yield from self._words
        for (key, field), by in self._counts.items():
            if by:
                yield from (4, "HINCRBY", key, field, by)
        for words in self._closing:
            yield from (len(words), *words)
