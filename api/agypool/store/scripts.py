"""Runs the Lua scripts."""

import hashlib
import time
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import hiredis
import redis

from agypool.model.fleet import DEFAULT_LIMIT
from agypool.model.tier import GROUPS
from agypool.store import keys, rq_side
from agypool.store.replicas import has_replicas
from agypool.store.write import Write

FOREGROUND_LEASE_SECONDS = 5.0
"""Seconds that a foreground command's lease lasts."""
_REPLICA_WAIT_MS = 750
"""Less than any socket timeout, so that a stalled replica slows writes and does not stop them."""
_REPLICAS_KNOWN_FOR = 2.0


class ScriptRunner:
    """A Redis client, with our scripts."""

    def __init__(self, client: redis.Redis) -> None:
        # redis-py types every reply as a union of all that any protocol or pipeline could give.
        self.redis: Any = client
        self._replicas = (0.0, False)

    def run(self, script: str, *arguments: Any) -> Any:
        source, sha = _script(script)
        try:
            return self._exchange([("EVALSHA", sha, 0, *arguments)])[0]
        except redis.exceptions.NoScriptError:
            return self.redis.eval(source, 0, *arguments)

    def commit(self, write: Write) -> str | None:
        """None when the write holds; otherwise the field whose guard refused it."""
        return self.commit_all([write])[0]

    def commit_all(self, writes: Sequence[Write]) -> list[str | None]:
        """Each write stands or falls alone; they share a round trip."""
        if len(writes) == 1 and not self._has_replicas():
            return [self.run("commit", *writes[0].words()).decode() or None]
        replies, copied = self._pipe(writes)
        if not copied:
            # This server may have been deposed. Ask again who leads; a write that it has is not applied twice.
            self._replicas = (0.0, False)
            replies, _ = self._pipe(writes)
        return [reply.decode() or None for reply in replies]

    def _pipe(self, writes: Sequence[Write]) -> tuple[list[bytes], bool]:
        source, sha = _script("commit")
        wait = [("WAIT", 1, _REPLICA_WAIT_MS)] if self._has_replicas() else []
        commits = [("EVALSHA", sha, 0, *write.words()) for write in writes]
        replies = self._exchange([("SCRIPT", "LOAD", source), *commits, *wait])
        return replies[1 : len(writes) + 1], not wait or replies[-1] > 0

    def _exchange(self, commands: Sequence[tuple[Any, ...]]) -> list[Any]:
        """redis-py looks at each word in Python before hiredis packs it, which takes five times as long."""
        connection = self.redis.connection_pool.get_connection()
        try:
            connection.send_packed_command([b"".join(map(hiredis.pack_command, commands))])
            return [connection.read_response() for _ in commands]
        except BaseException:
            if len(commands) > 1:  # the next user would get the replies that are left
                connection.disconnect()
            raise
        finally:
            self.redis.connection_pool.release(connection)

    def _has_replicas(self) -> bool:
        until, present = self._replicas
        if time.monotonic() > until:
            present = has_replicas(self.redis)
            self._replicas = (time.monotonic() + _REPLICAS_KNOWN_FOR, present)
        return present


def pairs(flat: list[bytes]) -> dict[bytes, bytes]:
    """A hash, as a script returns it."""
    return dict(zip(flat[::2], flat[1::2], strict=True))


@cache
def _script(name: str) -> tuple[str, str]:
    constants = {name: value for name, value in vars(keys).items() if name.isupper()} | rq_side.KEYS
    constants |= {"DEFAULT_LIMIT": DEFAULT_LIMIT, "ATTENDANCE_MS": int(FOREGROUND_LEASE_SECONDS * 1000)}
    lines = [f"local {name} = {str(value)!r}" for name, value in constants.items()]
    lines.append(f"local GROUPS = {{{', '.join(map(repr, GROUPS))}}}")
    lines += [(files(__package__) / "lua" / f"{part}.lua").read_text() for part in ("prelude", name)]
    source = "\n".join(lines)
    return source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
