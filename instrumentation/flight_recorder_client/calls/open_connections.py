"""The connections that each tool has made. A pool keeps them, and then no event shows their next use."""

from collections.abc import Iterator

from flight_recorder_client.resources.descriptors import Inode, inode_of

MAX_TOOLS = 4096
MAX_PER_TOOL = 256


class LeftOpen:
    """A connection is known by its descriptor, because TLS replaces a socket's object."""

    def __init__(self) -> None:
        self._by_tool: dict[str, dict[int, Inode]] = {}

    def remember(self, tool: str, descriptor: int) -> None:
        if (inode := inode_of(descriptor)) and (tool in self._by_tool or len(self._by_tool) < MAX_TOOLS):
            known = self._by_tool.setdefault(tool, {})
            if len(known) < MAX_PER_TOOL:
                known[descriptor] = inode

    def still_open(self, tool: str) -> Iterator[Inode]:
        known = self._by_tool.get(tool, {})
        for descriptor, inode in known.copy().items():
            if inode_of(descriptor) == inode:
                yield inode
            else:
                known.pop(descriptor, None)

    def has_any(self, tool: str) -> bool:
        return tool in self._by_tool and any(self.still_open(tool))


sockets, databases = LeftOpen(), LeftOpen()
