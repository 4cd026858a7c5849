"""Connects to Redis by TCP, TLS, socket or Sentinel."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.client import Pipeline
from redis.connection import UnixDomainSocketConnection, parse_url
from redis.retry import Retry
from redis.sentinel import Sentinel

from agypool.model.errors import InvalidInput, PoolUnavailable
from agypool.model.fleet import REDIS_IS_FULL
from agypool.system.redact import Redactor

StoreError = redis.RedisError
"""Redis is away, full, or refuses writes."""


def connect(url: str, timeout: float = 30, revive: Callable[[], object] | None = None) -> redis.Redis:
    """Make a client that never repeats a command by itself. `revive` restarts a local server that has gone."""
    options: dict[str, Any] = {
        "socket_timeout": timeout,
        "socket_connect_timeout": min(timeout, 5),
        "retry": Retry(NoBackoff(), 0),
        "max_connections": 2**16,
        "protocol": 2,
        "decode_responses": True,
        "encoding_errors": "surrogateescape",  # so that RQ's compressed calls can be had back as bytes
    }
    try:
        if "+sentinel://" in url:
            return _through_sentinel(url, options)
        options = parse_url(url) | options
        if revive:
            options |= {"connection_class": _RevivingConnection, "revive": revive}
        pool = redis.ConnectionPool(**options)
        pool.connection_class(**pool.connection_kwargs)  # an unknown option would otherwise fail at first use
    except (ValueError, TypeError) as error:
        # With a / or # in the password, its start is taken for the port.
        problem = "its port is no number, or its password needs percent-encoding" if "Port " in str(error) else error
        raise InvalidInput(f"The Redis URL is wrong: {Redactor()(str(problem))}.", "INVALID_SETTING") from None
    return _Client.from_pool(pool)


@contextmanager
def wrap_redis_errors(url: str, local_log: Path | None = None) -> Iterator[None]:
    """Raise Redis's errors as PoolUnavailable. The local pool's server has a `local_log`."""
    try:
        yield
    except redis.OutOfMemoryError:
        raise PoolUnavailable(REDIS_IS_FULL, "REDIS_FULL") from None
    except StoreError as error:
        server = "The local pool's server" if local_log else f"Redis at {url}"
        advice = f"See {local_log}" if local_log else "Check the server and AGYPOOL_REDIS_URL"
        message = f"{server} cannot be used: {str(error).rstrip('.')}. {advice}."
        raise PoolUnavailable(Redactor()(message), "REDIS_UNAVAILABLE") from None


class _Transaction(Pipeline):
    """Sends its commands without MULTI when Redis is full, so that `status` and `prune` still work.

    A full Redis refuses even a read inside MULTI. Writes that must be all or nothing go through commit.lua.
    """

    def execute(self, raise_on_error: bool = True) -> list[Any]:
        commands = list(self.command_stack)
        try:
            return super().execute(raise_on_error)
        except redis.OutOfMemoryError:
            plain = Pipeline(self.connection_pool, self.response_callbacks, False, None)
        plain.command_stack = commands
        return plain.execute(raise_on_error)


class _Client(redis.Redis):
    def pipeline(self, transaction: bool = True, shard_hint: Any = None) -> Pipeline:
        kind = _Transaction if transaction else Pipeline
        return kind(self.connection_pool, self.response_callbacks, transaction, shard_hint)


class _RevivingConnection(UnixDomainSocketConnection):
    def __init__(self, revive: Callable[[], object], **options: Any) -> None:
        super().__init__(**options)  # type: ignore[no-untyped-call]
        self._revive = revive

    def _connect(self) -> Any:
        try:
            return super()._connect()  # type: ignore[no-untyped-call]
        except OSError:
            self._revive()
            return super()._connect()  # type: ignore[no-untyped-call]


def _through_sentinel(url: str, options: dict[str, Any]) -> redis.Redis:
    """Connect to redis+sentinel://[user:password@]host:port,host:port/service[/db][?sentinel_password=...]"""
    parts = urlsplit(url)
    credentials, at, hosts = parts.netloc.rpartition("@")
    service, _, database = parts.path.strip("/").partition("/")
    if not service:
        raise ValueError("it names no Sentinel service, as in redis+sentinel://host:26379/mymaster")
    sentinels = [urlsplit(f"//{host}") for host in hosts.split(",")]
    addresses = [(server.hostname or "", server.port or 26379) for server in sentinels]
    plain = parse_url(f"redis://{credentials}{at}primary/{database}?{parts.query}")
    del plain["host"]
    plain["ssl"] = parts.scheme.startswith("rediss")
    own = {name: value for name, value in plain.items() if name.startswith("ssl")} | options
    own |= {name: plain.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    own |= {"socket_timeout": 1, "socket_connect_timeout": 1}
    primary: redis.Redis = Sentinel(addresses, sentinel_kwargs=own).master_for(service, _Client, **(plain | options))
    return primary
