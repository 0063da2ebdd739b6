"""The names of our own span attributes."""

PREFIX = "flight_recorder."

RUN = "flight_recorder.run"
PARENT_RUN = "flight_recorder.parent_run"
PRINCIPAL = "flight_recorder.principal"
ON_BEHALF_OF = "flight_recorder.on_behalf_of"
LEASE = "flight_recorder.lease"
PURPOSE = "flight_recorder.purpose"
READ_MANIFEST = "flight_recorder.read_manifest"
EFFECT = "flight_recorder.effect"
TAINT_EXTERNAL = "flight_recorder.taint.external"
TAINT_SENSITIVITY = "flight_recorder.taint.sensitivity"

# The hex id of the fact stream that records this tool call, or this run.
FACTS = "flight_recorder.facts"

# Each one JSON array of {path, repo, commit, ranges, sha256}, set by a program in any language.
READS = "flight_recorder.reads"
WRITES = "flight_recorder.writes"

# Added to forwarded spans.
SEQ = "flight_recorder.seq"
HASH = "flight_recorder.hash"
PREV_HASH = "flight_recorder.prev_hash"
LOG = "flight_recorder.log"
