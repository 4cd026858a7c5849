"""Remembers which job answered which chat messages. Only hashes and job ids are kept, and they expire."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from agypool.store import keys
from agypool.store.scripts import ScriptRunner

_KEPT = timedelta(days=7)
_MOST_ALIKE = 100
"""Chats can be word for word alike, so a hash leads to a list."""


class ConversationRef(NamedTuple):
    job: str
    instructions: str
    """A hash of what the conversation was last told about tools and the form of its answers."""


class ChatStore:
    def __init__(self, scripts: ScriptRunner) -> None:
        self._redis = scripts.redis

    def remember(self, messages_hash: str, reference: ConversationRef, may_repeat: bool = False) -> None:
        """Note the conversation, once: a repeated request must not let a second branch take it."""
        if may_repeat and not self._redis.set(keys.CHATS + reference.job, 1, ex=_KEPT, nx=True):
            return
        key, pipe = keys.CHATS + messages_hash, self._redis.pipeline()
        pipe.lpush(key, " ".join(reference)).ltrim(key, 0, _MOST_ALIKE - 1).expire(key, _KEPT).execute()

    def take(self, hashes: Sequence[str]) -> tuple[str, ConversationRef] | None:
        """Remove and give the conversation of the first hash that has one. Only one caller gets it."""
        lists = [keys.CHATS + messages_hash for messages_hash in hashes]
        if not (lists and (found := self._redis.lmpop(len(lists), *lists, direction="LEFT"))):
            return None
        key, (value,) = found
        return key.removeprefix(keys.CHATS), ConversationRef(*value.split())
