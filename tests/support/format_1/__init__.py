"""A pool that commit 0743014 wrote, in format 1. make.py says what is in it."""

import json
import tarfile
from pathlib import Path

_WRITERS = {
    "string": lambda redis, key, value: redis.set(key, value),
    "hash": lambda redis, key, pairs: redis.hset(key, mapping=dict(pairs)),
    "list": lambda redis, key, items: redis.rpush(key, *items),
    "set": lambda redis, key, members: redis.sadd(key, *members),
    "zset": lambda redis, key, pairs: redis.zadd(key, dict(pairs)),
    "stream": lambda redis, key, entries: [redis.xadd(key, dict(fields), entry) for entry, fields in entries],
}


def restore(environment):
    """Put the pool's data in the environment's folder and Redis, and give what that release reported of it."""
    with tarfile.open(Path(__file__).with_name("data.tar.gz")) as archive:
        archive.extractall(environment.folder, filter="data")
    for key, kind, value in json.loads((environment.folder / "redis.json").read_text()):
        _WRITERS[kind](environment.server.client, _as_bytes(key), _as_bytes(value))
    return json.loads((environment.folder / "reported.json").read_text())


def _as_bytes(value):
    if isinstance(value, list):
        return [_as_bytes(item) for item in value]
    return value.encode("latin-1") if isinstance(value, str) else value
