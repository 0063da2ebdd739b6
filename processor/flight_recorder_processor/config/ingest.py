"""The `[privacy]` and `[limits]` tables of the configuration."""

from typing import Annotated, Literal

import msgspec

from flight_recorder_processor.config.base import ConfigTable

_Positive = Annotated[int, msgspec.Meta(gt=0, lt=2**31)]


class PrivacySettings(ConfigTable, frozen=True):
    keep_attributes: tuple[str, ...] = ()
    """Globs of keys whose text is kept, with secrets masked."""
    withhold_attributes: tuple[str, ...] = ()
    """Globs of keys whose values are never kept, whatever their type. These win."""
    keep_query_keys: tuple[str, ...] = ()
    pseudonymise: Literal["emails", "everyone"] = "emails"
    capture_content: bool = False
    trusted_sources: tuple[str, ...] = ()
    """Globs of URLs and data sources whose content is not external."""
    line_hashes: bool = True
    """Whether to keep the hashes of added lines, which `blame` needs."""


class LimitSettings(ConfigTable, frozen=True):
    request_bytes: _Positive = 64 << 20
    """Before and after decompression."""
    items_per_request: _Positive = 100_000
    attributes_per_item: _Positive = 10_000
    nesting: Annotated[int, msgspec.Meta(gt=0, le=100)] = 32
    concurrent_requests: Annotated[int, msgspec.Meta(gt=0, le=1024)] = 64
    bytes_in_flight: Annotated[int, msgspec.Meta(gt=0)] = 256 << 20
    read_seconds: Annotated[float, msgspec.Meta(gt=0, le=3600)] = 30

    def __post_init__(self) -> None:
        if self.bytes_in_flight < self.request_bytes:
            raise ValueError("bytes_in_flight must be at least request_bytes")
