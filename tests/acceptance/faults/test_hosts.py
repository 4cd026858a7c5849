"""Several hosts, each with its own agy home and its own folders."""

import pytest

from support.environment import until
from support.faults import ANSWER, folders, in_conversation, outcomes, stop, succeeded, waits
from support.s3_server import use_s3


def start_host(environment, name, *arguments):
    own = {"AGY_SIM_HOME": environment.folder / name / "agy", "AGYPOOL_HOME": environment.folder / name / "home"}
    return environment.worker("--drain", "0", *arguments, **own)


def hosts(job):
    return [attempt.host for attempt in job.attempts]


@pytest.fixture
def shared_folder(fleet):
    fleet.setenv(AGYPOOL_FILES_URL=fleet.folder / "shared")
    return fleet


@pytest.mark.long
def test_two_hosts_share_files_through_s3_and_resume_where_the_conversation_is(fleet):
    s3 = use_s3(fleet)
    assert "no bucket plol" in fleet.pool(files_url="s3://plol/files").doctor().failure.detail
    assert not s3.exists("plol")
    write = {"do": "write", "path": "note.txt", "text": "Written on a host"}
    fleet.scenario(rules=[{"match": "Read", "script": ["timeout"]}, {"match": "Write", "script": [write]}], delay=0.2)
    for name in "ab":
        start_host(fleet, name, "--slots", 2)
    documents = [fleet.folder / f"document-{number}.txt" for number in range(12)]
    for document in documents:
        document.write_text(f"The secret of {document.stem}.")
    pool = fleet.pool()
    jobs = succeeded(pool, pool.submit_many({"prompt": "Read this", "files": [it]} for it in documents))
    assert len({host for job in jobs for host in hosts(job)}) == 2
    for job, document in zip(jobs, documents, strict=True):
        assert (outcomes(job), len(set(hosts(job)))) == (["TIMEOUT", "SUCCESS"], 1)
        assert (job.response.count("The secret"), document.read_text() in job.response) == (1, True)

    for job in {hosts(job)[0]: job for job in jobs}.values():
        reply = pool.job(job.id).reply("And then?").wait(60)
        assert (hosts(reply), reply.conversation_id) == (hosts(job)[:1], job.conversation_id)
    writer = pool.submit("Write a note", access="edit")
    assert writer.wait(60).state == "succeeded"
    assert writer.output("note.txt") == b"Written on a host"
    assert b'"result"' in writer.raw_events()
    assert len(s3.find("pool/files/content")) == 13
    until(lambda: not folders(fleet.folder / "a/home") + folders(fleet.folder / "b/home"))
    pool.prune("0")
    assert s3.find("pool/files") == ["pool/files/store-id"]


def test_a_resume_waits_for_its_host_and_says_which(shared_folder):
    environment = shared_folder
    environment.scenario(rules=[{"match": "Long", "script": ["hang"]}])
    first, pool = start_host(environment, "a"), environment.pool()
    handle = pool.submit("Long")
    (host,) = hosts(in_conversation(handle))
    stop(first)
    start_host(environment, "b")
    assert hosts(pool.submit("Short", priority="low").wait(30)) != [host]
    assert host in waits(handle, "no_worker").message
    start_host(environment, "a")
    job = handle.wait(30)
    assert (hosts(job), job.attempts[1].resumed, job.state) == ([host, host], True, "succeeded")


@pytest.mark.long
def test_when_a_host_stays_away_the_pools_retry_moves_and_a_callers_turn_waits(shared_folder):
    environment = shared_folder
    environment.setenv(AGYPOOL_LEASE="4s", AGYPOOL_HOST_PATIENCE="3s")
    environment.scenario(rules=[{"match": "Long", "script": ["hang"]}])
    (environment.folder / "attached.txt").write_text("It travels.")
    gone, pool = start_host(environment, "a"), environment.pool()
    earlier, handle = (
        pool.submit("Short"),
        pool.submit("Long", files=[environment.folder / "attached.txt"], max_attempts=1),
    )
    earlier.wait(30)
    (host,) = hosts(in_conversation(handle))
    gone.kill()
    start_host(environment, "b")
    reply = earlier.reply("And then?")

    job = handle.wait(60)
    assert (outcomes(job), job.attempts[1].resumed) == (["WORKER_LOST", "SUCCESS"], False)
    assert hosts(job)[1] != host
    assert job.response.startswith(ANSWER + "Long")
    assert "It travels." in job.response
    assert host in waits(reply, "no_worker").message
    start_host(environment, "a")
    assert (outcomes(reply.wait(30)), hosts(reply.get())) == (["SUCCESS"], [host])
    until(lambda: not folders(environment.folder / "a/home"))


def test_a_host_with_another_file_store_is_refused(fleet):
    fleet.pool().submit("Hello")
    assert "FILE_STORE_MISMATCH" in fleet.cli("worker", status=3, env={"AGYPOOL_HOME": fleet.folder / "b"}).stderr
    assert not fleet.launches()
