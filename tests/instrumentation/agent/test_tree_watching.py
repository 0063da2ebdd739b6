"""FLIGHT_RECORDER_WATCH=tree: what subprocesses and C code open in the work tree."""

import asyncio
import ctypes
import os
import py_compile
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import msgspec
import pytest

import flight_recorder as fr
from flight_recorder._recording.tool_call import ToolCall
from flight_recorder.testing import capture
from flight_recorder_client.base.harmless import own_work
from flight_recorder_client.calls.call import RecordedCall
from flight_recorder_client.runs.run import Run
from flight_recorder_client.watching import checkouts, folders, trees, versions, window
from flight_recorder_processor import Investigator
from flight_recorder_proto.git.repositories import find_repository
from flight_recorder_proto.record_pb2 import Access, Gap, Provenance, Taint
from flight_recorder_proto.vocabulary.gap_scopes import GIT_HISTORY
from tests.support import strace_truth
from tests.support.environment import wait_for
from tests.support.work_tree import PLAN, git, sha256_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="file events need Linux")

LIBC = ctypes.CDLL(None)
COMMIT = "git -c user.name=test -c user.email=test@example.com commit -q"
OUTSIDE = ("sh", Gap.SCOPE_OUTSIDE, "")


@fr.tool
def shell(command, **options):
    done = subprocess.run(command, shell=True, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@fr.tool
def get_answer(act):
    return act()


def run_shell(command, **options):
    with fr.run():
        return shell(command, **options)


def read_from_c(path):
    os.close(LIBC.open(os.fsencode(path), os.O_RDONLY))


def as_someone_else(command):
    with own_work:
        subprocess.run(command, shell=True, check=True, stdout=subprocess.DEVNULL)


def records(recording, run=None):
    return [fact.record for fact in recording.facts if run in (None, fact.record.run)]


def gaps(recording, run=None):
    return {(gap.detail, gap.scope, gap.folder) for each in records(recording, run) for gap in each.gaps}


def shown(recording):
    return {read.path for each in records(recording) for read in each.reads if read.shown}


def writes(recording):
    return {write.path: write for each in records(recording) if each.call.result for write in each.writes}


def read_by(recording, run):
    return {entry.path for entry in recording.reads if entry.run == run}


@pytest.fixture(params=["with fanotify", "as in a container"])
def knows_authors(request, monkeypatch):
    def denied():
        raise PermissionError

    if request.param == "as in a container":
        monkeypatch.setattr(folders, "EventAuthors", denied)
        return False
    try:
        folders.EventAuthors().close()
    except OSError:
        pytest.skip("fanotify is denied here")
    return True


def test_an_unprivileged_agent_records_what_strace_sees():
    accounts = strace_truth.compare("tree")
    assert {name: each["recorded"] for name, each in accounts.items()} == {
        name: each["true"] for name, each in accounts.items()
    }
    assert sum(len(each["true"]["reads"]) for each in accounts.values()) > 25


def test_the_recorder_shows_scopes_programs_and_what_was_shown(agents, work):
    (work / "node_modules/left-pad").mkdir(parents=True)
    run = agents.run(
        "shell.py", "head -n 9 docs/plan.md; wc -l < later.md; ls -d CANARY-argument"
    ).stdout.strip()
    with Investigator(data=agents.server.data) as log:
        detail = msgspec.to_builtins(log.timeline(run))
    manifest = detail["manifest"]
    assert {entry["path"]: (entry["shown"], entry["count"]) for entry in manifest["entries"]} == {
        "docs/plan.md": (True, 1),
        "later.md": (False, 1),
    }
    repo = manifest["entries"][0]["repo"]
    assert {(gap["scope"], gap["within"], gap["folder"]) for gap in manifest["gaps"]} == {
        ("outside", repo, None),
        ("repository", repo, "node_modules"),
    }
    assert [step["programs"] for step in detail["timeline"] if step["programs"]] == [
        ["sh", "head", "wc", "ls"]
    ]
    assert detail["actions"][0]["programs"] == ["sh", "head", "wc", "ls"]
    assert "CANARY" not in str(agents.records(run))


def test_a_read_is_shown_by_its_name_or_its_text(recording, work):
    for name in ("named", "quoted", "unseen"):
        (work / f"docs/{name}.txt").write_text(f"first line\nthe {name} line of this file\n")
    run_shell("cd docs; grep -l named *.txt; grep -hn quoted *.txt")
    assert recording.read_paths == {"docs/named.txt", "docs/quoted.txt", "docs/unseen.txt"}
    assert shown(recording) == {"docs/named.txt", "docs/quoted.txt"}


def test_a_secret_has_a_hash_only_if_the_call_named_it(recording, work):
    (work / ".env").write_text("KEY=a-long-secret-value\n")
    run_shell(". ./.env; echo $KEY; cp .env .env.local; cat .env.local > /dev/null")
    run_shell("grep -r KEY .  --include .env.local")
    assert {(read.path, bool(read.sha256)) for read in recording.reads} == {
        (".env", True),
        (".env.local", False),
    }
    assert ".env" in shown(recording)
    assert writes(recording)[".env.local"].unhashed == "a secret"


def test_a_file_that_was_read_and_then_changed_has_its_earlier_hash(recording, work, monkeypatch):
    monkeypatch.setattr(versions, "MAX_PREHASHED_FILES", 0)
    (work / "docs/untracked.md").write_text("in no index\n")
    run_shell("sed -i 1d docs/*.md")
    assert {(read.path, read.sha256) for read in recording.reads} == {
        ("docs/plan.md", sha256_of(PLAN)),
        ("docs/untracked.md", ""),
    }
    assert f"sha256:{writes(recording)['docs/plan.md'].kept_sha256.hex()}" == sha256_of(PLAN)


def test_reads_that_open_no_file_of_that_name(recording, work):
    (work / "helper.py").write_text("ANSWER = 42\n")
    py_compile.compile("helper.py")
    with (work / "later.md").open() as given:
        run_shell(f"wc -c; {sys.executable} -S -c 'import helper'; mv docs memos; wc memos/*", stdin=given)
    assert recording.read_paths == {"later.md", "helper.py", "docs/plan.md"}
    moved = writes(recording)["memos/plan.md"]
    assert (moved.change, moved.renamed_from) == (Access.CHANGE_RENAME, "docs/plan.md")
    assert gaps(recording) == {OUTSIDE}


@pytest.mark.parametrize("command", ["git show HEAD:later.md", "git -C docs log -p", "sh ../history.sh"])
def test_files_from_gits_history_are_a_gap(recording, work, command):
    (work.parent / "history.sh").write_text("git show HEAD:later.md\n")
    run_shell(command)
    assert gaps(recording) == {OUTSIDE, (GIT_HISTORY, Gap.SCOPE_REPOSITORY, "")}


def test_gits_bookkeeping_is_neither_a_read_nor_a_gap(recording, work):
    (work / "later.md").write_text("edited by a person\n")
    run_shell(f"git status && git add -A && {COMMIT} -m \"$(cat <<'END'\nEdit\nEND\n)\"")
    assert git(work, "log", "-1", "--format=%s") == "Edit"
    assert (recording.read_paths, recording.written_paths, gaps(recording)) == (set(), set(), {OUTSIDE})


def test_packages_that_a_command_installs_are_one_write_at_most_and_a_gap(recording):
    run_shell("mkdir -p env/lib; touch env/pyvenv.cfg env/lib/a.py env/lib/b.py")
    assert recording.written_paths <= {"env"}
    assert gaps(recording) == {OUTSIDE, (window.NOISE_FOLDER, Gap.SCOPE_REPOSITORY, "env")}


def test_a_command_that_changes_to_another_work_tree_is_followed(recording, work):
    git(work.parent, "clone", "-q", "work", "clone")
    run_shell("cd ../clone && wc docs/* > count")
    assert (recording.read_paths, recording.written_paths) == ({"docs/plan.md"}, {"count"})


def test_a_process_that_outlives_its_call_could_hide_anything(recording):
    run_shell("true > /dev/null 2>&1 &")
    assert gaps(recording) == {OUTSIDE, ("a process that outlived its call", Gap.SCOPE_ANYTHING, "")}


def test_a_daemon_that_a_script_leaves_behind_could_hide_anything(recording, work):
    wait = f"while [ -e {work.parent}/start.sh ]; do sleep 0.05; done"
    (work.parent / "start.sh").write_text(f"({wait}) > /dev/null 2>&1 &\n")
    try:
        run_shell("sh ../start.sh")
    finally:
        (work.parent / "start.sh").unlink()
    assert gaps(recording) == {OUTSIDE, ("a process that outlived its call", Gap.SCOPE_ANYTHING, "")}


def test_another_checkout_is_watched_if_it_can_be_told_in_time_and_is_otherwise_a_gap(recording, work):
    git(work, "worktree", "add", "-q", "../linked")
    (work.parent / "enter.sh").write_text("cd ../linked\nwc docs/*\n")
    commands = {
        "named": "wc ../linked/later.md",
        "script": "sh ../enter.sh",
        "untouched": "ls ..; wc /etc/group",
        "above": "du ..",
        "computed": 'cd "$(echo ../linked)"; wc *.md',
        "made": "git worktree add -q ../new; wc ../new/later.md",
    }
    for name, command in commands.items():
        with fr.run(id=name):
            shell(command)
    assert (read_by(recording, "named"), read_by(recording, "script")) == ({"later.md"}, {"docs/plan.md"})
    gap = checkouts.ANOTHER_CHECKOUT, Gap.SCOPE_REPOSITORY, ""
    assert {name for name in commands if gap in gaps(recording, name)} == {"above", "computed", "made"}


def test_a_path_in_another_repository_is_a_gap_for_that_one(recording, work):
    git(work.parent, "init", "-q", "other")
    run_shell("touch ../other/planted")
    (gap,) = [gap for each in records(recording) for gap in each.gaps if gap.scope == Gap.SCOPE_REPOSITORY]
    assert (gap.detail, gap.within) == (
        checkouts.ANOTHER_CHECKOUT,
        find_repository(f"{work.parent}/other").identity,
    )


def test_a_command_that_opens_nothing_leaves_no_gap_for_installed_packages(recording, work):
    (work / "node_modules").mkdir()
    run_shell("ls -l; echo done")
    run_shell("git status")
    assert gaps(recording) == {OUTSIDE}
    run_shell("echo planted > node_modules/file")
    assert (window.NOISE_FOLDER, Gap.SCOPE_REPOSITORY, "node_modules") in gaps(recording)


def test_c_code_is_taken_to_read_an_unwatched_file_that_its_tool_was_given(recording, work):
    (table := work.parent / "table.csv").write_text("a,b\n")
    with fr.run():
        fr.tool(lambda path: (Path("later.md").read_text(), read_from_c(path)), name="read_table")(str(table))
    assert recording.read_paths == {"later.md", str(table)}


def test_our_own_git_does_not_hide_a_scripts(recording, work, monkeypatch):
    monkeypatch.setattr("flight_recorder_client.watching.tree.PAUSE_SECONDS", 1)
    (work.parent / "history.sh").write_text("git show HEAD:later.md\n")
    git(work, "commit", "--allow-empty", "-qm", f"A commit that is not yet listed, in {work}")
    run_shell("cat later.md; sh ../history.sh")
    assert (GIT_HISTORY, Gap.SCOPE_REPOSITORY, "") in gaps(recording)


def test_git_opens_files_only_to_hash_them_unless_it_is_given_one(recording, work):
    git(work, "branch", "before")
    (work / "later.md").write_text("edited\n")
    git(work, "commit", "-qam", "Edit")
    os.utime("later.md", (0, 0))
    run_shell("git status -s; git switch -q before")
    assert (recording.read_paths, recording.written_paths) == (set(), {"later.md"})
    run_shell(f"{COMMIT} --allow-empty -F docs/plan.md")
    assert "docs/plan.md" in recording.read_paths


def test_only_bytecode_is_passed_over_in_its_folder(recording):
    run_shell("mkdir __pycache__; echo notes > __pycache__/notes")
    run_shell("wc __pycache__/*")
    assert recording.read_paths == recording.written_paths == {"__pycache__/notes"}


def test_another_users_file_of_the_same_name_is_not_taken_for_the_one_that_was_named(recording, work):
    both = threading.Barrier(2)

    @fr.tool
    def count(name, user):
        with subprocess.Popen(["sh", "-c", f"read go; wc {name}"], cwd=user, stdin=subprocess.PIPE) as child:
            both.wait()
            child.communicate(b"\n")
        both.wait()

    def as_user(user):
        with fr.run(id=user, on_behalf_of=user):
            count("notes.md", user)

    for user in ("ann", "bob"):
        (work / user).mkdir()
        (work / user / "notes.md").write_text(user)
    with ThreadPoolExecutor() as pool:
        list(pool.map(as_user, ("ann", "bob")))
    assert (read_by(recording, "ann"), read_by(recording, "bob")) == ({"ann/notes.md"}, {"bob/notes.md"})


def test_a_tool_that_reads_for_itself_may_also_use_a_long_lived_shell(knows_authors, recording):
    with subprocess.Popen(["sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child, fr.run():

        def read_and_ask():
            os.write(child.stdin.fileno(), b"wc docs/*\n")
            return os.read(child.stdout.fileno(), 100), Path("later.md").read_text()

        get_answer(read_and_ask)
    assert (recording.read_paths, gaps(recording)) == ({"later.md", "docs/plan.md"}, {OUTSIDE})


def test_c_code_is_seen_and_an_editor_is_not(knows_authors, recording):
    with fr.run(id="named"):
        fr.tool(lambda path: read_from_c(path), name="get_table")("later.md")
    with fr.run(id="unnamed"):
        get_answer(lambda: read_from_c("later.md"))
    with fr.run(id="edited"):
        get_answer(lambda: (Path("docs/plan.md").read_text(), as_someone_else("cat docs/* >> later.md")))
    assert (read_by(recording, "named"), gaps(recording, "named")) == ({"later.md"}, set())
    assert (read_by(recording, "edited"), recording.written_paths) == ({"docs/plan.md"}, set())
    doubt = set() if knows_authors else {(window.UNKNOWN_OPENER, Gap.SCOPE_REPOSITORY, "")}
    assert gaps(recording, "unnamed") == gaps(recording, "edited") == doubt
    assert ("later.md" in read_by(recording, "unnamed")) == knows_authors


def test_python_and_our_own_hashing_are_no_reads_of_a_process(knows_authors, recording, work):
    (work / "link").symlink_to("docs")
    started, finished = work.parent / "started", work.parent / "finished"
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(run_shell, "touch ../started; until [ -e ../finished ]; do sleep 0.02; done")
        wait_for(started.exists)
        with fr.run(id="python"):
            get_answer(lambda: Path("link/plan.md").read_text())
        folder = os.open("docs", os.O_RDONLY)
        os.close(os.open("plan.md", os.O_RDONLY, dir_fd=folder))
        os.close(folder)
        (work / "new/inner").mkdir(parents=True)
        (work / "new/inner/draft").write_text("by Python, outside any call")
        os.replace("new/inner/draft", "later.md")
        finished.touch()
        waiting.result()
    assert {(read.run, read.path) for read in recording.reads} == {("python", "docs/plan.md")}
    assert not {path for path in recording.written_paths if not path.startswith("/")}


@pytest.mark.parametrize("users", [1, 50])
def test_fifty_runs_and_an_editor_in_one_tree(knows_authors, recording, work, users):
    numbers = range(50)
    for number in numbers:
        for kind in ("python", "shell"):
            (work / f"docs/{kind}-{number}.md").write_text(f"{kind} {number}\n")
    all_began, all_worked = threading.Barrier(50), threading.Barrier(50)

    @fr.tool
    def work_on(number, names):
        all_began.wait()
        Path(f"docs/python-{number}.md").read_text()
        if number % 2:
            subprocess.run(["sh", "-c", f"sort docs/shell-{number}.m? > out-{number}"], check=True)
        elif number == 0:
            as_someone_else("cp later.md .later.md.swp; echo edit >> later.md; rm .later.md.swp")
        all_worked.wait()

    def one_run(number):
        with fr.run(id=f"run-{number}", on_behalf_of=f"user-{number % users}"):
            work_on(number, f"docs/shell-{number}.md out-{number}" if number % 2 else "")

    with ThreadPoolExecutor(50) as pool:
        list(pool.map(one_run, numbers))
    for number in numbers:
        run, python = f"run-{number}", {f"docs/python-{number}.md"}
        read, written = read_by(recording, run), {each.path for each in recording.writes if each.run == run}
        assert {path for path in read if "python" in path} == python
        if number % 2 == 0:
            assert (read, written) == (python, set())
            assert not (knows_authors and gaps(recording, run))
        elif users == 1:
            assert (f"docs/shell-{number}.md" in read, f"out-{number}" in written) == (True, True)
        else:
            others = {path for path in read | written if "later" not in path} - python
            assert others == {f"docs/shell-{number}.md", f"out-{number}"}
    assert any(gap[0] == window.SHARED for gap in gaps(recording)) == (users > 1)


def test_a_long_lived_shell_is_covered_call_by_call(knows_authors, recording):
    with subprocess.Popen(["sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        @fr.tool
        def bash(command):
            print(f"{command}; echo done", file=process.stdin, flush=True)
            return "".join(iter(process.stdout.readline, "done\n"))

        for run, command in (("first", "cat docs/*"), ("second", "wc lat* > count; git show -s")):
            with fr.run(id=run):
                bash(command)
            with fr.run(id=f"after {run}"):
                get_answer(lambda: "no process is needed")
    assert (read_by(recording, "first"), read_by(recording, "second")) == ({"docs/plan.md"}, {"later.md"})
    assert (shown(recording), recording.written_paths) == ({"docs/plan.md"}, {"count"})
    assert gaps(recording, "first") == {OUTSIDE}
    assert (GIT_HISTORY, Gap.SCOPE_REPOSITORY, "") in gaps(recording, "second")
    assert not gaps(recording, "after first")


def test_an_overflow_is_a_gap_and_loses_no_write(recording, work):
    run_shell("true")
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if limit > 100_000:
        pytest.skip("the kernel's queue is too long to fill quickly")
    flood = f"i=0; while [ $i -lt {limit} ]; do : < later.md; : < docs/plan.md; i=$((i+2)); done"
    with trees._trees[str(work)].lock:  # as if its thread got no turn
        run_shell(f"{flood}; {flood}; mkdir new; echo a > new/file; rm later.md")
    assert (window.LOST_EVENTS, Gap.SCOPE_REPOSITORY, "") in gaps(recording)
    assert recording.written_paths == {"new/file", "later.md"}
    run_shell("wc new/*")
    assert "new/file" in recording.read_paths


def test_listing_a_large_tree_overflows_nothing(recording, work):
    for number in range(4500):
        os.mkdir(f"docs/{number}")
    run_shell("wc *.md")
    assert (recording.read_paths, gaps(recording)) == ({"later.md"}, {OUTSIDE})


def test_a_busy_child_is_not_at_work_for_a_tool_that_reads_for_itself(recording):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child, fr.run():

        def read_beside_it():
            os.write(child.stdin.fileno(), b"a")
            os.read(child.stdout.fileno(), 1)
            return Path("later.md").read_text()

        get_answer(read_beside_it)
    assert (recording.read_paths, gaps(recording)) == ({"later.md"}, set())


def test_a_server_on_stdio_is_covered_call_by_call(recording):
    async def main():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        server = await asyncio.create_subprocess_shell("while read name; do wc $name; done", **pipes)

        async def ask(name):
            server.stdin.write(f"{name}\n".encode())
            return await server.stdout.readline()

        for run, name in (("first", "docs/*"), ("second", "lat*")):
            with fr.run(id=run):
                await ToolCall("count_words", external=True).call_async(partial(ask, name))
        server.stdin.close()
        await server.wait()

    asyncio.run(main())
    assert read_by(recording, "first") == {"docs/plan.md", "tool://count_words"}
    assert read_by(recording, "second") == {"later.md", "tool://count_words"}
    assert not gaps(recording)


def test_folders_beyond_the_limit_are_a_gap_and_are_scanned(recording, work, monkeypatch):
    monkeypatch.setattr(trees, "watch_budget", lambda: 0)
    run_shell("wc *.md; echo more | tee -a docs/* > /dev/null")
    assert (recording.read_paths, recording.written_paths) == ({"later.md"}, {"docs/plan.md"})
    assert gaps(recording) >= {OUTSIDE, (window.TOO_MANY_FOLDERS, Gap.SCOPE_REPOSITORY, "docs")}


@pytest.mark.parametrize("why", ["switched off", "another kernel"])
def test_without_file_events_writes_are_found_by_scanning(work, monkeypatch, why):
    def missing():
        raise OSError

    if why == "switched off":
        monkeypatch.setenv("FLIGHT_RECORDER_WATCH", "off")
    else:
        monkeypatch.setattr(folders, "FileEvents", missing)
    with capture() as recording:
        run_shell("cat later.md; wc docs/*; mv docs memos; sh -c 'echo a > $0' new")
    assert recording.read_paths == {"later.md"}
    assert recording.written_paths == {"new", "docs/plan.md", "memos/plan.md"}
    assert writes(recording)["memos/plan.md"].renamed_from == "docs/plan.md"
    assert gaps(recording) == {("sh", Gap.SCOPE_ANYTHING, "")}


def test_a_program_can_be_watched_with_no_patching(recording, work):
    fr.uninstrument()
    run, call = Run("run_program", Provenance(), Taint(), owned=True), RecordedCall("program")
    call.begin_in(run)
    call.observation.process_starting("sh", str(work), ["sh"])
    for name in ("first", "second"):
        subprocess.run(["sh"], input=f"wc docs/* > {name}".encode(), check=True)
        assert [write.path for write in call.observation.collect()] == [name]
    assert not call.observation.report.has_overlap
    call.end()
    run.close()
    assert recording.read_paths == {"docs/plan.md"}


def test_a_tree_is_not_closed_while_its_events_are_being_read(tmp_path, monkeypatch):
    tree, seen = trees.WatchedTree(str(tmp_path), None, 10), []
    closing, read = threading.Thread(target=tree.close), tree.folders.events.read

    def read_while_closing():
        closing.start()
        closing.join(0.1)
        seen.extend(read())
        return seen

    monkeypatch.setattr(tree.folders.events, "read", read_while_closing)
    with tree.lock:
        (tmp_path / "new.md").touch()
        tree.catch_up()
    closing.join()
    assert {name for *_, name in seen} == {"new.md"} and tree.is_closed
