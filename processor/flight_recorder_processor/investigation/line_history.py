"""What the caller's files and git show of lines: which a commit added, and where they have been."""

import codecs
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from flight_recorder_processor.investigation.git import GitHistory, as_text
from flight_recorder_processor.investigation.hashed_lines import TextFile
from flight_recorder_processor.provenance.questions import MAX_LINES, FileLines, FileState, Place
from flight_recorder_proto.git import diffs
from flight_recorder_proto.git.blobs import read_blobs
from flight_recorder_proto.lines.hashing import MAX_TEXT_BYTES, squash

_MAX_BYTES_FROM_GIT = 64 << 20
_MAX_OTHER_FILES = 200
_COMMITS_OF_A_FILE = 200
# Only a commit's first line comes with its details.
_BLAMED_LINE = re.compile(rb"^([0-9a-f]{40,64}) .*\n((?:[^\t].*\n)*)\t(.*)", re.MULTILINE)
_COMMITTER_TIME = re.compile(rb"^committer-time (\d+)$", re.MULTILINE)


def read_text_file(path: str) -> TextFile | None:
    try:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return TextFile.of(path, file.read(MAX_TEXT_BYTES + 1))
    except OSError:
        pass
    return None


def contents_in_git(git: GitHistory, names: Iterable[str]) -> dict[str, bytes]:
    with git.tolerating_partial_clone():
        return read_blobs(git, names, max_each=MAX_TEXT_BYTES, max_total=_MAX_BYTES_FROM_GIT)
    return {}


def lines_of_file(
    git: GitHistory | None, place: Place, text: TextFile, asked: Collection[int], commit: str = ""
) -> FileLines:
    """Of the file as `commit` has it, or else as the work tree does."""
    lines = FileLines(lines=text.hashed(asked, commit_times(git, place.path, commit) if git else None))
    if git is not None:
        with git.tolerating_partial_clone():
            earlier, others = _related_paths(git, place.path, commit)
            lines.earlier, lines.others = (_places(git, place.repos, paths) for paths in (earlier, others))
    return lines


def commit_times(git: GitHistory, path: str, commit: str) -> dict[bytes, list[int]]:
    """By squashed text, when each of the file's lines was committed. Empty if git cannot tell."""
    options = "--porcelain", "--no-textconv", "--ignore-revs-file=", "-w"
    output = git.run("blame", *options, commit or "HEAD", "--", path, allowed=(0, 128))
    times = defaultdict(list)
    committed: dict[bytes, int] = {}
    for blamed, details, line in _BLAMED_LINE.findall(output):
        if details and (time := _COMMITTER_TIME.search(details)):
            committed[blamed] = min(int(time[1]), 1 << 33)
        if blamed in committed and (text := squash(line.removeprefix(codecs.BOM_UTF8))):
            times[text].append(committed[blamed])
    return times


def is_reformatted(git: GitHistory, text: TextFile, number: int, earlier_name: str) -> bool:
    """`earlier_name` is that of the file before the line's last change, such as `HEAD:README.md`."""
    earlier = TextFile.of(earlier_name, contents_in_git(git, [earlier_name]).get(earlier_name))
    return earlier is not None and text.reformats(number, earlier)


def add_commit_lines(git: GitHistory, files: list[tuple[str, FileState]]) -> bool:
    """Gives each commit's file the lines that the commit added. Returns False if there were too many."""
    paths = {file.place.path for _, file in files}
    commits = dict.fromkeys(commit for commit, _ in files)
    changed = {}
    with git.tolerating_partial_clone():
        changed = diffs.changed_files(git, commits, find_renames=True)
    changes = {
        (commit, each.path): each for commit in changed for each in changed[commit] if each.path in paths
    }
    entries = [entry for each in changes.values() for entry in (each.after, *each.before) if entry.is_file]
    contents = contents_in_git(git, (entry.object_id for entry in entries))
    repos, lines_left, is_whole = git.identities(), MAX_LINES, True
    filtered = _filtered(git, paths)
    sizes = {place: len(contents.get(each.after.object_id, b"")) for place, each in changes.items()}
    # The smallest first, so that a lock file or a data set does not use up the lines.
    for commit, file in sorted(files, key=lambda item: sizes.get((item[0], item[1].place.path), 0)):
        path = file.place.path
        change = changes.get((commit, path))
        text = TextFile.of(path, contents.get(change.after.object_id)) if change and lines_left > 0 else None
        is_whole &= lines_left > 0
        if change is None:
            continue
        # Undoing the filter would run a program that the repository's own configuration names.
        present = read_text_file(filtered[path]) if path in filtered and lines_left > 0 else None
        if is_hidden := present is not None and not (text and text.shares_text_with(present)):
            text = present
        if text is None:
            continue
        parents = (TextFile.of(path, contents.get(entry.object_id)) for entry in change.before)
        lines = text.hashed(text.added_since(() if is_hidden else filter(None, parents)))
        lines_left -= len(lines)
        if lines_left >= 0:
            # A block that a commit moves comes from a file that it changes too.
            others = [each.path for each in changed[commit] if each.path != path and each.before[0].exists]
            file.lines = FileLines(
                lines=lines,
                is_from_work_tree=is_hidden,
                earlier=_places(git, repos, filter(None, [change.renamed_from])),
                others=_places(git, repos, others[: _MAX_OTHER_FILES // len(files)]),
            )
    return is_whole and lines_left >= 0


def changed_in_work_tree(git: GitHistory) -> list[diffs.ChangedFile]:
    """Tracked files only. Nothing if there is no commit yet."""
    output = git.run("diff-index", "-M", *diffs.RAW_FORMAT, "HEAD", "--", allowed=(0, 128))
    return diffs.parse_raw_diff(b"\0" + output)[""]


def _filtered(git: GitHistory, paths: Iterable[str]) -> dict[str, str]:
    """Those that git stores through a filter, such as LFS or git-crypt, each with its file here."""
    names = b"".join(os.fsencode(path) + b"\0" for path in paths)
    fields = git.run("check-attr", "-z", "--stdin", "filter", stdin=names, allowed=(0, 128)).split(b"\0")
    values = zip(map(os.fsdecode, fields[::3]), fields[2::3], strict=False)
    root = os.path.realpath(git.repository.root)
    files = {
        path: os.path.join(root, path) for path, value in values if value not in (b"unspecified", b"unset")
    }
    return {path: file for path, file in files.items() if os.path.realpath(file) == file}


def _related_paths(git: GitHistory, path: str, commit: str) -> tuple[list[str], list[str]]:
    """The file's earlier names; and the files that changed with it, from which a block may have come."""
    changes = [] if commit else changed_in_work_tree(git)
    earlier = [each.renamed_from for each in changes if each.path == path and each.renamed_from]
    options = "--follow", "-M", f"--max-count={_COMMITS_OF_A_FILE}", "--format=%H", "--no-show-signature"
    name = earlier[0] if earlier else path
    log = git.run("log", *options, *diffs.RAW_FORMAT, commit or "HEAD", "--", name, allowed=(0, 128))
    history = diffs.parse_raw_diff(log)
    earlier += [each.renamed_from or each.path for files in history.values() for each in files]
    changes += [each for files in diffs.changed_files(git, history).values() for each in files]
    earlier = [name for name in dict.fromkeys(earlier) if name != path]
    others = dict.fromkeys(each.path for each in changes if each.before[0].exists)
    return earlier, [name for name in others if name != path and name not in earlier][:_MAX_OTHER_FILES]


def _places(git: GitHistory, repos: list[str], paths: Iterable[str]) -> list[Place]:
    root = as_text(git.repository.root)
    return [Place(path=path, repos=repos, absolute=[f"{root}/{path}"]) for path in paths]
