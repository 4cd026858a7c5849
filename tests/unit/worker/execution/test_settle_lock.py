from concurrent.futures import ThreadPoolExecutor

from agypool_worker.execution.settle_lock import SettleLock


def test_a_slot_that_is_stuck_in_its_turn_holds_nobody_up():
    lock = SettleLock()

    def passes():
        with lock.hold():
            return True

    with ThreadPoolExecutor(3) as others, lock.hold():
        assert all(it.result(30) for it in [others.submit(passes) for _ in range(6)])
