import threading
from concurrent.futures import ThreadPoolExecutor

from agypool_worker.execution import settle_lock


def test_a_slot_waits_for_the_one_that_is_settling(monkeypatch):
    monkeypatch.setattr(settle_lock, "_LONGEST_HOLD", 60)
    lock, entered = settle_lock.SettleLock(), threading.Event()

    def settle():
        with lock.hold():
            entered.set()

    with ThreadPoolExecutor(1) as other, lock.hold():
        other.submit(settle)
        assert not entered.wait(0.1)
    assert entered.is_set()


def test_a_slot_that_is_stuck_holds_nobody_up():
    lock = settle_lock.SettleLock()

    def passes():
        with lock.hold():
            return True

    with ThreadPoolExecutor(3) as others, lock.hold():
        assert all(future.result(30) for future in [others.submit(passes) for _ in range(6)])
