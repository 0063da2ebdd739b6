"""What a git repository on the caller's machine says about commits. The recorder never runs this."""

import codecs
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.investigation.clones import promisor_remote, shallow_boundaries
from flight_recorder_processor.investigation.missing_history import MissingHistory
from flight_recorder_processor.investigation.other_branches import date_other_branches
from flight_recorder_processor.investigation.other_names import OtherNames
from flight_recorder_processor.provenance.questions import MAX_COMMITS, CommitFacts, FileState, Place, Trailer
from flight_recorder_processor.provenance.runs.identity import is_trivial
from flight_recorder_proto.git import diffs
from flight_recorder_proto.git.repositories import Repository
from flight_recorder_proto.git.runner import Git, GitError
from flight_recorder_proto.git.trailers import parse_trailers
from flight_recorder_proto.privacy.masking import mask_identifier
from flight_recorder_proto.resources import normalise_remote

MAX_FILES = 20_000

_COMMITS_LOOKED_BACK = 200
_LOOKS_BACK = re.compile(r"[~^]\d*$|[^./]\.\.\.?[^./]|^[0-9a-f]{7,64}$|^(origin|refs)/")


def hash_and_triviality(content: diffs.HashedContent) -> tuple[str, bool]:
    """The hash in hex, and whether the content is too common to say who wrote it."""
    return content.sha256.hex(), content.is_blank or is_trivial(content.sha256, content.size)


def as_text(name: str | bytes) -> str:
    """A file's name as records hold it, even if it is not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


class GitHistory(Git):
    """The commits of one repository. Its methods raise BadInput if git is missing or fails."""

    def __init__(self, repository: Repository, missing: MissingHistory, other_names: OtherNames) -> None:
        """The repositories of one question share `missing` and `other_names`."""
        super().__init__(repository.root)
        self.repository = repository
        self.missing = missing
        self.other_names = other_names
        self.files_left = MAX_FILES
        """Below zero once some changed files were not hashed."""

    def identities(self) -> list[str]:
        """The present one first, then its other remotes', then those under which its commits are recorded."""
        try:
            listed = self.run("config", "-z", "--get-regexp", r"^remote\..*\.url$", allowed=(0, 1))
        except BadInput:
            listed = b""
        remotes = [normalise_remote(as_text(entry).partition("\n")[2]) for entry in listed.split(b"\0")[:-1]]
        others = map(mask_identifier, [as_text(self.repository.common_dir), *remotes])
        own = list(dict.fromkeys([as_text(self.repository.identity), *others]))
        return own + self.other_names.of(self.repository, own)

    @cached_property
    def boundaries(self) -> dict[str, int]:
        with _as_bad_input():
            return shallow_boundaries(self.repository)

    @cached_property
    def _promisor(self) -> str:
        return promisor_remote(self)

    def commits_named(self, revision: str) -> list[str] | None:
        """One commit, a merge with all that it brings in, or a range. None if it is no revision."""
        if ".." in revision and self._is_range(revision):
            self._check_ends_meet(*(end or "HEAD" for end in re.split(r"\.\.\.?", revision)))
            return self._commits_in(revision)
        found = self.run("rev-parse", "-q", "--verify", "--end-of-options", revision, allowed=(0, 1, 128))
        if not found or found.startswith(b"^"):
            # Git may have refused the whole repository, which must not pass for an unknown revision.
            self.run("rev-parse", "--git-dir")
            if self.boundaries and _LOOKS_BACK.search(revision):
                self.missing.beyond_shallow_clone(self.repository, f"{revision} is not in it")
            return None
        commit = self.run(
            "rev-parse", "-q", "--verify", f"{found.decode().strip()}^{{commit}}", allowed=(0, 1)
        )
        if not commit:
            return None
        commit_id, *parents = (
            self.run("rev-list", "--parents", "-1", commit.decode().strip(), "--").decode().split()
        )
        if len(parents) < 2:
            return [commit_id]
        self._check_ends_meet(parents[0], parents[1])
        return self._commits_in(f"{parents[0]}..{commit_id}")

    def blame(self, path: str, line: int) -> tuple[str, str] | None:
        """The commit that last changed a line, and the file's name in it. None if this clone has none."""
        if not self.run("ls-tree", "HEAD", "--", path, allowed=(0, 128)):
            return None
        options, lines = ("--porcelain", "--no-textconv", "-M", f"-L{line},{line}"), []
        with self.tolerating_partial_clone():
            lines = self.run("blame", *options, "--", path).split(b"\n")
        if not lines:
            return None
        commit = lines[0].split()[0].decode()
        if commit in self.boundaries:
            self.missing.beyond_shallow_clone(self.repository, f"line {line} may be older than {commit[:10]}")
            return None
        name = next(text for text in lines if text.startswith(b"filename ")).removeprefix(b"filename ")
        if name.startswith(b'"'):
            name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
        return (commit, as_text(name)) if commit.strip("0") else None

    def facts(self, commits: list[str]) -> list[CommitFacts]:
        repos = self.identities()
        changed: dict[str, list[FileState]] = defaultdict(list)
        patch_ids = {}
        with self.tolerating_partial_clone():
            changed = self.changed_files(commits)
            self._date_previous_versions(commits, changed)
            patch_ids = diffs.patch_ids(self, [each for each in commits if each not in self.boundaries])
        log = self.run(
            "log",
            "--stdin",
            "--no-walk=unsorted",
            "--no-show-signature",
            "-z",
            "--format=%H %ct %P%n%B",
            stdin=diffs.one_per_line(commits),
        )
        facts = []
        for entry in log.decode(errors="replace").split("\0")[:-1]:
            header, _, message = entry.partition("\n")
            commit, committed, *parents = header.split()
            files = changed[commit]
            # A patch of only trivial files identifies no commit: many add the same empty file.
            is_distinctive = not files or any(not file.trivial for file in files)
            for file in files:
                file.place.repos = repos
                file.place.absolute = [f"{as_text(self.repository.root)}/{file.place.path}"]
            facts.append(
                CommitFacts(
                    id=commit,
                    repos=repos,
                    patch_id=patch_ids.get(commit) if is_distinctive else None,
                    committed=_seconds(committed),
                    files=files,
                    trailers=[
                        Trailer(run=group.run, read_manifest=group.read_manifest)
                        for group in parse_trailers(message)
                    ],
                    optional=len(parents) > 1 and not files,
                )
            )
        with self.tolerating_partial_clone():
            date_other_branches(self, facts)
        return facts

    def commits_touching(self, paths: list[str], since_seconds: int) -> dict[str, int]:
        """On any branch or tag, oldest first, each with its time."""
        options = (
            "--timestamp",
            "--full-history",
            "--reverse",
            f"--max-count={MAX_COMMITS}",
            f"--max-age={since_seconds}",
        )
        if any(time >= since_seconds for time in self.boundaries.values()):
            self.missing.beyond_shallow_clone(self.repository, "earlier commits may hold affected files")
        listed = b""
        with self.tolerating_partial_clone():
            listed = self.run("rev-list", "--exclude=refs/stash", "--all", *options, "--", *paths)
        times = {commit: int(time) for time, commit in map(str.split, listed.decode().splitlines())}
        return {commit: time for commit, time in times.items() if commit not in self.boundaries}

    def changed_files(self, commits: Iterable[str], paths: Iterable[str] = ()) -> dict[str, list[FileState]]:
        """Of a merge, only the files that differ from every parent. Leaves out what this clone lacks."""
        asked = list(commits)
        for commit in self.boundaries.keys() & asked:
            self.missing.beyond_shallow_clone(self.repository, f"what {commit[:10]} changed is unknown")
        by_commit = diffs.changed_files(self, (each for each in asked if each not in self.boundaries), paths)
        changes = [(commit, change) for commit, changed in by_commit.items() for change in changed]
        kept = changes[: max(0, self.files_left)]
        self.files_left -= len(changes)
        with _as_bad_input():
            contents = diffs.hash_files(
                self, (entry for _, file in kept for entry in (*file.before, file.after))
            )
        files = defaultdict(list)
        for commit, change in kept:
            if any(entry.is_file and entry not in contents for entry in (*change.before, change.after)):
                self.missing.unfetched(self.repository, self._promisor)
                continue
            content = contents.get(change.after)
            sha256, trivial = hash_and_triviality(content) if content else (None, False)
            before = [contents[entry].sha256.hex() for entry in change.before if entry in contents]
            files[commit].append(
                FileState(place=Place(path=change.path), sha256=sha256, trivial=trivial, before=before)
            )
        return files

    @contextmanager
    def tolerating_partial_clone(self) -> Iterator[None]:
        """Git fails when it cannot fetch an object. That is a gap, and the rest still counts."""
        try:
            yield
        except BadInput:
            if not self._promisor:
                raise
            self.missing.unfetched(self.repository, self._promisor)

    def _check_ends_meet(self, first: str, second: str) -> None:
        """If a shallow clone lacks the commit where they part, git takes all that it has for the range."""
        if self.boundaries and not self.run("merge-base", "--end-of-options", first, second, allowed=(0, 1)):
            self.missing.beyond_shallow_clone(self.repository, "it lacks the commit where the branch began")

    def _date_previous_versions(self, commits: list[str], changed: dict[str, list[FileState]]) -> None:
        """Sets each file's `since` to the time of the previous commit that changed it.

        `commits` is newest first. If that commit is beyond the search, the oldest time seen is used.
        """
        count = len(commits) + _COMMITS_LOOKED_BACK
        options = "--topo-order", f"--max-count={count}", "--no-renames", "--no-show-signature"
        log = self.run("log", *options, *diffs.RAW_FORMAT, "--format=%H %at", commits[0], "--")
        waiting: dict[str, list[FileState]] = defaultdict(list)
        entries = diffs.parse_raw_diff(log)
        for heading, changes in entries.items():
            commit, _, authored = heading.partition(" ")
            time = _seconds(authored)
            for change in changes:
                for file in waiting.pop(change.path, ()):
                    file.since = time
            for file in changed.get(commit, ()):
                waiting[file.place.path].append(file)
        for file in (file for files in waiting.values() for file in files if len(entries) == count):
            file.since = time

    def _is_range(self, revision: str) -> bool:
        ends = revision.split("..." if "..." in revision else "..")
        return (
            len(ends) == 2
            and any(ends)
            and all(
                self.run(
                    "rev-parse", "-q", "--verify", "--end-of-options", end or "HEAD", allowed=(0, 1, 128)
                )
                for end in ends
            )
        )

    def _commits_in(self, revisions: str) -> list[str]:
        options = "--topo-order", f"--max-count={MAX_COMMITS + 1}", "--end-of-options"
        commits = self.run("rev-list", *options, revisions, "--").decode().split()
        if not 0 < len(commits) <= MAX_COMMITS:
            size = (
                f"more than {MAX_COMMITS:,} commits. Ask about a shorter range" if commits else "no commits"
            )
            raise BadInput(f"{revisions} holds {size}.")
        return commits

    def run(self, *arguments: str, stdin: bytes = b"", allowed: Collection[int] = (0,)) -> bytes:
        with _as_bad_input():
            return super().run(*arguments, stdin=stdin, allowed=allowed)


@contextmanager
def _as_bad_input() -> Iterator[None]:
    try:
        yield
    except GitError as error:
        raise BadInput(str(error)) from None


def _seconds(text: str) -> int:
    return min(int(text), 1 << 33) if text.isdecimal() else 0
