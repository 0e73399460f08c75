import threading
import time

from lmedr.app.server.scheduler import Scheduler


def test_priority_thread_runs_first():
    scheduler, order, threads = Scheduler(), [], []

    def record_turn(name, has_priority):
        with scheduler.hold_lock(has_priority):
            order.append(name)

    with scheduler.hold_lock():
        for name, has_priority in [("first", False), ("second", False), ("priority", True)]:
            threads.append(threading.Thread(target=record_turn, args=(name, has_priority)))
            threads[-1].start()
            while len(scheduler.thread_ids) <= len(threads):
                time.sleep(0.001)
        assert order == []
    for thread in threads:
        thread.join()
    assert order == ["priority", "first", "second"]
