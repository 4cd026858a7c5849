"""A call that goes wrong in the limited process costs that call alone."""

import os
import signal
import sys
import time

import pytest

from agypool.model import limited_process
from agypool.model.limited_process import Limits, OverLimit, call_limited
from support.environment import alive, until

LIMITS = Limits(seconds=1, megabytes=200)


def test_the_child_is_reused_and_replaced_when_someone_kills_it():
    pid = call_limited(LIMITS, os.getpid)
    assert call_limited(LIMITS, os.getpid) == pid != os.getpid()
    os.kill(pid, signal.SIGKILL)
    until(lambda: not alive(pid))
    assert call_limited(LIMITS, os.getpid) != pid


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("while True: pass", "took more than 1 s of CPU"),
        ("import time; text = 'a' * 300_000_000; time.sleep(9)", "more than 200 MB"),
        ("import os; os.abort()", "crashed"),
        ("import os; os.kill(os.getpid(), 9)", "crashed"),
        ("1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_failure_is_named_and_the_next_call_works(code, reason):
    with pytest.raises(OverLimit, match=reason):
        call_limited(LIMITS, exec, code)
    assert call_limited(LIMITS, abs, -1) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="lifts a limit that only Linux has")
def test_memory_is_watched_where_the_system_enforces_no_limit():
    lift = "import resource as r, time; r.setrlimit(r.RLIMIT_DATA, (r.getrlimit(r.RLIMIT_DATA)[1],) * 2)"
    with pytest.raises(OverLimit, match="more than 200 MB"):
        call_limited(LIMITS, exec, f"{lift}; text = 'a' * 300_000_000; time.sleep(9)")


def test_finished_steps_earn_more_time():
    steps = f"from {limited_process.__name__} import extend_limit, time; end = time.process_time() + 1.3; "
    assert call_limited(LIMITS, exec, f"{steps}extend_limit(1)\nwhile time.process_time() < end: pass") is None


def test_a_blocked_child_is_ended(monkeypatch):
    monkeypatch.setattr(limited_process, "_STALL_FACTOR", 1)
    with pytest.raises(OverLimit, match="did not end"):
        call_limited(LIMITS, time.sleep, 60)
    monkeypatch.undo()
    assert call_limited(LIMITS, abs, -1) == 1


def test_an_error_of_the_machine_is_raised_as_it_was(tmp_path):
    with pytest.raises(FileNotFoundError):
        call_limited(LIMITS, os.stat, tmp_path / "absent")


def test_a_call_that_was_allowed_much_memory_leaves_none_of_it_to_the_next():
    large = call_limited(Limits(5, 2048), os.getpid)
    assert call_limited(Limits(5), os.getpid) != large
