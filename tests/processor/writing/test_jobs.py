import time

import pytest

from flight_recorder_processor.base.errors import Unavailable
from flight_recorder_processor.writing import jobs
from tests.support.evidence import read_entry


def test_indexing_that_failed_reports_no_success_until_it_works(recorder, monkeypatch):
    def fail():
        raise Unavailable("The store is down.")

    [index] = [job.step for job in jobs.jobs(recorder) if job.name == "indexing"]
    recorder.writer.append([read_entry("run_a", 0)])
    later = time.monotonic() + 60
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: later)
        patch.setattr(recorder.writer.indexer, "index_segment", fail)
        for _ in range(2):
            with pytest.raises(Unavailable):
                index()
