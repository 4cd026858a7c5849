"""Extractions on the local pool, while its commands and its own processes are killed. CHAOS_SEED chooses the order."""

import os
import random
from collections import Counter
from contextlib import suppress

import httpx
import psutil
import pytest

from agypool import PoolUnavailable
from support.documents import FIELDS, pdf, put, read_csv
from support.environment import alive, free_port, until
from support.faults import outcomes
from support.local_pool import child, processes

FAULTS = ["command", "supervisor", "http.server", "work-locally", "redis.sock"] * 2
NOTES, BOOKS, PAGES = 24, 4, 3
"""Each round adds so many texts, which go in packs, and so many PDFs, which are split into pages."""


def add_documents(folder, expected):
    """Add a round's documents to the folder, and their right answers to `expected`."""
    for _ in range(NOTES):
        number = len(expected)
        put(folder / f"{number}.txt", f"Number: N-{number}\nTotal: {number}.5\n")
        expected[f"in/{number}.txt", ""] = (f"N-{number}", f"{number}.5")
    for _ in range(BOOKS):
        first = len(expected)
        put(folder / f"{first}.pdf", pdf([[f"Number: N-{it}", f"Total: {it}.5"] for it in range(first, first + PAGES)]))
        for page in range(1, PAGES + 1):
            expected[f"in/{first}.pdf", f"{page}-{page}"] = (f"N-{first + page - 1}", f"{first + page - 1}.5")


def answer_of(call):
    """Call until the pool is back."""

    def attempt():
        with suppress(PoolUnavailable, httpx.TransportError):
            return call()

    return until(attempt, 60)


@pytest.mark.long
@pytest.mark.timeout(900)
def test_every_document_gets_its_own_row_and_is_answered_once_through_kills_of_every_process(local):
    chance, expected, port = random.Random(int(os.environ.get("CHAOS_SEED", 1))), {}, free_port()
    local.setenv(AGYPOOL_LEASE="3s", AGYPOOL_TIME_SCALE=0.2)
    local.scenario(delay=[0.1, 0.3], rules=[{"chance": 0.03, "script": [it]} for it in ("timeout", "crash")])
    local.cli("up", "--port", port)
    pool, command = local.pool(), ("extract", "in", "--fields", FIELDS, "--pack", 4, "--pages", 1, "-o", "out.csv")
    headers = {"Authorization": f"Bearer {(local.home / 'token').read_text()}"}

    with httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False) as http:
        for fault in chance.sample(FAULTS, len(FAULTS)):
            add_documents(local.folder / "in", expected)
            launches, running = len(local.launches()) + chance.randrange(1, 8), local.spawn(*command)
            until(lambda launches=launches: len(local.launches()) >= launches, 60)
            if fault == "command":
                running.kill()
                running = local.spawn(*command)
            elif fault == "supervisor":
                psutil.Process(processes(local)[0]).kill()
            else:
                until(lambda fault=fault: child(local, fault)).kill()
            assert running.wait(120) == 0, running.log.read_text()

            rows = read_csv(local.folder / "out.csv")
            assert {(row["_file"], row["_pages"]): (row["number"], row["total"]) for row in rows} == expected
            assert Counter(row["_status"] for row in rows) == {"ok": len(expected)}
            latest = answer_of(lambda: http.get("/v1/batches", params={"limit": 1}).json().get("batches"))[0]
            assert (latest["state"], latest["reused"]) == ("ended", len(expected) - NOTES - BOOKS * PAGES)

    jobs = list(pool.jobs())
    answered = [job for job in jobs if not job.reused_from]
    assert (len(answered), len(list(pool.batches()))) == (len(expected), len(FAULTS))
    assert max(outcomes(job).count("SUCCESS") for job in answered) == 1
    assert sum(job.usage_is_share for job in answered) > len(FAULTS) * NOTES / 2
    assert not list(local.folder.glob("out.*.csv"))
    pids = [*processes(local), *(launch["pid"] for launch in local.launches()[-20:])]
    local.cli("down")
    until(lambda: not any(map(alive, pids)))
    assert list(local.home.glob("scratch-*")) == []
