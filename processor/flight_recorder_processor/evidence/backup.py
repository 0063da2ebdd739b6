"""A consistent copy of a data folder, taken while its server runs. The copy is itself a data folder."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from flight_recorder_processor.anchors.peers import PEERS_FOLDER
from flight_recorder_processor.anchors.witness import WITNESS_KEY_FILE
from flight_recorder_processor.base.errors import BadInput, Unavailable
from flight_recorder_processor.base.files import make_private_directory, rename_durably, write_private_file
from flight_recorder_processor.config.loading import CONFIG_FILE, Config
from flight_recorder_processor.evidence.concurrent_changes import Marks
from flight_recorder_processor.store.digest_keys import DIGEST_KEY_FILE
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.sqlite.store import RECORDS_FILE, SqliteStore
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.writing.keyring import CHECKPOINT_FILE, SIGNING_KEY_FILE

_ATTEMPTS = 5
_KEY_FILES = (f"{SIGNING_KEY_FILE}.next", SIGNING_KEY_FILE)
_SMALL_FILES = (CHECKPOINT_FILE, *_KEY_FILES, DIGEST_KEY_FILE, WITNESS_KEY_FILE, CONFIG_FILE)


@dataclass(frozen=True)
class Backup:
    folder: str
    records: int
    files: list[str]
    not_included: list[str]


def back_up(config: Config, target: Path) -> Backup:
    """The target appears only once it is whole. Appends nothing. Raises BadInput or Unavailable."""
    target = target.expanduser().resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise BadInput(f"{target} is not an empty folder. Name a new one, so that no backup is overwritten.")
    with open_store(config) as store:
        for _ in range(_ATTEMPTS):
            # An existing folder may be a mount point, which can be filled but not replaced.
            home = target if target.exists() else target.parent
            make_private_directory(home)
            with tempfile.TemporaryDirectory(prefix=".unfinished-backup-", dir=home) as scratch:
                draft = Path(scratch) / "data"
                draft.mkdir(mode=0o700)
                if _copy(config, store, draft):
                    records = _count_records(store, draft)
                    _publish(draft, target)
                    return Backup(
                        str(target), records, sorted(os.listdir(target)), _not_included(config, store)
                    )
    raise Unavailable("A forget, a prune or a change of key kept overlapping the backup. Try again.")


def _copy(config: Config, store: Store, draft: Path) -> bool:
    """False if something other than appends happened meanwhile, since the files are copied in turn."""
    marks = Marks.of(store)
    # The checkpoint first, so that it is never ahead of the records.
    small = _read(config.data, _SMALL_FILES)
    peers = config.data / PEERS_FOLDER
    if peers.is_dir():
        shutil.copytree(peers, draft / PEERS_FOLDER, ignore=shutil.ignore_patterns(".*"))
    if isinstance(store, SqliteStore):
        store.copy_to(draft)
    for name, content in small.items():
        write_private_file(draft / name, content)
    same_keys = _read(config.data, _KEY_FILES) == {name: small[name] for name in _KEY_FILES if name in small}
    return same_keys and not marks.disturbed(store)


def _read(folder: Path, names: tuple[str, ...]) -> dict[str, bytes]:
    found = {}
    for name in names:
        try:
            found[name] = (folder / name).read_bytes()
        except FileNotFoundError:
            continue
    return found


def _count_records(store: Store, draft: Path) -> int:
    if store.shared:
        return 0
    with SqliteStore(draft, writable=False) as copy:
        count = sum(map(copy.records.size, copy.records.logs()))
    for side_file in [*draft.glob("*-wal"), *draft.glob("*-shm")]:
        side_file.unlink()
    return count


def _publish(draft: Path, target: Path) -> None:
    if not target.exists():
        rename_durably(draft, target)
        return
    target.chmod(0o700)
    # The records last: a folder without them is refused, rather than taken for a whole backup.
    for path in sorted(draft.iterdir(), key=lambda path: path.name == RECORDS_FILE):
        rename_durably(path, target / path.name)


def _not_included(config: Config, store: Store) -> list[str]:
    absent = []
    if store.shared:
        absent.append(f"the records, which are in {store.location}: run pg_dump after this, not before")
    if config.digest_key_file:
        absent.append(f"the digest key, {config.digest_key_file}")
    if not (config.data / SIGNING_KEY_FILE).exists():
        absent.append(f"the signing key, which is missing from {config.data}")
    return absent
