"""What `doctor` says about anchors, and about the last verification."""

from collections.abc import Iterator

from flight_recorder_processor.anchors.gathering import build_anchor
from flight_recorder_processor.anchors.status import AnchorStatus
from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.doctor.check import Check
from flight_recorder_processor.evidence.integrity import integrity
from flight_recorder_processor.store.store import Store


def checks(config: Config, store: Store) -> Iterator[Check]:
    for settings in config.anchors:
        try:
            build_anchor(settings)
        except BadInput as error:
            yield Check(f"anchor {settings.label}", "problem", str(error), "Correct its [[anchor]] table.")
    found = integrity(config, store)
    if not found.anchors:
        yield Check(
            "anchors",
            "warning",
            "There is no anchor, so whoever controls this machine could cut or rewrite the log unnoticed.",
            "Add an [[anchor]], or keep the output of `flight-recorder checkpoint` somewhere else.",
        )
    yield from map(_check_anchor, found.anchors)
    if (last := found.last_verification) and not last.ok:
        detail = f"The verification of {last.time[:19]}Z failed: {last.problems[0].reason}"
        yield Check("verification", "problem", detail, "Run `flight-recorder verify`.")


def _check_anchor(status: AnchorStatus) -> Check:
    name = f"anchor {status.name}"
    if status.state == "alarm":
        fix = "Run `flight-recorder verify`. If the log is intact, correct the anchor's set-up."
        return Check(name, "problem", status.detail, fix)
    if status.state == "ok":
        return Check(name, "ok", status.detail)
    detail = f"{status.detail} The oldest has waited {status.lag_seconds:,.0f} s."
    if status.state == "down":
        return Check(
            name, "warning", detail, "Mend the anchor or its settings. It then catches up by itself."
        )
    return Check(name, "warning", detail, "Keep `flight-recorder serve` running.")
