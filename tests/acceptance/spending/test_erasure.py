"""`forget` leaves nothing, whatever was killed or under way."""

import signal

import pytest

from agypool import NotFound
from support.documents import put
from support.environment import until
from support.leftovers import leftover_keys, stored_files

SECRET = "Quokkaberry"


def test_a_rewrite_of_the_log_that_is_under_way_does_not_keep_the_text(fleet):
    pool, client = fleet.pool(), fleet.server.client
    job = pool.submit("Hello", metadata=SECRET).cancel()
    client.config_set("rdb-key-save-delay", 200_000)
    client.bgrewriteaof()
    pool.forget(job.id)
    client.config_set("rdb-key-save-delay", 0)
    until(lambda: not client.info("persistence")["aof_rewrite_in_progress"], 60)
    assert not [path for path in fleet.server.folder.rglob("*.aof") if SECRET.encode() in path.read_bytes()]


def test_the_copy_that_a_killed_upload_left_goes_with_its_file(fleet):
    pool, large = fleet.pool(), put(fleet.folder / "large.bin", bytes(99_000_000))

    pool.forget(pool.submit("Make the file store", files=[put(fleet.folder / "small", "-")]).cancel().id)

    def killed_in_time():
        upload = fleet.spawn("run", "Read", "--file", large, "--detach")
        while upload.poll() is None and not stored_files(fleet):
            pass
        upload.kill()
        upload.wait()
        for job in pool.jobs():
            pool.forget(pool.job(job.id).cancel().id)
        return any(name.endswith(".part") for name in stored_files(fleet))

    until(killed_in_time, 60)
    pool.forget(pool.submit("Read", files=[large]).cancel().id)
    assert stored_files(fleet) == []


@pytest.mark.long
def test_a_killed_forget_shows_no_half_batch_and_a_worker_finishes_it(fleet):
    pool, client = fleet.pool(), fleet.server.client
    batch = pool.submit_many([f"Row {number}" for number in range(8000)])
    batch.cancel()
    keys, command = client.dbsize(), fleet.spawn("forget", batch.id)
    until(lambda: client.dbsize() < keys - 500)
    command.send_signal(signal.SIGKILL)
    with pytest.raises(NotFound):
        batch.get()
    fleet.worker()
    until(lambda: not leftover_keys(client), 60)


def test_a_lost_output_is_named(fleet, pool):
    fleet.script({"do": "write", "path": "made.txt", "text": "Made"})
    handle = pool.submit("Write", access="edit")
    (output,) = handle.wait(60).outputs
    next((fleet.home / "files").rglob(output.sha256)).unlink()
    for read in (lambda: handle.output("made.txt"), lambda: handle.save_outputs(fleet.folder / "out")):
        with pytest.raises(NotFound, match=r"has lost the output 'made\.txt'"):
            read()
