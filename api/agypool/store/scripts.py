"""Runs the Lua scripts."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import hiredis
import redis

from agypool.model.errors import PoolUnavailable
from agypool.model.fleet import DEFAULT_LIMIT
from agypool.model.reasons import PauseReason
from agypool.model.row import MAX_RECORDS, REREADING, UNASSESSED
from agypool.model.tier import GROUPS
from agypool.store import keys, rq_side
from agypool.store.replicas import has_replicas
from agypool.store.write import Write

_LEASES_MS = {"FOREGROUND_LEASE_MS": 5000, "DRAFT_LEASE_MS": 10_000}
_REPLICA_WAIT_MS = 750
"""This is below any socket timeout, so that a stalled replica slows writes and does not stop them."""
_REPLICAS_KNOWN_FOR = 2.0


class Commit(NamedTuple):
    refused_by: str
    """The field whose guard refused the write, or an empty string."""

    @property
    def applied(self) -> bool:
        return not self.refused_by


class ScriptRunner:
    def __init__(self, client: redis.Redis) -> None:
        # redis-py types every reply as a union of all that any protocol or pipeline could give.
        self.redis: Any = client
        self._replicas = (0.0, False)

    def run(self, script: str, *arguments: Any) -> Any:
        source, sha = _script(script)
        try:
            return self._send([("EVALSHA", sha, 0, *arguments)])[0]
        except redis.exceptions.NoScriptError:
            return self.redis.eval(source, 0, *arguments)

    def run_each(self, script: str, calls: Iterable[Sequence[Any]]) -> Iterator[Any]:
        """Give the reply to each call of a script that only reads. Redis runs the next while the caller uses one."""
        replies: list[Any] = []
        for arguments in calls:
            command: tuple[Any, ...] = ("EVALSHA", _script(script)[1], 0, *arguments)
            connection = self.redis.connection_pool.get_connection()
            try:
                connection.send_packed_command([hiredis.pack_command(command)])
                yield from replies
                try:
                    replies = [connection.read_response()]
                except redis.ConnectionError, redis.exceptions.NoScriptError:  # a slow caller can outlast the server
                    replies = [self.run(script, *arguments)]
            except BaseException:
                connection.disconnect()  # or its next user would get this reply
                raise
            finally:
                self.redis.connection_pool.release(connection)
        yield from replies

    def commit(self, write: Write, replicate: bool = True) -> Commit:
        """Apply the write if its guards hold, and wait for a replica to have it unless `replicate` is false."""
        if replicate and self._has_replicas():
            return self.commit_all([write])[0]
        return Commit(self.run("commit", *write.words()))

    def commit_submit(self, write: Write, work_id: str) -> Commit:
        """Apply a write that starts work and is harmless to repeat. Its caller must not lose track of that work."""
        for _ in range(2):
            try:
                return self.commit(write)
            except (redis.ConnectionError, redis.TimeoutError) as error:
                cause = str(error).rstrip(".")
        raise PoolUnavailable(
            f"Redis did not answer the submit of {work_id}, which it may have stored: {cause}. "
            f"Look with `agypool status {work_id}` before you submit it again.",
            "REDIS_UNAVAILABLE",
        )

    def commit_each(self, writes: Sequence[Write]) -> list[bool]:
        """Apply each write whose own guards hold, and tell which did. Usually all do, and that takes one script."""
        together = Write()
        for write in writes:
            together.absorb(write)
        if not writes or self.commit(together).applied:
            return [True] * len(writes)
        return [commit.applied for commit in self.commit_all(writes)]

    def commit_all(self, writes: Sequence[Write]) -> list[Commit]:
        """Apply the writes in one round trip. Each is applied or refused by itself."""
        commits, replicated = self._commit_and_wait(writes)
        if not replicated:
            # This server may have been deposed. Ask again who leads; a write that it has is not applied twice.
            self._replicas = (0.0, False)
            commits, _ = self._commit_and_wait(writes)
        return commits

    def _commit_and_wait(self, writes: Sequence[Write]) -> tuple[list[Commit], bool]:
        source, sha = _script("commit")
        wait = [("WAIT", 1, _REPLICA_WAIT_MS)] if self._has_replicas() else []
        commits = [("EVALSHA", sha, 0, *write.words()) for write in writes]
        replies = self._send([("SCRIPT", "LOAD", source), *commits, *wait])
        return list(map(Commit, replies[1 : len(writes) + 1])), not wait or replies[-1] > 0

    def _send(self, commands: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Send commands that hiredis alone has packed. docs/performance.md has the gain over redis-py's way."""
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


def pairs(flat: list[str]) -> dict[str, str]:
    """Turn a hash, as a script returns it, into a dict."""
    return dict(zip(flat[::2], flat[1::2], strict=True))


@cache
def _script(name: str) -> tuple[str, str]:
    """Give a script's source, with the constants and the prelude before it, and its SHA-1."""
    constants = {name: value for name, value in vars(keys).items() if name.isupper()} | rq_side.KEYS
    constants |= {f"PAUSE_{reason.name}": reason for reason in PauseReason}
    constants |= {"UNASSESSED": UNASSESSED, "REREADING": REREADING, "MAX_RECORDS": MAX_RECORDS}
    constants |= {"DEFAULT_LIMIT": DEFAULT_LIMIT, **_LEASES_MS}
    body = "\n".join((files(__package__) / "lua" / f"{part}.lua").read_text() for part in ("prelude", name))
    lines = [f"local {name} = {str(value)!r}" for name, value in constants.items() if name in body]
    interrupting = (f"{reason} = true" for reason in PauseReason if reason.interrupts_runs)
    lines.append(f"local GROUPS, INTERRUPTS_RUNS = {{{', '.join(map(repr, GROUPS))}}}, {{{', '.join(interrupting)}}}")
    source = "\n".join((*lines, body))
    return source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
