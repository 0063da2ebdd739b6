import pytest

from tests.support import collector


@pytest.fixture(scope="module")
def jaeger():
    """Jaeger v2: its OTLP URLs, and its query URL."""
    with collector.jaeger() as (started, query):
        yield started.urls, query
