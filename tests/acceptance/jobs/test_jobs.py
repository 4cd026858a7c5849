"""One job, from a caller through Redis and a worker to the simulator and back."""

import json
from datetime import timedelta

import psutil
import pytest
from pydantic import BaseModel

from agypool import Conflict, JobFailed, JobSpec
from support.environment import alive, until


def outcomes(job):
    return [attempt.outcome for attempt in job.attempts]


def flag(launch, name):
    return launch["argv"][launch["argv"].index(name) + 1]


@pytest.mark.parametrize("version", ["1.3.5", "1.5.19"])
def test_a_timed_out_job_resumes_its_conversation_with_twice_the_timeout(fleet, version):
    fleet.script("timeout", "timeout", version=version)
    fleet.worker()
    job = fleet.pool().run("Why is the sky blue?", timeout="90s")

    launches = fleet.launches()
    assert outcomes(job) == ["TIMEOUT", "TIMEOUT", "SUCCESS"]
    assert job.response.strip() == "Simulated answer to: Why is the sky blue?"
    assert [launch["print_timeout"] for launch in launches] == [90, 180, 360]
    assert {launch["conversation_id"] for launch in launches} == {job.conversation_id}
    spent = [end["tokens"] for end in fleet.log("end")]
    assert [attempt.usage.total_tokens for attempt in job.attempts] == spent
    assert job.usage.total_tokens == sum(spent)


def test_a_job_out_of_attempts_says_how_to_go_on_and_retry_does(fleet, pool):
    fleet.script("timeout", "timeout")
    handle = pool.submit("Slow", timeout=timedelta(minutes=5), max_attempts=2)
    job = handle.wait()
    assert (job.state, job.error.code, job.error.timeout_seconds) == ("failed", "TIMEOUT", 600)
    assert (job.error.suggested_next_timeout, job.error.conversation_id) == ("20m", job.conversation_id)
    assert job.response == job.attempts[-1].partial_response != ""
    with pytest.raises(JobFailed, match="20m"):
        job.raise_for_error()

    assert handle.retry() == 1
    again = handle.wait()
    assert (again.id, again.state, again.error) == (job.id, "succeeded", None)
    assert (again.attempts[-1].timeout_seconds, again.conversation_id) == (1200, job.conversation_id)


def test_each_fault_gets_its_outcome_and_its_next_step(fleet, pool):
    cases = {
        "empty": ["EMPTY", "SUCCESS"],
        "crash": ["CRASH", "SUCCESS"],
        "capacity": ["CAPACITY", "SUCCESS"],
        "eligibility": ["CAPACITY", "SUCCESS"],
        "recovered": ["SUCCESS"],
        "hang_after_result": ["SUCCESS"],
        "content_filter": ["CONTENT_BLOCKED"],
        "invalid_argument": ["INVALID_REQUEST"],
        "noise": ["SUCCESS"],
    }
    fleet.scenario(rules=[{"match": f"^{action}$", "script": [action]} for action in cases])
    jobs = {action: handle.wait() for action, handle in {action: pool.submit(action) for action in cases}.items()}
    assert {action: outcomes(job) for action, job in jobs.items()} == cases
    assert all(
        job.response.strip() == f"Simulated answer to: {action}" for action, job in jobs.items() if not job.error
    )
    assert not any(alive(launch["pid"]) for launch in fleet.launches())


def test_the_pool_stops_a_run_that_ignores_its_timeout(fleet, pool):
    fleet.script({"do": "hang", "ignore_term": True})
    job = pool.run("Hang", timeout="3s")
    assert outcomes(job) == ["TIMEOUT", "SUCCESS"]
    assert job.attempts[0].exit_code == 137


@pytest.mark.long
def test_a_run_that_never_starts_is_stalled_and_keeps_its_timeout(fleet, pool):
    fleet.script("hang_before_init")
    job = pool.run("Hang", timeout="5m")
    assert outcomes(job) == ["STALLED", "SUCCESS"]
    assert [attempt.timeout_seconds for attempt in job.attempts] == [300, 300]


def test_a_lost_conversation_starts_again_from_the_first_prompt(fleet, pool):
    fleet.script("timeout", "lose_conversation")
    job = pool.run("The first prompt")
    assert outcomes(job) == ["TIMEOUT", "CONVERSATION_LOST", "SUCCESS"]
    assert job.response.strip() == "Simulated answer to: The first prompt"


def test_an_invalid_answer_is_repaired_with_the_validators_words(fleet, pool):
    class Order(BaseModel):
        count: int

    fleet.script("bad_schema", "stale_schema")
    job = pool.run("count: 7", schema=Order)
    assert (outcomes(job), job.data) == (["SCHEMA", "SCHEMA", "SUCCESS"], {"count": 7})
    assert "$.count" in fleet.launches()[1]["prompt"]


def test_read_access_refuses_by_rule_and_the_job_still_answers(fleet, pool):
    settings = fleet.agy_state / "settings.json"
    settings.write_text(json.dumps({"permissions": {"allow": ["command(*)"]}}))
    fleet.script({"do": "command", "line": "pytest -q"})
    refused, allowed = pool.run("One"), pool.run("Two", allow=["command(pytest)"])
    assert (refused.state, [denial.action for denial in refused.denials]) == ("succeeded", ["command"])
    assert (allowed.state, allowed.denials) == ("succeeded", [])


def test_a_soft_denial_fails_at_once_and_names_the_option(fleet, pool):
    fleet.script({"do": "command", "line": "make"})
    job = pool.run("Build it", allow=["command(pytest)"])
    assert outcomes(job) == ["DENIED"]
    assert "--allow 'command(" in job.error.message


def test_each_job_sees_copies_of_its_own_files_alone(fleet, pool, tmp_path):
    pool.limit(8)
    handles = []
    for number in range(8):
        (folder := tmp_path / f"in-{number}").mkdir()
        (folder / "AGENTS.md").write_text(f"marker-{number}")
        handles.append(pool.submit("Read it", files=[folder / "AGENTS.md"]))
        (folder / "AGENTS.md").unlink()
    for number, handle in enumerate(handles):
        answer = handle.wait().response
        assert (f"marker-{number}" in answer, answer.count("marker-")) == (True, 1)
    assert all(launch["prompt"].endswith("AGENTS.md.txt") for launch in fleet.launches())
    assert not list(fleet.home.glob("work/*/*"))
    assert not list(fleet.home.glob("attempts/*/*/*"))


def test_what_a_job_writes_in_its_scratch_folder_is_kept(fleet, pool, tmp_path):
    fleet.script({"do": "write", "path": "notes/summary.md", "text": "Grüße"})
    handle = pool.submit("Write it", access="edit")
    assert [output.name for output in handle.wait().outputs] == ["notes/summary.md"]
    fleet.cli("export", handle.id, "-o", "saved")
    assert (tmp_path / "saved/notes/summary.md").read_text() == "Grüße"


def test_jobs_that_may_write_to_one_folder_run_one_at_a_time(fleet, pool, tmp_path):
    (folder := tmp_path / "project").mkdir()
    fleet.scenario(delay=0.2)
    jobs = [handle.wait() for handle in [pool.submit(f"Edit {n}", dir=folder, access="edit") for n in range(4)]]
    assert {job.state for job in jobs} == {"succeeded"}
    assert [launch["prompt"] for launch in fleet.launches()] == [f"Edit {n}" for n in range(4)]
    assert ({launch["cwd"] for launch in fleet.launches()}, fleet.peak()) == ({str(folder)}, 1)


def test_a_long_prompt_arrives_whole_on_stdin_and_stays_out_of_argv_and_logs(fleet, pool):
    prompt = "/usage 秘密\u2028" + "字" * 63_000 + "END"
    job = pool.run(prompt)
    (launch,) = fleet.launches()
    assert launch["prompt"] == prompt
    assert job.response.strip().endswith(prompt)
    assert "秘密" not in " ".join(launch["argv"])
    assert "--disable-slash-commands" in launch["argv"]
    lines = until(lambda: (text := fleet.processes[0].log.read_text()).count("job_succeeded") and text).splitlines()
    assert not [line for line in lines if "usage" in json.dumps(json.loads(line))]


def test_a_flood_of_output_takes_little_memory(fleet, pool):
    worker = psutil.Process(fleet.processes[0].pid)
    pool.run("Warm up")
    before, peak = worker.memory_info().rss, 0
    fleet.script({"do": "flood", "megabytes": 150})
    handle = pool.submit("Flood")
    while not handle.get().state.ended:
        peak = max(peak, worker.memory_info().rss)
    assert handle.get().state == "succeeded"
    assert peak - before < 50 << 20


@pytest.mark.parametrize(
    ("auth", "present", "absent"),
    [("login", set(), {"GEMINI_API_KEY", "AGY_ADC_AUTH"}), ("api-key", {"GEMINI_API_KEY"}, {"AGY_ADC_AUTH"})],
)
def test_agy_gets_only_the_allowed_environment(fleet, auth, present, absent):
    secrets = {"GEMINI_API_KEY": "a-key-of-ours", "AWS_SECRET_ACCESS_KEY": "x", "AGYPOOL_TOKEN": "x", "WANTED": "x"}
    fleet.worker(AGYPOOL_AUTH=auth, AGYPOOL_PASS_ENV="WANTED,AGYPOOL_REDIS_URL", **secrets)
    fleet.pool().run("Hello")
    (launch,) = fleet.launches()
    names = set(launch["env"])
    assert names >= present | {"PATH", "HOME", "WANTED", "AGY_CLI_DISABLE_AUTO_UPDATE"}
    assert not names & (absent | {"AWS_SECRET_ACCESS_KEY"})
    assert not [name for name in names if name.startswith("AGYPOOL_")]
    assert json.loads(flag(launch, "--settings")).get("modelProvider") == ("gemini" if present else None)


def test_a_key_gives_the_same_job_or_a_conflict(fleet, pool):
    job = pool.run(JobSpec(prompt="Once", key="order 7/ü", metadata={"n": [1, None, "007"]}))
    assert pool.run("Once", key="order 7/ü", metadata={"n": [1, None, "007"]}) == job
    assert pool.job("order 7/ü").get().metadata == {"n": [1, None, "007"]}
    with pytest.raises(Conflict):
        pool.submit("Twice", key="order 7/ü")
    assert len(fleet.launches()) == 1


def test_a_deadline_ends_a_job_that_runs_or_waits(fleet, pool):
    pool.limit(1)
    fleet.script("hang")
    running = pool.submit("Runs", deadline="4s")
    until(fleet.launches)
    waiting = pool.submit("Waits", deadline="500ms")
    assert [(job.error.code, len(job.attempts)) for job in (waiting.wait(), running.wait())] == [
        ("DEADLINE", 0),
        ("DEADLINE", 1),
    ]


def test_a_wait_that_times_out_cancels_nothing(fleet):
    handle = fleet.pool().submit("Later")
    with pytest.raises(TimeoutError):
        handle.wait(timeout=0.05)
    assert handle.get().waiting.reason == "no_worker"
    fleet.worker()
    assert handle.wait().state == "succeeded"
    assert [job.id for job in fleet.pool().jobs("succeeded")] == [handle.id]


def test_three_workers_never_pass_the_fleets_limit(fleet):
    fleet.scenario(delay=0.5)
    fleet.cli("limit", 5)
    for _ in range(3):
        fleet.worker("--slots", 8)
    batch = fleet.pool().submit_many([f"Job {number}" for number in range(40)])
    assert batch.wait().counts["succeeded"] == 40
    assert fleet.peak() == 5


def test_an_old_agy_refuses_what_it_cannot_do_by_name(fleet):
    fleet.scenario(version="1.4.5")
    fleet.worker()
    job = fleet.pool().run("Test it", allow=["command(pytest)"])
    assert (job.error.code, job.attempts) == ("INVALID_REQUEST", [])
    assert "--settings" in job.error.message
