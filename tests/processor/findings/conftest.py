import pytest

from flight_recorder_processor.control.responder import AGENT_VARIABLES
from tests.support.responses import Incident


@pytest.fixture(autouse=True)
def as_a_person(monkeypatch):
    for name in AGENT_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def incident(recorder):
    yield (history := Incident(recorder))
    history.check_index()
