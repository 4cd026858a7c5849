"""/metrics: exact, closed in its labels, and of one cost however many jobs are stored."""

import shutil
import time

import pytest
from prometheus_client import generate_latest

from agypool.model.base import now
from agypool.model.fleet import GateClosure
from agypool.model.job import Attempt, Denial, Job
from agypool.model.outcome import State
from agypool.model.quota import QuotaReading, QuotaWindow
from agypool.reports.metrics import PoolCollector
from agypool.store import counters
from agypool.store.gates import SignInGates
from agypool.store.write import Write
from support.environment import ROOT, until
from support.monitoring import Scrape, get, promtool, recorded


def scrape(pool):
    return Scrape(generate_latest(PoolCollector(pool._session, pool.settings.all_tiers)).decode())


def count_attempt(pool, seconds, tier="flash-3.8-med", denials=()):
    """The counts of one job that ran for so long."""
    at = now()
    attempt = Attempt(number=1, started_at=at, timeout_seconds=1, worker="w", host="h", agy_version="1")
    running = Job(id="j-1", state="running", tier=tier, model="m", timeout_seconds=1, created_at=at, attempts=[attempt])
    ended = running.replace(
        state=State.SUCCEEDED,
        attempts=[attempt.replace(outcome="SUCCESS", duration_seconds=seconds)],
        denials=[Denial(action=action, display_name="") for action in denials],
    )
    counters.count(write := Write(), running, ended)
    pool._session.store().scripts.commit(write)


def test_totals_equal_the_records_across_workers_and_restarts(fleet):
    fleet.scenario(
        rules=[
            {"match": "slow", "script": ["timeout"]},
            {"match": "unsafe", "script": ["content_filter"]},
            {"match": "shell", "script": [{"do": "command", "line": "ls"}]},
        ]
    )
    pool = fleet.pool()
    empty = scrape(pool)
    pool.submit("never").cancel()
    workers = [fleet.worker("--slots", 1, wait=False) for _ in range(2)]
    pool.submit_many(["slow", "unsafe", "shell", {"prompt": "exact", "model": "claude-sonnet-4-6"}]).wait()
    document = ROOT / "examples/invoices/luftschloss.pdf"
    for path in (document, shutil.copy(document, fleet.folder / "copy.pdf")):
        pool.extract(path, fields="vendor").wait()
    until(lambda: scrape(pool)("workers") == 2)
    assert scrape(pool).by("agy_workers", "version") == {"1.5.19": 2}
    for worker in workers:
        worker.kill()
    fleet.server.kill()
    fleet.server.start()

    pool = fleet.pool()
    jobs, found = list(pool.jobs()), scrape(pool)
    for labels, totals in recorded(jobs).items():
        assert totals
        assert found.by(*labels) == totals
    # The timeout was resumed, so it is no failure.
    assert found("attempts_total", outcome="TIMEOUT") == found("resumes_total") == 1
    assert found("jobs_ended_total", state="failed") == found("jobs_ended_total", code="CONTENT_BLOCKED") == 1
    assert found("attempts_total", tier="model") == found("reused_total") == 1
    runs = [attempt.duration_seconds for job in jobs for attempt in job.attempts]
    waits = [(job.started_at - job.created_at).total_seconds() for job in jobs if job.attempts]
    assert found("run_seconds_sum") == pytest.approx(sum(runs))
    assert found("queue_wait_seconds_sum") == pytest.approx(sum(waits), abs=0.01)
    for ending in ("_total", "_bucket"):
        assert found.series(ending) == empty.series(ending)
    assert promtool("check", "metrics", input=found.text) == ""

    pool.prune("0")
    assert scrape(pool).by("jobs", "state") == {}
    assert scrape(pool)("attempts_total") == len(runs)


def test_a_scrape_only_reads_and_costs_the_same_with_many_jobs(fleet):
    pool, server = fleet.pool(), fleet.server.client

    def commands():
        server.config_resetstat()
        changes = server.info("persistence")["rdb_changes_since_last_save"]
        scrape(pool)
        assert server.info("persistence")["rdb_changes_since_last_save"] == changes
        return {name: stats["calls"] for name, stats in server.info("commandstats").items()}

    pool.submit("one")
    small = pool.submit_many(["one", "two"])
    few = commands()
    small.cancel()
    pool.submit_many([f"ended {number}" for number in range(500)]).cancel()
    pool.submit_many([f"queued {number}" for number in range(2000)])
    for number in range(50):
        pool.submit(f"single {number}")
    assert commands() == few
    assert scrape(pool)("jobs") == 2553
    assert not {"cmdstat_keys", "cmdstat_scan", "cmdstat_eval", "cmdstat_evalsha"} & set(few)


def test_held_jobs_wait_for_the_reason_that_they_give_themselves(fleet):
    fleet.scenario(outage={"do": "quota", "resets_in": 3600})
    pool = fleet.pool()
    pool.limit(1)

    def waits():
        found = scrape(pool)
        reasons = [job.waiting.reason for job in pool.jobs() if job.waiting]
        assert found.by("jobs_waiting", "reason") == {reason: reasons.count(reason) for reason in reasons}
        assert found.by("jobs", "state") == {"waiting": 5}
        return found.by("jobs_waiting", "reason")

    began = time.time()
    pool.submit_many(["a", "b", "c"])
    pool.submit_many(["d", "e"], priority="low").pause()
    assert waits() == {"no_worker": 3, "paused": 2}
    fleet.worker()
    until(lambda: scrape(pool)("attempts_total", outcome="QUOTA"))
    assert waits() == {"quota": 3, "paused": 2}

    found = scrape(pool)
    assert found.by("gate_closed", "sign_in", "group", "reason") == {("login", "gemini", "quota"): 1}
    assert began + 3500 < found("gate_opens_timestamp_seconds") < time.time() + 3700
    assert found.by("queue_depth", "priority", "group") == {("default", "gemini"): 3, ("low", "gemini"): 2}
    assert found.by("batches_paused", "reason") == {"operator": 1}
    assert 0 < found("queue_oldest_age_seconds") <= time.time() - began
    assert (found("slots_busy"), found("slots_limit"), found("slots"), found("paused")) == (0, 1, 16, 0)
    pool.pause()
    assert waits() == {"paused": 5}

    # As after a key was replaced: no worker uses that sign-in, so its gate must not keep an alert firing.
    SignInGates(pool._session.store().scripts, "api-key:old").close(GateClosure("auth", "Signed out.", None))
    assert "api-key:old" not in scrape(pool).text


def test_names_from_agy_make_no_new_series(fleet):
    pool = fleet.pool()
    before = scrape(pool).series()
    count_attempt(pool, 1, denials=["command", 'new|"\nthing', "another"])
    assert scrape(pool).by("denials_total", "action") == {"command": 1, "other": 2}
    assert scrape(pool).series() == before


def test_a_bucket_holds_its_own_bound_and_any_tier_name_stays_text(fleet):
    pool, tier = fleet.pool(), 'a|b"\\\n'
    for seconds in (0, 5, 5.001, 20_000):
        count_attempt(pool, seconds, tier)
    found = scrape(pool)
    buckets = [found("run_seconds_bucket", tier=tier, le=le) for le in ("1.0", "5.0", "10.0", "14400.0", "+Inf")]
    assert buckets == [1, 2, 3, 3, 4]
    assert found.by("attempts_total", "tier") == {tier: 4}
    assert promtool("check", "metrics", input=found.text) == ""


def test_quota_shows_the_emptiest_of_two_windows_with_one_name(fleet):
    pool, at = fleet.pool(), now()
    windows = [QuotaWindow(group="custom", window="5h", remaining=left, resets_at=at) for left in (0.2, 0.7)]
    pool._session.store().quota.save(QuotaReading(sign_in="login", read_at=at, windows=windows))
    pool._session.store().quota.save(QuotaReading(sign_in="cloud", read_at=at, unknown="None is shown."))
    found = scrape(pool)
    assert found("quota_remaining_ratio") == 0.2
    assert found("quota_reset_timestamp_seconds") == pytest.approx(at.timestamp(), abs=1)
    assert found.by("quota_unknown", "sign_in", "reason") == {("cloud", "not_shown"): 1}


def test_the_queues_of_other_applications_are_not_ours(fleet):
    pool = fleet.pool()
    for name in (b"mail", b"agypool.x", b"mail.high.gemini", b"agypool.high.gemini.", b"\xff"):
        fleet.server.client.sadd("rq:queues", b"rq:queue:" + name)
        fleet.server.client.rpush(b"rq:queue:" + name, "theirs")
    assert scrape(pool)("queue_depth") == 0


def test_the_metrics_token_reads_metrics_alone_and_a_lost_redis_is_no_empty_pool(fleet):
    fleet.server.client.config_set("maxmemory", 50_000_000)
    server = fleet.serve(AGYPOOL_METRICS_TOKEN="only-for-prometheus")
    reply = get(f"{server.url}/metrics", "only-for-prometheus")
    assert reply.headers["content-type"].startswith("text/plain; version=0.0.4")
    assert 0 < Scrape(reply.text)("redis_memory_used_bytes") < Scrape(reply.text)("redis_memory_limit_bytes") == 5e7
    assert get(f"{server.url}/metrics").status_code == 401
    for path in ("/v1/jobs", "/console", "/openapi.json"):
        assert get(server.url + path, "only-for-prometheus").status_code == 401

    fleet.server.client.config_set("maxmemory", 1)
    assert get(f"{server.url}/metrics", server.token).status_code == 200, "a full Redis is when metrics matter most"
    fleet.server.kill()
    assert get(f"{server.url}/metrics", server.token).status_code == 503


def test_the_manual_names_every_metric(fleet):
    manual = (ROOT / "docs/monitoring.md").read_text()
    names = [line.split()[2] for line in scrape(fleet.pool()).text.splitlines() if line.startswith("# TYPE")]
    assert [name for name in names if f"`{name}`" not in manual] == []
