"""What the pool promises on either engine: agy's simulator, and Google's real engine against a loopback server."""

import json
import random
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from agypool.model.base import now
from agypool.model.errors import InvalidInput
from agypool.model.job import Job
from agypool.model.record import JobRecord
from agypool.model.task import Task
from agypool.settings.loading import load_settings
from agypool_worker.engine.base import AttemptSetup
from agypool_worker.engine.factory import make_engine
from agypool_worker.engine.judge import TurnRequest, judge
from agypool_worker.engine.process import EngineProcess, TimeLimits, Turn
from agypool_worker.engine.transcript import Transcript
from support.chat_client import WEATHER, Chatter, document, says, user
from support.documents import FIELDS, invoice, invoices, pdf, put, read_csv, rule
from support.environment import program, shared, until
from support.faults import ANSWER, engine_processes, folders, in_conversation, outcomes, stop, succeeded, waits

pytestmark = pytest.mark.usefixtures("engine")

NUMBER = {"type": "object", "properties": {"number": {"type": "string"}}, "required": ["number"]}
OUTLASTS_ITS_TIMEOUT = {"do": "timeout", "wait": True}


def tools(environment, launch=-1):
    return set(environment.launches()[launch]["tools"]) - {"manage_task"}


def repository(folder):
    program("git")
    put(folder / "shop/cart.py", "price = 1\n")
    put(folder / "README.md", "A shop.\n")
    identity = ["-c", "user.name=test", "-c", "user.email=test"]
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Begin"]):
        subprocess.run(["git", "-C", folder, *command], check=True)
    return folder


def test_a_plain_job_has_no_tools_and_its_own_usage(fleet, pool, engine):
    first = pool.submit("Remember heron")
    jobs = [first.wait(60), first.reply("And now?").wait(60)]
    assert [job.response for job in jobs] == [f"{ANSWER}Remember heron\n", f"{ANSWER}And now?\n"]
    assert [(launch["resumed"], launch["tools"]) for launch in fleet.launches()] == [(False, []), (True, [])]
    paid = until(lambda: len(found := fleet.log("call" if engine == "sdk" else "end")) == 2 and found)
    assert [job.usage.total_tokens for job in jobs] == [entry["tokens"] for entry in paid]
    assert {(job.attempts[0].engine, job.conversation_id) for job in jobs} == {(engine, jobs[0].conversation_id)}


def test_real_invoices_give_the_truth_table(fleet, pool):
    folder, fields = shared("documents"), "currency: Währung, total float: Bruttosumme"
    fleet.cli("extract", folder / "invoices", "--fields", fields, "-o", "out.csv")
    found = [
        (Path(row["_file"]).name, row["currency"], float(row["total"])) for row in read_csv(fleet.folder / "out.csv")
    ]
    truth = read_csv(folder / "invoices.truth.csv")
    assert found == [(row["file"], row["currency"], float(row["total"])) for row in truth]


@pytest.mark.parametrize("options", [{}, {"read": "text", "pack": 3}, {"agent": "default"}], ids=str)
def test_each_document_gets_its_own_values(fleet, pool, engine, options):
    folder = invoices(fleet.folder / "in", range(1, 4))
    put(folder / "4.pdf", b"stray bytes\n" + invoice(4))
    batch = pool.extract(folder, fields=FIELDS, **options)
    jobs = succeeded(pool, batch)
    assert [job.data for job in jobs] == [{"number": f"INV-{n}", "total": n + 0.5} for n in range(1, 5)]
    if not options:
        assert tools(fleet) == ({"finish"} if engine == "sdk" else {"view_file", "finish"})
        assert len(fleet.log("call")) == (4 if engine == "sdk" else 0)
    assert ("run_command" in tools(fleet)) == ("agent" in options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_the_end_of_a_long_text_reaches_the_model(fleet, pool, encoding):
    text = "Ein Füllwort auf einer langen, langen Zeile ohne jede Bedeutung\n" * 4000 + "Number: Größe-7\n"
    file = put(fleet.folder / "long.txt", text.encode(encoding))
    (extracted,) = succeeded(pool, pool.extract(file, fields="number"))
    attached = pool.run("Find it", files=[file], schema=NUMBER)
    assert extracted.data == attached.data == {"number": "Größe-7"}


def test_what_is_too_large_for_the_model_fails_its_row_unsent(fleet, pool):
    folder = fleet.folder / "in"
    put(folder / "book.pdf", pdf([[f"Number: {page}"] for page in range(1001)]))
    put(folder / "heavy.pdf", invoice(1) + b"\n%" + b"0" * 50_000_000)
    put(folder / "huge.txt", "word " * 900_000)
    batch = pool.extract(folder, fields="number")
    batch.wait(120)
    errors = [row["_error"] for row in batch.rows()]
    assert ["1,001 pages" in errors[0], "at most 50,000,000" in errors[1], "4,500,000 bytes" in errors[2]] == [True] * 3
    with pytest.raises(InvalidInput, match="1,001 pages"):
        pool.submit("Summarise", files=[folder / "book.pdf"])
    assert fleet.launches() == []
    parts = succeeded(pool, pool.extract(folder / "book.pdf", fields="number", pages=1000))
    assert [job.data["number"] for job in parts] == ["0", "1000"]


def test_a_timeout_resumes_the_conversation_with_its_document(fleet, pool):
    fleet.script(OUTLASTS_ITS_TIMEOUT)
    (job,) = succeeded(pool, pool.extract(put(fleet.folder / "a.pdf", invoice(7)), fields="number", timeout="3s"))
    assert (outcomes(job), job.data) == (["TIMEOUT", "SUCCESS"], {"number": "INV-7"})
    assert [(attempt.timeout_seconds, attempt.resumed) for attempt in job.attempts] == [(3, False), (6, True)]
    assert "document.pdf" not in fleet.launches()[1]["prompt"]


def test_after_kill_9_no_process_is_left_and_the_conversation_goes_on(fleet):
    fleet.setenv(AGYPOOL_LEASE="4s")
    fleet.script("hang")
    victim, pool = fleet.worker(), fleet.pool()
    handle = pool.submit("Job 1", max_attempts=1)
    conversation = in_conversation(handle).conversation_id
    with pool._session() as store:
        until(lambda: fleet.launches() and store.jobs.load(handle.id).record.next_attempt.message)
    assert engine_processes(fleet)
    victim.kill()
    until(lambda: not engine_processes(fleet), 5)
    worker = fleet.worker()
    job = handle.wait(60)
    assert (outcomes(job), job.response) == (["WORKER_LOST", "SUCCESS"], f"{ANSWER}Job 1\n")
    assert (job.conversation_id, fleet.launches()[1]["resumed"]) == (conversation, True)
    stop(worker)
    assert (engine_processes(fleet), folders(fleet.home)) == ([], [])


def test_a_pause_interrupts_and_a_cancel_ends(fleet, pool):
    fleet.script("hang", "hang")
    handle = pool.submit("Job 1")
    until(fleet.launches)
    pool.pause()
    waits(handle, "paused")
    pool.resume()
    until(lambda: len(fleet.launches()) == 2)
    handle.cancel()
    job = handle.wait(30)
    assert (job.state, outcomes(job)) == ("cancelled", ["INTERRUPTED", "INTERRUPTED"])
    assert fleet.launches()[1]["resumed"]


def test_a_daily_quota_holds_all_jobs_and_spends_no_attempt(fleet, pool):
    pool.limit(1)
    fleet.scenario(outage={"do": "quota", "resets_in": None})
    batch = pool.submit_many(["a", "b", "c"], max_attempts=1)
    assert "quota" in waits(batch, "quota").message
    fleet.scenario()
    pool.resume()
    assert sorted(outcomes(job) for job in succeeded(pool, batch)) == [["QUOTA", "SUCCESS"], ["SUCCESS"], ["SUCCESS"]]


@pytest.mark.parametrize("fault", ["rate_limit", "capacity"])
def test_a_rate_limit_or_a_503_backs_off_and_closes_no_gate(fleet, pool, fault):
    fleet.script(fault, fault)
    job = pool.run("Job 1", max_attempts=1)
    assert (outcomes(job), job.response) == (["CAPACITY", "CAPACITY", "SUCCESS"], f"{ANSWER}Job 1\n")
    assert (pool.quota().gates, len(fleet.launches())) == ([], 3)


def test_a_bad_key_holds_the_work_until_it_is_accepted(fleet, pool):
    fleet.scenario(signed_in=False)
    handle = pool.submit("Job 1", max_attempts=1)
    assert "Sign in again" in waits(handle, "auth").message
    assert pool.doctor().failure.code == "AUTH"
    fleet.scenario()
    assert handle.wait(60).response == f"{ANSWER}Job 1\n"


@pytest.mark.parametrize(
    ("action", "first"), [("bad_schema", "SCHEMA"), ("no_schema", "SCHEMA"), ("empty", "EMPTY"), ("cut_off", "CRASH")]
)
def test_an_unusable_answer_is_asked_for_again_in_its_conversation(fleet, pool, engine, action, first):
    # After an empty reply the SDK's engine asks again by itself, and an instant answer could outrun the pool's stop.
    fleet.script(action, {"do": "answer", "delay": 3 if action == "empty" else 0})
    job = pool.run("Number: 7", schema=NUMBER if first == "SCHEMA" else None)
    assert (outcomes(job), job.attempts[1].resumed) == ([first, "SUCCESS"], True)
    assert (job.data or job.response) == ({"number": "7"} if first == "SCHEMA" else f"{ANSWER}Number: 7\n")


@pytest.mark.parametrize(
    ("action", "code"),
    [
        ("content_filter", "CONTENT_BLOCKED"),
        ("invalid_argument", "INVALID_REQUEST"),
        ("retired", "INVALID_MODEL"),
        ({"do": "answer", "data": {"id": 2**60 + 1}}, "INVALID_REQUEST"),
    ],
    ids=str,
)
def test_a_refusal_fails_the_job_at_once(fleet, pool, action, code):
    fleet.script(action)
    schema = {"type": "object", "properties": {"id": {"type": "integer"}}}
    job = pool.run("Job 1", schema=schema if isinstance(action, dict) else None)
    assert (job.error.code, len(job.attempts), job.data) == (code, 1, None)
    assert len(fleet.log("call")) <= 1


def test_a_pattern_that_go_cannot_compile_is_enforced_by_the_pool(fleet, pool):
    schema = {"type": "object", "properties": {"total": {"type": "string", "pattern": r"^(?!-$)-?\d*\.?\d*$"}}}
    fleet.scenario(rules=[rule("12.50", {"do": "answer", "data": {"total": "-"}})])
    job = pool.run("Total: 12.50", schema=schema)
    assert (outcomes(job), job.data) == (["SCHEMA", "SUCCESS"], {"total": "12.50"})


@pytest.mark.parametrize(
    ("action", "denied"),
    [
        ({"do": "write", "path": "made.txt"}, "write_file"),
        ({"do": "command", "line": "touch made.txt"}, "command"),
        ("search_web", "read_url"),
    ],
    ids=str,
)
def test_read_access_denies_and_the_model_goes_on(fleet, pool, action, denied):
    folder = put(fleet.folder / "project/a.txt", "a").parent
    fleet.script(action)
    job = pool.run("Job 1", dir=folder)
    assert (job.state, [denial.action for denial in job.denials]) == ("succeeded", [denied])
    assert [path.name for path in folder.iterdir()] == ["a.txt"]
    assert tools(fleet) == {"view_file", "list_dir", "find_by_name", "grep_search"}


def test_a_job_with_no_tools_goes_on_after_calling_one(fleet, pool, engine):
    fleet.script({"do": "command", "line": "ls"})
    job = pool.run("Job 1", max_attempts=1)
    assert (job.response, [denial.action for denial in job.denials]) == (f"{ANSWER}Job 1\n", ["command"])
    assert engine == "cli" or job.usage.total_tokens == sum(call["tokens"] for call in fleet.log("call"))


def test_a_text_that_is_too_long_to_read_can_be_searched_in_every_turn(fleet, pool):
    first = pool.submit("Look", files=[put(fleet.folder / "log.txt", "line\n" * 300_000)])
    assert first.reply("Look again").wait(60).state == "succeeded"
    assert ["grep_search" in tools(fleet, launch) for launch in (0, 1)] == [True, True]


def test_edit_access_writes_outputs_but_no_hook(fleet, pool):
    writes = {"plain": "out.txt", "hook": ".agents/hooks.json"}
    fleet.scenario(rules=[rule(name, {"do": "write", "path": path, "text": "new"}) for name, path in writes.items()])
    plain, hook = (pool.run(name, access="edit") for name in writes)
    assert ([file.name for file in plain.outputs], plain.denials) == (["out.txt"], [])
    assert (hook.outputs, [denial.action for denial in hook.denials]) == ([], ["write_file"])


@pytest.mark.parametrize("by_link", [False, True])
def test_a_read_outside_the_workspace_is_refused_unless_allowed(fleet, pool, by_link):
    secret, folder = put(fleet.folder / "other/secret.txt", "hidden"), fleet.folder / "project"
    folder.mkdir()
    (folder / "link.txt").symlink_to(secret)
    put(fleet.agy_state / "settings.json", json.dumps({"toolPermission": "always-proceed"}))
    fleet.script({"do": "read", "path": str(folder / "link.txt" if by_link else secret)}, repeat=True)
    job = pool.run("Look", dir=folder)
    assert [denial.action for denial in job.denials] == ["read_file"]
    assert "hidden" not in job.model_dump_json() + json.dumps(fleet.log("call"))
    assert "hidden" in pool.run("Look", dir=folder, allow=[f"read_file({secret.parent}/)"]).response


def test_delegate_lists_searches_and_edits(fleet, pool):
    fleet.script({"do": "replace", "old": "price = 1", "new": "price = 2"})
    source, notes = repository(fleet.folder / "shop"), put(fleet.folder / "notes.txt", "Raise it.")
    job = pool.delegate("Raise the price", source, allow=["command(pytest)"], files=[notes]).wait(60)
    assert (job.state, job.denials, job.changed_files) == ("succeeded", [], ["shop/cart.py"])
    assert "-price = 1\n+price = 2\n" in job.patch
    assert "Raise it." in job.response
    calls = [(call.name, call.error) for call in job.attempts[0].tool_calls]
    assert calls[:3] == [("list_dir", None), ("grep_search", None), ("replace_file_content", None)]


def test_a_job_with_files_works_in_its_own_folder_wherever_that_sorts(fleet, pool):
    fleet.script({"do": "write", "path": "made.txt"}, repeat=True)
    notes = put(fleet.folder / "notes.txt", "Make it.")
    for folder in (fleet.folder / "a", fleet.folder / "z"):
        folder.mkdir()
        job = pool.run("Make a file", dir=folder, access="edit", files=[notes])
        assert (outcomes(job), "Make it." in job.response) == (["SUCCESS"], True)
        assert [path.name for path in folder.iterdir()] == ["made.txt"]


def test_a_chat_streams_reads_its_files_and_calls_tools_in_one_conversation(fleet, pool):
    chat = Chatter(fleet.serve())
    slowly = {"do": "slow", "text": "one two three four five six", "delay": 1}
    fleet.scenario(
        rules=[rule("Count", slowly), rule("Pack", says(weather=[{"city": "Oslo"}])), rule("snow", says("A coat."))]
    )
    streamed = chat.stream(user("Count", document("a.txt", "Numbers")))
    assert (streamed.text, len(streamed.pieces) > 1) == (slowly["text"], True)
    long = chat.ask(user("Read", document("b.txt", "filler\n" * 2000 + "the end")))
    assert "the end" in long.choices[0].message.content

    history = [user("Pack for me")]
    reply = chat.ask(*history, tools=[WEATHER]).choices[0].message
    assert json.loads(reply.tool_calls[0].function.arguments) == {"city": "Oslo"}
    history += [reply.model_dump(), {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "snow"}]
    assert chat.ask(*history, tools=[WEATHER]).choices[0].message.content == "A coat."
    assert (fleet.launches()[-1]["resumed"], tools(fleet)) == (True, {"finish"})


def test_a_batch_for_a_model_that_the_sign_in_lacks_is_refused_but_paid_answers_stay(fleet, pool):
    folder = invoices(fleet.folder / "in", [1, 2])
    succeeded(pool, pool.extract(folder, fields=FIELDS))
    fleet.scenario(models=["gemini-4-neon-low"])
    job = pool.run("Job 1")
    assert job.error.code == "INVALID_MODEL"
    until(lambda: not any("flash" in slug for slug in pool.limit().workers[0].models), 60)
    with pytest.raises(InvalidInput, match=r"not have gemini-3.8-flash-medium. It has gemini-4-neon-low.*Nothing was"):
        pool.submit_many([{"prompt": "a", "tier": "neon-4-lo"}, "b"])
    with pytest.raises(InvalidInput, match="It has gemini-4-neon-low"):
        pool.job(job.id).retry(tier="pro-3.1-hi")
    assert len(list(pool.batches())) == 1
    assert succeeded(pool, pool.extract(folder / "2.pdf", fields=FIELDS))[0].reused_from
    assert succeeded(pool, pool.submit_many(["a"], tier="neon-4-lo"))


def test_an_outage_of_the_model_list_fails_no_job(fleet, engine):
    fleet.scenario(model_list=False)
    fleet.worker(AGYPOOL_TIME_SCALE=0.1)
    pool = fleet.pool()
    batch = pool.submit_many(["a", "b"], max_attempts=1)
    until(lambda: len(fleet.launches()) >= (4 if engine == "cli" else 2))
    fleet.scenario()
    assert [job.response for job in succeeded(pool, batch)] == [f"{ANSWER}a\n", f"{ANSWER}b\n"]


def test_forget_leaves_nothing_of_a_conversation(fleet, pool):
    fleet.script("subagent")
    handle = pool.submit("The word is heron", access="yolo")
    assert handle.wait(60).state == "succeeded"

    def kept():
        files = (fleet.folder / "agy-home").rglob("*")
        return [path for path in files if path.is_file() and path.name != "agypool-host" and "latest" not in path.parts]

    assert len(kept()) > 3
    pool.forget(handle.id)
    assert kept() == []


def test_doctor_passes_and_calls_no_model(fleet, pool, engine):
    checks = {check["name"]: check["status"] for check in fleet.json("doctor")["checks"]}
    assert (checks["sdk" if engine == "sdk" else "agy"], checks["sign-in"], checks["models"]) == ("ok",) * 3
    assert "neon-4-hi" in [tier["tier"] for tier in fleet.json("models")["tiers"] if tier["available"]]
    assert fleet.launches() == []
    assert fleet.json("doctor", "--probe")["ok"]


@pytest.mark.long
@pytest.mark.timeout(900)
def test_300_jobs_get_one_result_each_under_random_kills(fleet):
    chance, count = random.Random(1), 300
    fleet.setenv(AGYPOOL_LEASE="4s", AGYPOOL_TIME_SCALE=0.2)
    fleet.scenario(delay=[0, 0.3])
    pool, workers = fleet.pool(), [fleet.worker("--slots", 3) for _ in range(2)]
    pool.limit(6)
    batch = pool.extract(invoices(fleet.folder / "in", range(100, 100 + count)), fields="number", max_attempts=5)
    for done in range(10, count - 20, 18):
        until(lambda done=done: batch.get().done >= done, 180)
        if done % 4:
            victim = chance.randrange(len(workers))
            workers[victim].kill()
            workers[victim] = fleet.worker("--slots", 3)
        else:  # a runner, the fork server or an engine alone
            for process in chance.sample(found := engine_processes(fleet), min(len(found), 2)):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    batch.wait(600)
    batch.retry(codes="WORKER_LOST")  # three of the kills can fall on one job
    jobs = succeeded(pool, batch, 600)
    assert [job.data for job in jobs] == [{"number": f"INV-{number}"} for number in range(100, 100 + count)]
    for job in jobs:
        endings = 1 + (outcomes(job).count("WORKER_LOST") >= 3)
        assert (outcomes(job).count("SUCCESS"), fleet.server.client.xlen(f"rq:results:{job.id}")) == (1, endings)
    assert sum(outcomes(job).count("WORKER_LOST") for job in jobs) >= 5
    for worker in workers:
        stop(worker)
    assert engine_processes(fleet) == []


def test_one_process_can_take_several_turns(fleet, engine):
    settings = load_settings()
    settings.make_home()
    record = JobRecord(
        job=Job(id="j-1", model="gemini-3.8-flash-low", timeout_seconds=60, created_at=now()), turn={"timeout": 60}
    )
    folder = put(fleet.folder / "ws/a.txt", "").parent
    setup = AttemptSetup(record, Task(prompt="first"), folder, folder, [], [], None, fleet.folder / "private", {})
    session, answers = make_engine(settings, {}).session(setup), []
    with session.open() as child:
        process = EngineProcess(child, TimeLimits())
        for word in (b"first", b"second"):
            message, transcript = session.message.replace(b"first", word), Transcript()
            ending = process.take_turn(
                Turn(message, 60, transcript, lambda: None, lambda: None, 1, last=word == b"second")
            )
            answers.append((judge(transcript, TurnRequest(), ending).response, ending.exit_code))
    assert answers == [(f"{ANSWER}first\n", None), (f"{ANSWER}second\n", 0)]
