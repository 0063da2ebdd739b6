import pytest

from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from tests.support.histories import START, History


class Clock:
    """The recorder's: it moves a little at each look, and further when told to."""

    def __init__(self):
        self.now = START

    def __call__(self):
        self.now += 1000
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def history(data, clock):
    with open_recorder(load_config(data=data), clock=clock) as recorder:
        yield History(recorder)
