"""Which roles may use a route, and when a sender needs a token."""

from typing import Literal

from flight_recorder_processor.base.callers import Role
from flight_recorder_processor.config.base import Address
from flight_recorder_processor.config.loading import Config

Rule = Literal[
    "public",
    # An ingest token, but none while the recorder is bound to loopback, unless that is configured.
    "ingest",
    # An ingest token, always.
    "ingest-token",
    # Any token but an ingest token.
    "read",
    # As "read", but by cookie too, and a browser without one is sent to sign in.
    "console",
    # A respond or admin token.
    "respond",
]

# The role with the fewest rights comes first.
ROLES: dict[Rule, tuple[Role, ...]] = {
    "ingest": ("ingest", "admin"),
    "ingest-token": ("ingest", "admin"),
    "read": ("read", "audit", "respond", "admin"),
    "console": ("read", "audit", "respond", "admin"),
    "respond": ("respond", "admin"),
}


def on_loopback(config: Config) -> bool:
    return all(Address.parse(address).is_loopback for address in (config.http, config.grpc))


def needs_ingest_token(config: Config) -> bool:
    # One answer for both ports, or an agent's spans and its facts could end up with different owners.
    return config.access.require_ingest_token or not on_loopback(config)
