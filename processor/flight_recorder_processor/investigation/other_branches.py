"""When other branches changed a commit's files. A write known by its name alone may have gone there."""

from flight_recorder_processor.provenance.questions import CommitFacts
from flight_recorder_proto.git import diffs
from flight_recorder_proto.git.runner import Git

_MAX_COMMITS = 200


def date_other_branches(git: Git, commits: list[CommitFacts]) -> None:
    """Sets each file's `elsewhere`. A copy of the same change, as a rebase leaves behind, does not count."""
    others = _other_commits(git, commits)
    changed = diffs.changed_files(git, [*others, *(each.id for each in commits)], ()) if others else {}
    for commit in commits if others else ():
        files = {file.place.path: file for file in commit.files}
        own = {change.path: change.after for change in changed.get(commit.id, ())}
        for other, time in others.items():
            for change in changed.get(other, ()) if time <= (commit.committed or 0) else ():
                if (file := files.get(change.path)) and change.after != own.get(change.path):
                    file.elsewhere = max(file.elsewhere, time)


def _other_commits(git: Git, commits: list[CommitFacts]) -> dict[str, int]:
    """Those of local branches and the stash that are neither before nor after these, with their times."""
    since = min((file.since for commit in commits for file in commit.files), default=None)
    if since is None:
        return {}
    listed = git.run(
        "rev-list",
        *("--timestamp", "--parents", "--topo-order", "--reverse", f"--max-count={_MAX_COMMITS}"),
        *(f"--max-age={since}", f"--min-age={max(commit.committed or 0 for commit in commits)}"),
        *("--branches", "--glob=refs/stas[h]", "--stdin", "--"),
        stdin=diffs.one_per_line(f"^{commit.id}" for commit in commits),
    )
    later, others = {commit.id for commit in commits}, {}
    for time, commit, *parents in map(str.split, listed.decode().splitlines()):
        if later.isdisjoint(parents):
            others[commit] = int(time)
        else:
            later.add(commit)
    return others
