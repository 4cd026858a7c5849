"""`top` on a real terminal, and the overview that it shares with `status` and the console."""

import os
import pty
import re
import select
import signal
import termios
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from agypool.model.fleet import Gate
from agypool.model.history import Sample
from agypool.reports.timeseries import gated_seconds, holds, per_minute
from support.environment import until
from support.seed import stock_batch

START = datetime(2026, 1, 1, tzinfo=UTC)
HOME, LEAVES_THE_SCREEN = "\x1b[H", "\x1b[?1049l"


class Terminal:
    def __init__(self, ours, theirs):
        self.ours, self.theirs, self._bytes = ours, theirs, b""

    def output(self):
        while select.select([self.ours], [], [], 0)[0]:
            self._bytes += os.read(self.ours, 65536)
        return self._bytes.decode(errors="replace")

    def screen(self):
        """The last whole frame, without its colours."""
        frames = ["", "", *self.output().split(HOME)]
        return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", frames[-2])

    def showing(self, pattern):
        return until(lambda: re.search(pattern, screen := self.screen()) and screen)


@contextmanager
def top(environment):
    ours, theirs = pty.openpty()
    try:
        size = {"TERM": "xterm-256color", "COLUMNS": 80, "LINES": 24, "PYTHONUTF8": 1}
        yield environment.spawn("top", stdin=theirs, stdout=theirs, env=size), Terminal(ours, theirs)
    finally:
        os.close(ours)
        os.close(theirs)


def test_top_follows_the_pool_through_an_outage_and_gives_the_terminal_back(fleet):
    pool = fleet.pool()
    with top(fleet) as (process, terminal):
        assert "SIMULATED" in terminal.showing("No jobs yet")
        for number in range(25):
            stock_batch(pool, f"old-{number}", 1, lambda _: "TIMEOUT")
        stock_batch(pool, "[/b]\x1b]0;x\x07\n", 10, lambda index: "ok" if index < 4 else None)
        screen = terminal.showing("4/10")
        assert "[/b]]0;x" in screen
        assert "\x1b]0;" not in terminal.output()
        # Many batches leave room for the rest.
        assert re.search(r"No worker is running.*Batches +and \d+ more.*Failures.*TIMEOUT", screen, re.S)

        fleet.server.kill()
        terminal.showing("Not up to date: Redis")
        fleet.server.start()
        fleet.pool().pause()
        assert "Not up to date" not in terminal.showing("The pool is paused")

        os.write(terminal.ours, b"q")
        until(lambda: LEAVES_THE_SCREEN in terminal.output())
        assert process.wait(30) == 0
        assert termios.tcgetattr(terminal.theirs)[3] & termios.ECHO


def test_top_and_status_show_quota_forecasts_and_failures_from_one_query(fleet):
    fleet.scenario(
        quota={"gemini": {"runs": 1000, "gauge": 0.42}},
        rules=[{"match": "refuse", "script": ["content_filter"]}, {"match": "hang", "script": ["hang"]}],
    )
    fleet.worker()
    pool = fleet.pool()
    batch = pool.submit_many(["fine", "refuse", "hang"])
    lone = pool.run("refuse alone")
    until(lambda: batch.get().done == 2 and pool.overview().gauged)
    with top(fleet) as (process, terminal):
        screen = terminal.showing("CONTENT_BLOCKED")
        process.send_signal(signal.SIGINT)
        until(lambda: LEAVES_THE_SCREEN in terminal.output())
        assert process.wait(30) == 130
    for text in (screen, fleet.cli("top").stdout):
        assert re.search(r"Gemini +5h .* 42%", text)
        assert re.search(r"2/3 .* about \d", text)
        assert re.search(r"2 +CONTENT_BLOCKED", text)
    status = fleet.json("status")
    assert status["failures"] == [{"code": "CONTENT_BLOCKED", "jobs": 2, "batches": {batch.id: 1}, "lone": [lone.id]}]
    assert status["batches"][0]["forecast"]["jobs"] == 1


def sample(minute, succeeded=0, paused=False, gated_until=None):
    until_then = gated_until and START + timedelta(minutes=gated_until)
    gates = [Gate(sign_in="login", group="gemini", reason="quota", until=until_then)] if gated_until else []
    rest = {"failed": 0, "tokens": 0, "running": 0, "remaining": {}}
    return Sample(at=START + timedelta(minutes=minute), succeeded=succeeded, paused=paused, gates=gates, **rest)


def test_history_tells_pauses_gates_and_times_with_no_worker_apart():
    gated = [sample(minute, gated_until=3.5) for minute in (2, 3)]
    samples = [sample(0, paused=True), sample(1, paused=True), *gated, sample(4), sample(60)]
    minutes = [(it.reason, (it.start - START).seconds / 60, (it.end - START).seconds / 60) for it in holds(samples)]
    assert minutes == [("paused", 0, 2), ("quota", 2, 3.5), ("no_worker", 5, 60)]
    assert gated_seconds(samples) == 90


@pytest.mark.parametrize("bins", [1, 7, 60])
def test_throughput_adds_up_to_the_jobs_done_and_none_falls_in_a_gap(bins):
    rates = per_minute([sample(0), sample(1, 10), sample(2.5, 40), sample(60, 45)], "succeeded", bins)
    assert sum(rates) * 60 / bins == pytest.approx(45)
    assert not any(rates[bins // 7 + 1 :])
