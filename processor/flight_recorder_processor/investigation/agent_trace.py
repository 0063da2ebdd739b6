"""Blame as a record of the Agent Trace specification (https://agent-trace.dev)."""

import time
import uuid
from collections import defaultdict
from importlib.metadata import version
from typing import Any

from flight_recorder_processor.base.text import line_ranges
from flight_recorder_processor.base.times import format_time
from flight_recorder_processor.provenance.answers import Blame, LineWriter

_VERSION = "0.1.0"
_NAME = "flight-recorder"


def to_agent_trace(answer: Blame) -> dict[str, Any]:
    """One conversation for each write. Lines with no recorded author are `unknown`, never `human`."""
    numbers: dict[int | None, list[int]] = defaultdict(list)
    for line in answer.lines:
        numbers[line.writer].append(line.line)
    # Such a write may only have kept a line that a person wrote.
    mixed = {line.writer for line in answer.lines if line.evidence == "rewritten"}
    conversations = [
        {
            "contributor": {"type": "unknown" if writer is None else "mixed" if writer in mixed else "ai"},
            "ranges": [{"start_line": start, "end_line": end} for start, end in line_ranges(lines)],
        }
        for writer, lines in numbers.items()
    ]
    runs = [None if writer is None else _about(answer.writers[writer]) for writer in numbers]
    return {
        "version": _VERSION,
        "id": str(uuid.uuid4()),
        "timestamp": format_time(time.time_ns()),
        **({"vcs": {"type": "git", "revision": answer.commit}} if answer.commit else {}),
        "tool": {"name": _NAME, "version": version("otel-flight-recorder")},
        "files": [{"path": answer.path, "conversations": conversations}],
        "metadata": {_NAME: {"complete": answer.complete, "conversations": runs}},
    }


def _about(writer: LineWriter) -> dict[str, Any]:
    return {
        "run": writer.run,
        "agent": writer.principal,
        "read_manifest": writer.write.read_manifest,
        "log": writer.write.record.log,
        "seq": writer.write.record.seq,
        "external": writer.taint.origin,
    }
