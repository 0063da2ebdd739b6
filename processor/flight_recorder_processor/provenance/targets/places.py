"""Whether a recorded access is of the file that a caller asks about."""

from collections.abc import Container
from typing import Literal

from flight_recorder_processor.provenance.questions import Place
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.provenance.targets.spelling import accent_forms
from flight_recorder_proto.privacy.masking import mask_as_first_release, mask_identifier
from flight_recorder_proto.record_pb2 import Access
from flight_recorder_proto.resources import is_url, normalise_path, split_url, without_file_scheme

Fit = Literal["exact", "weak"]


def place_named(text: str) -> Place:
    """For a name alone, when no file system says where it is."""
    text = without_file_scheme(text)
    return Place(path=split_url(text)[0] if is_url(text) else normalise_path(text))


def _stored_forms(paths: list[str]) -> list[str]:
    return list(
        dict.fromkeys(
            mask(form)
            for path in paths
            for form in accent_forms(path)
            for mask in (mask_identifier, mask_as_first_release)
        )
    )


class PlaceMatcher:
    def __init__(self, place: Place, *, folder: bool = False) -> None:
        """With `folder`, whatever is inside the place matches too."""
        self._folder = folder
        self._identities = place.repos
        self._anywhere = not place.repos and not place.absolute
        self._paths = _stored_forms([place.path if is_url(place.path) else normalise_path(place.path)])
        self._absolute = _stored_forms(place.absolute)
        if place.path.startswith("/") or is_url(place.path):
            self._absolute += self._paths
        self.names = list(dict.fromkeys([*self._paths, *self._absolute, *_stored_forms(place.relative)]))
        """Every path under which it may have been recorded."""
        self.repos = [] if self._anywhere else [*place.repos, ""]
        """Every repository in which it may have been, with "" for none. Empty if any will do."""

    def fit(self, access: Access) -> Fit | None:
        if access.repo:
            if not self.is_in_repository(access.repo) or not any(
                self._covers(name, access.path) for name in self._paths
            ):
                return None
            return "weak" if self._anywhere else "exact"
        if any(self._covers(name, access.path) for name in self._absolute):
            return "exact"
        return "weak" if any(self._covers(name, access.path) for name in self.names if name != ".") else None

    def repositories_of(self, name: str) -> list[str]:
        """Where one of its `names` counts, as a `SourcePattern` says it."""
        return self.repos if name in self._paths else [""]

    def is_sure_of(self, access: Access, run: RecordedRun) -> bool:
        """A relative path with no repository will do, if the run also named something in this work tree."""
        if (fit := self.fit(access)) != "weak" or access.repo:
            return fit == "exact"
        return access.path in self._paths and self.is_work_tree_of(run)

    def is_work_tree_of(self, run: RecordedRun) -> bool:
        ending = "/" + self._paths[0]
        roots = tuple(name.removesuffix(ending) + "/" for name in self._absolute if name.endswith(ending))
        named = (each.access.path for accesses in (run.reads, run.writes) for each in accesses)
        return bool(self._identities) and any(path.startswith(roots) for path in named)

    def was_read_by(self, run: RecordedRun, cutoff: int, versions: Container[bytes]) -> bool:
        """Then what the run wrote elsewhere is a copy of this file, such as a backup, and not its origin."""
        reads = (read.access for read in run.reads_before(cutoff))
        return any(access.sha256 and access.sha256 in versions and self.fit(access) for access in reads)

    def is_in_repository(self, repo: str) -> bool:
        return self._anywhere or repo in self._identities

    def _covers(self, name: str, path: str) -> bool:
        return path == name or (self._folder and (name == "." or path.startswith(name.rstrip("/") + "/")))
