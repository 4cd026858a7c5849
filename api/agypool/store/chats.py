"""Which job answered which chat transcript. Only hashes and job ids are kept, and they expire."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from agypool.store.scripts import ScriptRunner

ANSWERED = "agypool:chat:answered:"  # + hash of a transcript; list of Bookmarks, since chats can be word for word alike
KEPT = timedelta(days=7)
_MOST_ALIKE = 100


class ConversationRef(NamedTuple):
    job: str
    instructions: str
    """A hash of what the conversation was last told about tools and the form of its answers."""


class ChatStore:
    def __init__(self, scripts: ScriptRunner) -> None:
        self._redis = scripts.redis

    def leave(self, transcript: str, reference: ConversationRef) -> None:
        key = ANSWERED + transcript
        self._redis.pipeline().lpush(key, " ".join(reference)).ltrim(key, 0, _MOST_ALIKE - 1).expire(
            key, KEPT
        ).execute()

    def take(self, transcripts: Sequence[str]) -> tuple[str, ConversationRef] | None:
        """The first of these that has a bookmark. One command finds and removes it, so only one caller gets it."""
        keys = [ANSWERED + transcript for transcript in transcripts]
        if not (keys and (found := self._redis.lmpop(len(keys), *keys, direction="LEFT"))):
            return None
        key, (value,) = found
        return key.decode().removeprefix(ANSWERED), ConversationRef(*value.decode().split())
