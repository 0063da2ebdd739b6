"""The work trees that this process watches."""

import os
import threading

from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_client.resources.work_trees import repository_of
from flight_recorder_client.watching.kernel import watch_budget
from flight_recorder_client.watching.tree import Listener, WatchedTree

MAX_IDLE_TREES = 8
# Outside a repository, the folder may be a home or a disk.
MAX_PLAIN_FOLDERS = 2000

# The one used last is last.
_trees: dict[str, WatchedTree] = {}
_lock = threading.RLock()


def tree_root(real_folder: str) -> str:
    """That of the git work tree around a folder; without one, the folder itself."""
    repository = repository_of(real_folder)
    return repository.root if repository else real_folder


def listen_to(root: str, listener: Listener) -> WatchedTree | None:
    """The listener hears what happens from now on. None where there are no file events to be had."""
    with _lock, own_work:
        tree = _trees.pop(root, None)
        if tree is None or not _join(tree, listener):
            tree = _new_tree(root)
            if tree is None or not _join(tree, listener):
                return None
        _trees[root] = tree
    return tree


def _join(tree: WatchedTree, listener: Listener) -> bool:
    with tree.lock:
        tree.catch_up()
        if not tree.listeners and (tree.repository != repository_of(tree.root) or not tree.is_in_place()):
            tree.close()
        if not tree.is_closed:
            tree.listeners += (listener,)
        return not tree.is_closed


def _new_tree(root: str) -> WatchedTree | None:
    if root == "/":  # a service's default folder, and no work tree
        return None
    for idle in [each for each in _trees.values() if not each.listeners][:-MAX_IDLE_TREES]:
        _trees.pop(idle.root).close()
    repository, left = (
        repository_of(root),
        watch_budget() - sum(len(t.folders.paths) for t in _trees.values()),
    )
    try:
        return WatchedTree(root, repository, left if repository else min(left, MAX_PLAIN_FOLDERS))
    except OSError:
        return None


@harmless
def _after_fork() -> None:
    """The child shares the queues, and would take its parent's events."""
    global _lock
    _lock = threading.RLock()
    while _trees:
        tree = _trees.popitem()[1]
        tree.lock = threading.RLock()
        tree.close()


os.register_at_fork(after_in_child=_after_fork)
