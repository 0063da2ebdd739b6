from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.doctor.diagnosis import diagnose
from flight_recorder_proto.record_pb2 import KIND_READS, Gap
from flight_recorder_proto.vocabulary.gap_scopes import LOST_EVENTS, TOO_MANY_FOLDERS
from tests.support.histories import History


def test_a_limit_that_a_run_met_is_named_with_its_remedy(data):
    config = load_config(data=data, grpc="127.0.0.1:0", http="127.0.0.1:0")
    with open_recorder(config) as recorder, History(recorder).run("run_a") as run:
        for detail in (LOST_EVENTS, "make", TOO_MANY_FOLDERS):
            run.fact(
                KIND_READS, gaps=[Gap(reason="REASON_SUBPROCESS", detail=detail, within="example.com/app")]
            )
    found = [check for check in diagnose(config, "true") if check.name == "watching"]
    assert all(check.level == "warning" and "example.com/app" in check.detail for check in found)
    assert sorted(check.fix.split()[1] for check in found) == [
        "fs.inotify.max_queued_events",
        "fs.inotify.max_user_watches",
    ]
