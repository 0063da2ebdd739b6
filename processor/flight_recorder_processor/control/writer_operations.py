"""Changes to the log that commands ask of its writer."""

from flight_recorder_processor.findings.raising import raising_summariser
from flight_recorder_processor.writing.recorder import Recorder


def rotate_key(recorder: Recorder) -> dict[str, str]:
    old = recorder.writer.verifier_key
    return {"old_key": str(old), "key": str(recorder.writer.rotate_key())}


def rebuild_indexes(recorder: Recorder) -> dict[str, int]:
    recorder.writer.rebuild_index()
    summariser = raising_summariser(recorder)
    summariser.restart()
    summariser.catch_up()
    return {"records": recorder.writer.indexer.indexed_size}


def write_faults(recorder: Recorder) -> str:
    return str(recorder.readiness.faults())
