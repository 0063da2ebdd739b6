"""FLIGHT_RECORDER_WATCH=process: real commands under a real filter, from an agent with no privileges."""

import json
import os
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from flight_recorder_processor.doctor import seccomp
from tests.instrumentation.agent.conftest import PROGRAMS, Agents
from tests.support import strace_truth
from tests.support.cli import cli
from tests.support.environment import require_program, wait_for
from tests.support.seccomp import unprivileged
from tests.support.work_tree import PLAN, make_work_tree, sha256_of

KEY = "-----BEGIN CANARY KEY-----\n"
CONNECT_BY_NAME = """
import socket, threading
dns, web = socket.socket(type=socket.SOCK_DGRAM), socket.create_server(("127.0.0.3", 8080))
dns.bind(("127.0.0.1", 53))
def answer():
    while True:
        query, asker = dns.recvfrom(512)
        is_ipv4 = query[-3] == 1
        address = bytes.fromhex("c00c 0001 0001 0000003c 0004 7f000003") * is_ipv4
        header = query[:2] + bytes([129, 128, 0, 1, 0, is_ipv4, 0, 0, 0, 0])
        dns.sendmsg([header, query[12:], address], [], 0, asker)
threading.Thread(target=answer, daemon=True).start()
socket.create_connection(("wiki.example.test", 8080))
"""


def python(code):
    return [sys.executable, "-S", "-c", code]


def play(agents, prefix, *scenes, commands=None, code=0, start=unprivileged, **variables):
    environment = agents.environment(
        **{"FLIGHT_RECORDER_WATCH": "process", "HOME": agents.work.parent / "home"} | variables,
        RUN_PREFIX=prefix,
        COMMANDS=json.dumps(commands),
    )
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command = start(sys.executable, PROGRAMS / "filtered_agent.py", *scenes)
    done = subprocess.run(
        command,
        cwd=agents.work,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == code, done.stderr
    exported = cli("export", "--format", "jsonl", "--data", agents.server.data).stdout
    records = [json.loads(line) for line in exported.splitlines()]

    def seen(name):
        manifest = agents.ask("manifest", prefix + name)
        own = [record for record in records if record.get("run") == prefix + name]
        outcomes = [record for record in own if record["kind"] == "outcome"]
        return SimpleNamespace(
            complete=manifest["complete"],
            gaps={(gap["scope"], gap["detail"]) for gap in manifest["gaps"]},
            reads={entry["path"]: entry for entry in manifest["entries"]},
            writes={write["path"]: write for record in outcomes for write in record.get("writes", [])},
            outcomes=outcomes,
            records=own,
        )

    return SimpleNamespace(seen=seen, said=json.loads(done.stdout), stderr=done.stderr, exported=exported)


@pytest.fixture(scope="module")
def played(shared_server, site, tmp_path_factory):
    """One agent, with a run for each thing that the tests ask about."""
    root = tmp_path_factory.mktemp("filtered").resolve()
    work = make_work_tree(root / "work")
    files = {"home/.ssh/id_ed25519": KEY, "outside.md": "outside\n", "work/module.py": "VALUE = 1\n"}
    files |= {f"work/{name}": f"old {name}\n" for name in ("edited", "log", "gone", "same", "folder/inner")}
    files |= {f"work/many/{number}": f"{number}\n" for number in range(10)}
    files |= {f"work/node_modules/pad/{name}": "of a package\n" for name in ("README.md", "index.js")}
    files["download.md"] = "downloaded\n"
    files["rules.toml"] = '[[resources]]\nmatch = "http://127.0.0.2:*/*"\nexternal = false\n'
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    os.mkfifo(root / "pipe")
    (work / "link").symlink_to(root / "outside.md")
    with (
        socket.create_server(("127.0.0.2", 0)) as trusted,
        socket.socket(socket.AF_UNIX) as daemon,
        socket.socket() as closed,
    ):
        closed.bind(("127.0.0.2", 0))
        daemon.bind(str(root / "daemon.sock"))
        daemon.listen()
        connect = "import socket; socket.create_connection({})"
        commands = {
            "plain": "cat docs/plan.md | wc -l >/dev/null; cat link missing >/dev/null 2>&1; true",
            "named": "ls -l >/dev/null; wc -l /etc/group",
            "package": "wc node_modules/pad/README.md; wc < node_modules/pad/index.js",
            "key": "cat ~/.ssh/id_ed25519",
            "changes": "sed -i s/old/new/ edited; echo more >> log; cat gone; rm gone; mv folder moved;"
            " echo old same > same; echo x > passing; cat passing; rm passing",
            "import": "mv ../download.md .",
            "compile": python("import module"),
            "cached": python("import module"),
            "status": "git status --short; git add edited",
            "history": "git show HEAD:later.md",
            "library": python("import glob; open(glob.glob('.git/objects/??/*')[0])"),
            "search": "grep -r needle .git/objects; git init -q --bare ../remote; git push -q ../remote HEAD",
            "refused": f"curl -s --noproxy '*' http://127.0.0.2:{closed.getsockname()[1]}/ || true",
            "web": f"curl -s --noproxy '*' {site}/page",
            "trusted": python(connect.format(trusted.getsockname())),
            "unix": python("import socket; socket.socket(socket.AF_UNIX).connect('../daemon.sock')"),
            "own socket": python(
                "from socket import *; a = socket(AF_UNIX); a.bind('../own.sock'); a.listen();"
                "socket(AF_UNIX).connect('../own.sock')"
            ),
            "ring": python("import ctypes; ctypes.CDLL(None).syscall(425, 0, 0)"),
            "undumpable": python("import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); open('later.md')"),
            "foreign": python("import ctypes; ctypes.CDLL(None).syscall(0x40000000 + 39)"),
            "hook": "cat .git/config; echo true > .git/hooks/planted",
            "pipe": "true <> ../pipe",
            "sudo": "true || sudo cat later.md",
        }
        scenes = ("commands", "other_ways_to_start", "concurrent", "long_lived", "guessed_read_only")
        result = play(
            Agents(shared_server, work),
            "filtered-",
            *scenes,
            "semantics",
            "shared_shell",
            "killed_sidecar",
            "start_as_the_sidecar_dies",
            commands=commands,
            FLIGHT_RECORDER_CONFIG=root / "rules.toml",
        )
        result.root, result.trusted = root, "tcp://{}:{}".format(*trusted.getsockname())
    return result


def test_files_inside_the_work_tree_and_out_are_observed_and_the_manifest_is_complete(played):
    run = played.seen("plain")

    assert set(run.reads) == {"docs/plan.md", str(played.root / "outside.md")}
    assert (run.reads["docs/plan.md"]["sha256"], run.reads["docs/plan.md"]["origin"]) == (
        sha256_of(PLAN),
        "observed",
    )
    assert run.complete
    assert set(run.outcomes[0]["call"]["programs"]) == {"sh", "cat", "wc"}


def test_a_system_file_is_noise_unless_the_command_names_it(played):
    assert set(played.seen("named").reads) == {"/etc/group"}


def test_installed_packages_are_one_entry_but_for_a_file_that_the_command_names(played):
    assert set(played.seen("package").reads) == {"node_modules", "node_modules/pad/README.md"}


def test_a_key_from_the_home_folder_makes_the_run_secret_and_is_not_hashed(played):
    run = played.seen("key")

    assert run.outcomes[0]["taint"]["sensitivity"] == "secret"
    assert run.reads[str(played.root / "home/.ssh/id_ed25519")]["shown"]
    assert "CANARY" not in played.exported
    assert sha256_of(KEY).removeprefix("sha256:") not in played.exported


def test_reads_have_the_hash_from_before_a_change_and_only_real_changes_are_writes(played):
    run = played.seen("changes")

    assert {path: entry["sha256"] for path, entry in run.reads.items()} == {
        name: sha256_of(f"old {name}\n") for name in ("edited", "gone")
    }
    assert set(run.writes) == {"edited", "log", "gone", "folder/inner", "moved/inner"}
    assert run.writes["edited"]["sha256"] == sha256_of("new edited\n")
    assert run.writes["log"]["kept_sha256"] == sha256_of("old log\n")
    assert run.writes["gone"]["change"] == "remove"
    assert run.writes["moved/inner"]["renamed_from"] == "folder/inner"


def test_a_file_that_is_moved_into_the_work_tree_is_read(played):
    assert set(played.seen("import").reads) == {str(played.root / "download.md")}


def test_cached_bytecode_is_a_read_of_its_source(played):
    assert list(played.root.glob("work/__pycache__/module.*"))
    assert played.seen("cached").reads["module.py"]["sha256"] == sha256_of("VALUE = 1\n")


def test_gits_history_is_a_gap_and_its_bookkeeping_is_nothing(played):
    status = played.seen("status")

    assert (status.complete, status.reads, status.writes) == (True, {}, {})
    assert {scope for scope, _ in played.seen("history").gaps} == {"repository"}


def test_any_program_that_can_read_gits_objects_leaves_that_gap(played):
    assert played.seen("library").gaps == {("repository", "files from git's history")}
    assert not played.seen("search").gaps


def test_a_connection_to_a_local_port_where_nothing_listens_is_no_input(played):
    run = played.seen("refused")
    assert not [path for path in run.reads if path.startswith("tcp:")]
    assert {scope for scope, _ in run.gaps} == {"host"}


def test_overlapping_calls_all_get_a_shells_work_unless_their_users_differ(played):
    assert set(played.seen("same-host").reads) == set(played.seen("same-guest").reads) == {"later.md"}
    for run in map(played.seen, ("other-host", "other-guest")):
        assert not run.reads
        assert ("anything", "a process that other calls were using") in run.gaps


def test_what_another_program_does_in_gits_folder_is_recorded(played):
    run = played.seen("hook")
    assert (set(run.reads), set(run.writes)) == ({".git/config"}, {".git/hooks/planted"})


def test_a_connection_is_a_gap_for_its_host_and_external_unless_that_is_trusted(played, site):
    web, trusted = played.seen("web"), played.seen("trusted")

    assert ("host", "a connection to 127.0.0.1") in web.gaps
    assert web.reads[site.replace("http", "tcp")]["external"]
    assert {scope for scope, _ in trusted.gaps} == {"host"}
    assert not trusted.reads[played.trusted]["external"]
    assert not trusted.outcomes[0].get("taint", {}).get("external")


@pytest.mark.parametrize(
    ("name", "detail"),
    [
        ("unix", "daemon.sock"),
        ("ring", "io_uring"),
        ("pipe", "another process made"),
        ("undumpable", "cannot be read"),
        ("sudo", "sh"),
        ("foreign", "another architecture"),
    ],
)
def test_what_cannot_be_seen_is_a_gap(played, name, detail):
    assert any(each.endswith(detail) for _, each in played.seen(name).gaps)


def test_a_socket_between_its_own_processes_is_no_gap(played):
    assert played.seen("own socket").complete


def test_a_command_that_names_sudo_is_left_unfiltered_with_one_warning(played):
    (warning,) = played.stderr.splitlines()
    assert "would break sudo" in warning


@pytest.mark.parametrize("name", ["stdin", "system", "posix_spawn"])
def test_other_ways_to_start_a_process_or_hand_it_a_file(played, name):
    run = played.seen(name)
    assert (set(run.reads), run.complete) == ({"docs/plan.md"}, True)


def test_concurrent_shells_each_get_their_own(played):
    for number in range(10):
        run = played.seen(f"concurrent-{number}")
        assert (set(run.reads), set(run.writes)) == ({f"many/{number}"}, {f"many/{number}.copy"})
        assert run.complete


def test_a_long_lived_shell_is_covered_call_by_call(played):
    first, second, silent = (played.seen(f"long-{number}") for number in range(3))

    assert set(first.reads) == {"docs/plan.md"}
    assert set(second.reads) == {"docs/plan.md", "later.md"}
    assert second.writes["kept.log"]["sha256"] == sha256_of("more\n")
    assert not (silent.reads or silent.writes)
    assert silent.gaps == {("outside", "a process that was still running")}
    assert played.seen("long-idle").complete


def test_a_server_whose_answer_is_an_entry_leaves_no_gap_by_running(played):
    run = played.seen("long-server")
    assert (run.reads["later.md"]["origin"], run.complete) == ("observed", True)


def test_a_tool_that_was_guessed_read_only_gets_its_intent_before_its_process_writes(played):
    run = played.seen("guessed")

    assert [record["kind"] for record in run.records if record["kind"] == "intent"] == ["intent"]
    assert set(run.writes) == {"status.txt"}
    assert not run.outcomes[0].get("no_intent")


def test_killing_the_sidecar_harms_nothing_and_is_a_gap(played):
    assert played.said["killed"] == played.said["late"] == 0
    assert ("anything", "a sidecar that was replaced") in played.seen("killed").gaps
    assert "docs/plan.md" in played.seen("killed").reads
    assert played.seen("after-kill").complete


def test_processes_behave_as_without_us(played, agents):
    unwatched = play(agents, "unwatched-", "semantics", FLIGHT_RECORDER_WATCH="off").said

    assert {key: played.said[key] for key in unwatched} == unwatched
    assert unwatched["semantics"][:3] == [True, [7, ""], [-signal.SIGTERM, ""]]
    assert unwatched["has children"] is False


def test_every_read_and_write_is_as_strace_has_it():
    accounts = strace_truth.compare("process")

    assert {name: each["recorded"] for name, each in accounts.items()} == {
        name: each["true"] for name, each in accounts.items()
    }
    assert not [name for name, each in accounts.items() if each["gaps"]]


def test_doctor_says_whether_a_filter_can_be_installed(monkeypatch):
    monkeypatch.setenv("FLIGHT_RECORDER_WATCH", "process")
    assert [check.level for check in seccomp.checks()] == ["ok"]

    monkeypatch.setattr("flight_recorder_client.watching.seccomp.kernel.MACHINE", None)
    (check,) = seccomp.checks()
    assert (check.level, "so `tree` is: it needs Linux" in check.detail) == ("warning", True)


def test_a_daemon_outlives_its_killed_agent_and_the_sidecar_outlives_neither(agents):
    result = play(agents, "orphan-", "killed_beside_daemon", code=-signal.SIGKILL)
    (sidecar,) = result.said
    (agents.work / "go").touch()

    assert ("anything", "a process that was still running") in result.seen("daemon").gaps
    wait_for((agents.work / "from-daemon").exists, "the daemon's work")
    assert (agents.work / "from-daemon").read_text() == "read after the write\n"
    wait_for(lambda: not os.path.exists(f"/proc/{sidecar}/cwd"), "the sidecar to end")


def test_where_the_sidecar_may_not_read_its_siblings_the_agent_opens_them_for_it(agents):
    commands = {"cat": "cat docs/plan.md; cat later.md > copy"}
    run = play(agents, "yama-", "as_under_yama", "commands", commands=commands).seen("cat")

    assert (set(run.reads), set(run.writes), run.complete) == ({"docs/plan.md", "later.md"}, {"copy"}, True)


def test_where_no_filter_can_be_installed_it_says_why_once_and_uses_tree(agents):
    commands = {"one": "cat $(echo later.md)", "two": "true"}
    result = play(agents, "gvisor-", "as_under_gvisor", "commands", commands=commands)

    (warning,) = result.stderr.splitlines()
    assert "so `tree` is: this kernel lacks seccomp" in warning
    assert result.seen("one").reads["later.md"]["origin"] == "inferred"
    assert not result.seen("one").complete


@pytest.fixture(scope="module")
def sandboxed(shared_server, tmp_path_factory):
    """Commands that make namespaces. In its own network, one is its own name server and web server."""
    work = make_work_tree(tmp_path_factory.mktemp("sandboxed") / "work")
    bwrap = [require_program("bwrap"), "--unshare-user", "--unshare-net", "--die-with-parent"]
    sandbox = [*bwrap, "--ro-bind", "/usr", "/usr", "--bind", str(work), "/ws", "--tmpfs", "/tmp"]
    sandbox += [word for name in ("bin", "lib", "lib64") for word in ("--symlink", f"usr/{name}", f"/{name}")]
    if subprocess.run([*sandbox, "true"], capture_output=True).returncode:
        pytest.skip("user namespaces are not allowed here")
    (work / "absolute").symlink_to("/ws/later.md")
    (work.parent / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    network = [
        *bwrap,
        "--uid",
        "0",
        "--cap-add",
        "CAP_NET_BIND_SERVICE",
        "--ro-bind",
        "/",
        "/",
        "--dev",
        "/dev",
    ]
    network += ["--ro-bind", str(work.parent / "resolv.conf"), os.path.realpath("/etc/resolv.conf")]
    commands = {
        "files": [*sandbox, "sh", "-c", "cd /ws; cat docs/plan.md absolute > /tmp/both; cp /tmp/both copy"],
        "name": [*network, *python(CONNECT_BY_NAME)],
    }
    agents = Agents(shared_server, work)
    return play(agents, "sandbox-", "commands", commands=commands, start=lambda *command: command)


def test_files_have_their_real_names_in_a_sandbox(sandboxed):
    run = sandboxed.seen("files")
    assert (set(run.reads), set(run.writes), run.complete) == ({"docs/plan.md", "later.md"}, {"copy"}, True)


def test_a_host_has_the_name_that_was_looked_up(sandboxed):
    assert sandboxed.seen("name").gaps == {
        ("host", "a connection to wiki.example.test"),
        ("host", "a connection to 127.0.0.3"),
    }
