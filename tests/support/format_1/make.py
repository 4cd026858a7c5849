"""Writes data.tar.gz: a pool as commit 0743014 left it, with what that release itself reported of it.

Run this file with the Python of an install of that commit, from that commit's checkout. It uses that release's tests.
"""

import json
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

sys.path.insert(0, "tests")
from harness import Rig, until
from paperwork import invoice, put

FOLDER = Path("/tmp/agypool-format-1")
COMMANDS = {
    "invoices": ["extract", "invoices", "--fields", "number, total float", "--check", "total < 3", "--verify", "total"],
    "notes": ["extract", "notes", "--fields", "number", "--pack", "3"],
    "cities": ["batch", "cities.csv", "--prompt", "Describe {city}"],
}
READERS = {
    b"string": lambda redis, key: redis.get(key),
    b"hash": lambda redis, key: list(redis.hgetall(key).items()),
    b"list": lambda redis, key: redis.lrange(key, 0, -1),
    b"set": lambda redis, key: sorted(redis.smembers(key)),
    b"zset": lambda redis, key: redis.zrange(key, 0, -1, withscores=True),
    b"stream": lambda redis, key: [(entry, list(fields.items())) for entry, fields in redis.xrange(key)],
}


def write_inputs():
    for number in (1, 2, 3):
        put(FOLDER / f"invoices/{number}.pdf", invoice(number))
        put(FOLDER / f"notes/{number}.txt", f"Number: N-{number}\n")
        put(FOLDER / f"later/{number}.txt", f"Number: L-{number}\n")
    put(FOLDER / "invoices/4.pdf", "This is no PDF.")
    put(FOLDER / "cities.csv", "city,country\nKöln,DE\nAtlantis,?\n東京,JP\nLima,PE\nOslo,NO\n")


def fill(rig, pool):
    refusal = {"match": "Atlantis", "script": ["content_filter"]}
    rig.scenario(rules=[refusal, {"match": "Slow", "script": ["timeout", "hang"]}])
    worker = rig.worker()
    for name, command in COMMANDS.items():
        rig.cli(*command, "--key", name, "--details", "-o", f"{name}.out.csv", status=int(name != "notes"))
    pool.run("Remember the word heron.", key="first", metadata={"n": 1})
    slow = pool.submit("Slow question", key="slow", timeout="1m")
    until(lambda: len(rig.launches()) == 12 and len(slow.get().attempts) == 2)
    worker.kill()  # which leaves that job running, in its second attempt
    pool.submit("Which word?", follow="first", key="second")
    pool.submit("Plain question", key="queued")
    pool.submit_many(["One", "Two"], key="cancelled").cancel()
    pool.submit_many(["Three", "Four", "Five"], key="paused").pause()
    rig.cli("extract", "later", "--fields", "number", "--pack", "3", "--key", "later", "--detach")


def main():
    shutil.rmtree(FOLDER, ignore_errors=True)
    write_inputs()
    rig = Rig(FOLDER, pytest.MonkeyPatch())
    redis, pool = rig.use_redis().client, rig.pool()
    fill(rig, pool)
    until(lambda: not pool.overview().fleet.workers)
    reported = {
        "commands": COMMANDS,
        "jobs": {job.id: job.model_dump(mode="json") for job in pool.jobs()},
        "batches": {batch.id: batch.model_dump(mode="json") for batch in pool.batches()},
    }
    lasting = sorted(key for key in redis.scan_iter() if redis.ttl(key) < 0)
    stored = [(key, redis.type(key), READERS[redis.type(key)](redis, key)) for key in lasting]
    put(FOLDER / "reported.json", json.dumps(reported))
    put(FOLDER / "redis.json", json.dumps(stored, default=lambda raw: raw.decode("latin-1")))
    rig.close()
    kept = ["reported.json", "redis.json", "home/files", "agy-home", "invoices", "notes", "later", "cities.csv"]
    with tarfile.open(Path(__file__).with_name("data.tar.gz"), "w:gz") as archive:
        for name in (*kept, *(f"{name}.out.csv" for name in COMMANDS)):
            archive.add(FOLDER / name, name)


main()
