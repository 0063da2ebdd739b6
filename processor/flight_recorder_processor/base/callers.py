"""Who is sending or asking."""

from dataclasses import dataclass
from typing import Literal

Role = Literal["ingest", "read", "audit", "respond", "admin"]

LOCAL_OWNER = "local"


@dataclass(frozen=True)
class Caller:
    role: Role
    owner: str = LOCAL_OWNER
    token: str = ""
    """The token's name; empty when none was needed."""
    delegates: bool = False
    """A collector that speaks for many owners, through `on_behalf_of`."""

    @property
    def sees_every_owner(self) -> bool:
        return self.role in ("audit", "respond", "admin")

    @property
    def may_respond(self) -> bool:
        """With suspects and reviews."""
        return self.role in ("respond", "admin")

    def owner_for(self, on_behalf_of: str) -> str:
        """The owner of a record that this caller sends."""
        return on_behalf_of if self.delegates and on_behalf_of else self.owner


# Whoever can open the data folder, and the recorder itself.
OPERATOR = Caller("admin")
# A sender on loopback, where no token is needed.
LOCAL_SENDER = Caller("ingest")
