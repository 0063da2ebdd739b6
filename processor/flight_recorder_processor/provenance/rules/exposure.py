"""What a run's model was shown, as opposed to what its tools merely opened."""

import re
from collections.abc import Iterator

from flight_recorder_processor.provenance.runs.run import RecordedRead, RecordedRun
from flight_recorder_proto.record_pb2 import ORIGIN_DECLARED, ORIGIN_INFERRED, SENSITIVITY_SECRET
from flight_recorder_proto.resources import is_url

_NOT_CONTENT = ("tcp://", "udp://", "context://assistant", "context://tool_definition")
_CERTIFICATE = re.compile(
    r"(?i)(?!.*(?:key|priv)[^/]*$)(?:.*/(?:certs|ca-certificates|certifi)/[^/]*"
    r"|(?:.*[/._-])?(?:ca|(?:ca|root|ssl)?certs?|certificates?|(?:full)?chain\d*|roots?|rootca|bundle|pub|public))"
    r"\.(?:pem|crt|cer)"
)


def external_content(run: RecordedRun, cutoff: int) -> Iterator[RecordedRead]:
    """Oldest first."""
    for read in run.reads_before(cutoff):
        access = read.access
        is_content = access.external and not (access.describes_tools or access.path.startswith(_NOT_CONTENT))
        if is_content and (is_url(access.path) or _is_meant(run, read)):
            yield read


def exposed_secrets(run: RecordedRun, cutoff: int) -> Iterator[RecordedRead]:
    """Oldest first."""
    for read in run.reads_before(cutoff):
        is_secret = read.access.sensitivity == SENSITIVITY_SECRET
        if is_secret and not _CERTIFICATE.fullmatch(read.access.path) and _is_meant(run, read):
            yield read


def is_file_event(run: RecordedRun, read: RecordedRead) -> bool:
    """Whether only the tree watcher saw it, which cannot tell an editor's open from the run's."""
    access = read.access
    is_watched = access.origin == ORIGIN_INFERRED and bool(
        read.stored.record.fact_id.stream and access.sha256
    )
    return is_watched and not _is_meant(run, read)


def _is_meant(run: RecordedRun, read: RecordedRead) -> bool:
    """The model asked for it by name, or was sent it."""
    access, record = read.access, read.stored.record
    # Other people's spans show only what a call's arguments and result name.
    if access.shown or access.named or access.origin == ORIGIN_DECLARED or not record.fact_id.stream:
        return True
    if access.result_sha256 or access.result_digest.hmac or record.HasField("retrieval"):
        return True
    return any(
        (source.path, source.repo) == (access.path, access.repo)
        for stored in run.feeding
        for item in stored.record.context
        for source in item.sources
    )
