"""What a git repository on the caller's machine says about commits. The recorder never runs this."""

import codecs
import hashlib
import os
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.provenance.questions import MAX_COMMITS, CommitFacts, FileState, Place, Trailer
from flight_recorder_processor.provenance.runs.identity import is_trivial
from flight_recorder_proto.git.repositories import Repository
from flight_recorder_proto.git.trailers import parse_trailers
from flight_recorder_proto.privacy.masking import mask_identifier
from flight_recorder_proto.resources import normalise_remote

MAX_FILES = 20_000

_CHUNK_BYTES = 1 << 20
_COMMITS_LOOKED_BACK = 200
_REGULAR_FILE = "100"
# Inside a hook, these would point git at another repository than the one that was named.
_REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class Content(NamedTuple):
    sha256: str
    trivial: bool


def read_content(stream: IO[bytes], size: int) -> Content:
    digest, left, is_blank = hashlib.sha256(), size, True
    while chunk := stream.read(min(left, _CHUNK_BYTES)):
        digest.update(chunk)
        left -= len(chunk)
        is_blank = is_blank and chunk.isspace()
    return Content(digest.hexdigest(), is_blank or is_trivial(digest.digest(), size))


def as_text(name: str | bytes) -> str:
    """A file's name as records hold it, even if it is not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


class Git:
    """Its methods raise BadInput if git is missing or fails."""

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self.files_left = MAX_FILES
        """Below zero once some changed files were not hashed."""

    def identities(self) -> list[str]:
        """The present one first, then those it had before a remote was added, or has in a fork."""
        try:
            listed = self.run("config", "-z", "--get-regexp", r"^remote\..*\.url$", allowed=(0, 1))
        except BadInput:
            listed = b""
        remotes = [normalise_remote(as_text(entry).partition("\n")[2]) for entry in listed.split(b"\0")[:-1]]
        others = map(mask_identifier, [as_text(self.repository.common_dir), *remotes])
        return list(dict.fromkeys([as_text(self.repository.identity), *others]))

    def commits_named(self, revision: str) -> list[str] | None:
        """One commit, a merge with all that it brings in, or a range. None if it is no revision."""
        if ".." in revision and self._is_range(revision):
            return self._commits_in(revision)
        found = self.run("rev-parse", "-q", "--verify", "--end-of-options", revision, allowed=(0, 1, 128))
        if not found or found.startswith(b"^"):
            # Git may have refused the whole repository, which must not pass for an unknown revision.
            self.run("rev-parse", "--git-dir")
            return None
        commit = self.run(
            "rev-parse", "-q", "--verify", f"{found.decode().strip()}^{{commit}}", allowed=(0, 1)
        )
        if not commit:
            return None
        commit_id, *parents = (
            self.run("rev-list", "--parents", "-1", commit.decode().strip(), "--").decode().split()
        )
        return self._commits_in(f"{parents[0]}..{commit_id}") if len(parents) > 1 else [commit_id]

    def blame(self, path: str, line: int) -> tuple[str, str] | None:
        """The commit that last changed a line, and the file's name in it. None if there is none yet."""
        if not self.run("ls-tree", "HEAD", "--", path, allowed=(0, 128)):
            return None
        lines = self.run("blame", "--porcelain", "--no-textconv", "-M", f"-L{line},{line}", "--", path).split(
            b"\n"
        )
        commit = lines[0].split()[0].decode()
        name = next(text for text in lines if text.startswith(b"filename ")).removeprefix(b"filename ")
        if name.startswith(b'"'):
            name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
        return (commit, as_text(name)) if commit.strip("0") else None

    def facts(self, commits: list[str]) -> list[CommitFacts]:
        repos = self.identities()
        listed = "".join(f"{commit}\n" for commit in commits).encode()
        changed, patch_ids = self.changed_files(commits), self._patch_ids(listed)
        self._date_previous_versions(commits, changed)
        log = self.run(
            "log",
            "--stdin",
            "--no-walk=unsorted",
            "--no-show-signature",
            "-z",
            "--format=%H %ct %P%n%B",
            stdin=listed,
        )
        facts = []
        for entry in log.decode(errors="replace").split("\0")[:-1]:
            header, _, message = entry.partition("\n")
            commit, committed, *parents = header.split()
            files = changed[commit]
            # Every commit that only adds the same empty file has the same patch.
            is_telling = not files or any(not file.trivial for file in files)
            for file in files:
                file.place.repos = repos
                file.place.absolute = [f"{as_text(self.repository.root)}/{file.place.path}"]
            facts.append(
                CommitFacts(
                    id=commit,
                    repos=repos,
                    patch_id=patch_ids.get(commit) if is_telling else None,
                    committed=_seconds(committed),
                    files=files,
                    trailers=[
                        Trailer(run=group.run, read_manifest=group.read_manifest)
                        for group in parse_trailers(message)
                    ],
                    optional=len(parents) > 1 and not files,
                )
            )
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
        listed = self.run("rev-list", "--exclude=refs/stash", "--all", *options, "--", *paths)
        return {commit: int(time) for time, commit in map(str.split, listed.decode().splitlines())}

    def changed_files(self, commits: Iterable[str], paths: Iterable[str] = ()) -> dict[str, list[FileState]]:
        """Of a merge, only the files that differ from every parent."""
        listed = "".join(f"{commit}\n" for commit in commits).encode()
        options = "--stdin", "--root", "-r", "-c", "-z", "--raw", "--no-renames", "--no-abbrev"
        changes = list(_parse_raw_diff(self.run("diff-tree", *options, "--", *paths, stdin=listed)))
        kept = changes[: max(0, self.files_left)]
        self.files_left -= len(changes)
        contents = self._contents({blob for _, _, blobs in kept for blob in blobs if blob})
        files = defaultdict(list)
        for commit, path, (*parents, blob) in kept:
            sha256, trivial = contents.get(blob, (None, False))
            before = [contents[parent].sha256 for parent in parents if parent in contents]
            files[commit].append(
                FileState(place=Place(path=path), sha256=sha256, trivial=trivial, before=before)
            )
        return files

    def _date_previous_versions(self, commits: list[str], changed: dict[str, list[FileState]]) -> None:
        """`commits` is newest first. A version from further back than is looked gets the oldest time seen."""
        count = len(commits) + _COMMITS_LOOKED_BACK
        options = "--topo-order", f"--max-count={count}", "--name-only", "--no-renames", "--no-show-signature"
        log = self.run("log", *options, "-z", "--format=%x00/%H %at", commits[0], "--")
        waiting: dict[str, list[FileState]] = defaultdict(list)
        entries = log.split(b"\0/")[1:]
        for entry in entries:
            header, _, names = entry.partition(b"\0")
            commit, _, authored = header.decode().partition(" ")
            time = _seconds(authored)
            for name in names.removeprefix(b"\n").split(b"\0"):
                for file in waiting.pop(as_text(name), ()):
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

    def _patch_ids(self, listed: bytes) -> dict[str, str]:
        patches = self.run("diff-tree", "--stdin", "--patch", "--root", stdin=listed)
        lines = self.run("patch-id", "--stable", stdin=patches).decode().splitlines()
        return {commit: patch_id for patch_id, commit in map(str.split, lines)}

    def _contents(self, blobs: set[str]) -> dict[str, Content]:
        contents = {}
        with self._start("cat-file", "--batch") as reader:
            assert reader.stdin and reader.stdout
            for blob in blobs:
                reader.stdin.write(f"{blob}\n".encode())
                reader.stdin.flush()
                # A partial clone may lack it.
                if len(header := reader.stdout.readline().split()) == 3:
                    contents[blob] = read_content(reader.stdout, int(header[2]))
                    reader.stdout.readline()
        return contents

    def run(self, *arguments: str, stdin: bytes = b"", allowed: tuple[int, ...] = (0,)) -> bytes:
        """Its output, or nothing if it ends with an allowed status other than 0."""
        with self._start(*arguments) as process:
            output, errors = process.communicate(stdin)
        if process.returncode not in allowed:
            reason = errors.decode(errors="replace").strip().removeprefix("fatal: ")
            raise BadInput(f"git {arguments[0]} failed in {self.repository.root}: {reason}")
        return b"" if process.returncode else output

    def _start(self, *arguments: str) -> "subprocess.Popen[bytes]":
        command = ["git", "--literal-pathspecs", "-c", "core.fsmonitor=false", *arguments]
        environment = {name: value for name, value in os.environ.items() if name not in _REDIRECTING}
        pipe = subprocess.PIPE
        try:
            return subprocess.Popen(
                command, cwd=self.repository.root, env=environment, stdin=pipe, stdout=pipe, stderr=pipe
            )
        except (OSError, ValueError) as error:
            raise BadInput(f"git cannot be started: {error}.") from None


def _seconds(text: str) -> int:
    return min(int(text), 1 << 33) if text.isdecimal() else 0


def _parse_raw_diff(output: bytes) -> Iterator[tuple[str, str, list[str]]]:
    """Each change's commit, path and blobs: the parents', then its own. Only a regular file has a blob."""
    fields = iter(output.split(b"\0")[:-1])
    commit = ""
    for field in fields:
        header = field.decode()
        if not header.startswith(":"):
            commit = header
            continue
        # A colon for each parent; the modes, then the blobs, of each parent and the result; a status.
        words = header.lstrip(":").split()
        sides = header.count(":") + 1
        pairs = zip(words[:sides], words[sides:-1], strict=True)
        yield commit, as_text(next(fields)), [blob * mode.startswith(_REGULAR_FILE) for mode, blob in pairs]
