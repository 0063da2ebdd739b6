"""Runs that read a name whose masked part may be ordinary words, which a search by part cannot see."""

import re
from collections.abc import Collection

from flight_recorder_processor.provenance.answers import Unknown
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.targets.sources import part_source, runs_that_read
from flight_recorder_proto.privacy.masking import MARKER_PREFIX, mask_identifier
from flight_recorder_proto.record_pb2 import Access
from flight_recorder_proto.resources import MASKED_VALUE

MAX_MASKED_RUNS = 20
# The first release put these on names such as sk-hynix-earnings-2026.md too.
_DOUBTFUL_MASK = re.compile(re.escape(MARKER_PREFIX) + r"(?:api_key|jwt|bearer_token)\]")


def is_masked(name: str) -> bool:
    """Such a name stands for every one that differs from it only in the masked part."""
    return MARKER_PREFIX in name or MASKED_VALUE in name.partition("?")[2]


def runs_with_masked_names(
    catalog: RunCatalog, since: int, listed: Collection[RunKey]
) -> tuple[list[Unknown], bool]:
    """Those that are not `listed` already, and whether there are more."""
    unknown: dict[RunKey, Unknown] = {}
    source = part_source(MARKER_PREFIX.encode())._replace(matches=_may_hide_words)
    for run in runs_that_read(catalog, source, since):
        names = (
            read.access.path for read in run.reads if read.until >= since and _may_hide_words(read.access)
        )
        if run.key not in listed and run.key not in unknown and (name := next(names, None)):
            if len(unknown) == MAX_MASKED_RUNS:
                return list(unknown.values()), True
            detail = f"it read {name}, which only the whole name can find"
            unknown[run.key] = Unknown(run.key.name, "masked_name", detail, run.key.owner)
    return list(unknown.values()), False


def _may_hide_words(access: Access) -> bool:
    """False where a service takes its key, since anything in that place is masked."""
    filled = _DOUBTFUL_MASK.sub("-words" * 6, access.path)
    return filled != access.path and mask_identifier(filled) == filled
