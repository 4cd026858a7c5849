import os

import pytest

from agypool import Conflict, NotFound
from agypool.system.scratch import scratch_folder
from support.documents import FIELDS, invoices, put, rule
from support.environment import until

SECRET = "Quokkaberry"


def holding(environment, text):
    """The files of the pool, its server and agy that hold this text."""
    found = []
    for folder in (environment.home, environment.server.folder, environment.agy_state):
        for parent, _, names in os.walk(folder):
            for path in (folder / parent / name for name in names):
                try:
                    found += [path] if text.encode() in path.read_bytes() else []
                except FileNotFoundError:
                    continue
    return found


def test_forget_leaves_no_trace_and_spares_what_others_use(fleet, pool):
    fleet.scenario(rules=[rule("Late", "timeout", repeat=True)])
    shared = invoices(fleet.folder / "shared", [1])
    private = [put(fleet.folder / f"{SECRET}-{it}.txt", f"Number: {SECRET}\n{it}") for it in ("Prompt", "Late")]
    unrelated = put(fleet.agy_state / "brain/someone-elses/notes", "mine")
    batch = pool.extract([shared, *private], fields=FIELDS, max_attempts=1)
    batch.wait(120)
    other = pool.extract(shared, fields=FIELDS, verify="total")
    assert holding(fleet, SECRET)

    assert fleet.json("forget", batch.id) == {"batches": 1, "jobs": 3, "files": 2, "conversations": 3}
    until(lambda: not holding(fleet, SECRET), 60)
    assert list((fleet.agy_state / "brain").iterdir()) == [unrelated.parent]
    assert not list(fleet.server.client.scan_iter(f"*{batch.id[2:]}*"))
    with pytest.raises(NotFound):
        batch.get()
    assert [(row["total"], row["_status"]) for row in other.rows()] == [(1.5, "ok")]

    # What was forgotten is paid for again, and what another batch holds is not.
    pool.extract([shared, private[0]], fields=FIELDS).wait(120)
    assert len(fleet.launches()) == 4


def test_only_whole_ended_batches_are_forgotten(fleet):
    pool = fleet.pool()
    batch = pool.submit_many(["a"])
    with pytest.raises(Conflict, match="Cancel it first"):
        pool.forget(batch.id)
    batch.cancel()
    with pytest.raises(Conflict, match="Forget the batch"):
        pool.forget(next(batch.results()).job.id)
    assert pool.forget(batch.id).jobs == 1


def test_prune_takes_what_ended_long_enough_ago_and_what_a_killed_command_left(fleet, pool):
    job = pool.run("alone", files=[put(fleet.folder / "note.txt", SECRET)])
    pool.submit_many([SECRET]).wait(120)
    pool.pause()
    waiting = pool.extract(invoices(fleet.folder / "in", [1]), fields=FIELDS)
    abandoned = put(fleet.home / "scratch-old/part.pdf", "pages").parent
    with scratch_folder(fleet.home) as in_use:
        assert pool.prune().jobs == 0
        assert (abandoned.exists(), in_use.exists()) == (False, True)

    assert fleet.json("prune", "--older-than", "1ms") == {"batches": 1, "jobs": 2, "files": 1, "conversations": 2}
    with pytest.raises(NotFound):
        pool.job(job.id)
    until(lambda: not holding(fleet, SECRET), 60)
    pool.resume()
    assert waiting.wait(120).counts["succeeded"] == 1


def test_forget_takes_the_conversations_of_subagents_too(fleet, pool):
    fleet.script("subagent")
    job = pool.run(SECRET).raise_for_error()
    assert len(list((fleet.agy_state / "brain").iterdir())) == 2
    pool.forget(job.id)
    until(lambda: not holding(fleet, SECRET), 60)


def test_prune_names_the_unfinished_work_that_it_kept(fleet):
    fleet.pool().submit_many(["a", "b"]).pause()
    assert "Kept 2 job(s) that have not ended" in fleet.cli("prune", "--older-than", "0").stderr
