import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from flight_recorder_processor.base import cpu_turns


def test_work_that_is_stuck_keeps_no_other_work_out():
    began, may_end = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as threads:
        stuck = threads.submit(cpu_turns.in_turn(lambda: began.set() or may_end.wait(60)))
        began.wait(60)
        assert cpu_turns.in_turn(lambda: not stuck.done() and cpu_turns._turn.locked())()
        may_end.set()
    assert stuck.result() and not cpu_turns._turn.locked()


def test_work_that_fails_gives_up_its_turn():
    with pytest.raises(ZeroDivisionError):
        cpu_turns.in_turn(lambda: 1 / 0)()
    assert not cpu_turns._turn.locked()
