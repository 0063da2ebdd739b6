"""The connections that each tool has made. A pool keeps them, and then no event shows their next use."""

from flight_recorder._descriptors import Inode, agents_files, inode_of

MAX_TOOLS = 4096
MAX_PER_TOOL = 256

# By tool. A socket is known by its descriptor, because TLS replaces the object.
_sockets: dict[str, dict[int, Inode]] = {}
_databases: dict[str, set[Inode]] = {}


def remember_socket(tool: str, descriptor: int) -> None:
    if (inode := inode_of(descriptor)) and (tool in _sockets or len(_sockets) < MAX_TOOLS):
        known = _sockets.setdefault(tool, {})
        if len(known) < MAX_PER_TOOL:
            known[descriptor] = inode


def has_socket(tool: str) -> bool:
    if known := _sockets.get(tool):
        for descriptor, inode in known.copy().items():
            if inode_of(descriptor) == inode:
                return True
            known.pop(descriptor, None)
    return False


def remember_database(tool: str, inode: Inode) -> None:
    if tool in _databases or len(_databases) < MAX_TOOLS:
        known = _databases.setdefault(tool, set())
        if len(known) >= MAX_PER_TOOL:
            known.clear()
        known.add(inode)


def has_database(tool: str) -> bool:
    if known := _databases.get(tool):
        known.intersection_update(agents_files())
    return bool(known)
