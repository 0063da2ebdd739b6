"""An agent whose commands are watched with seccomp. Each argument names a scene to play."""

import asyncio
import contextvars
import ctypes
import json
import os
import signal
import struct
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import flight_recorder as fr
from flight_recorder.frameworks._adapter_api import ToolCall

PREFIX = os.environ["RUN_PREFIX"]
said = {}


@fr.tool
def shell(command, **options):
    options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(command, shell=isinstance(command, str), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@fr.tool
def execute(function):
    return function()


def run(name, **options):
    return fr.run(id=PREFIX + name, **options)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def sidecars():
    """Ours are those that have our memory of waiting calls."""

    def slots(pid):
        links = Path(f"/proc/{pid}/fd").iterdir()
        return {link.stat().st_ino for link in links if link.exists() and "waiting" in str(link.readlink())}

    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if b"seccomp.sidecar" in (process / "cmdline").read_bytes() and slots(process.name) & slots(
                "self"
            ):
                found.append(int(process.name))
        except OSError:
            continue
    return found


def commands():
    for name, command in json.loads(os.environ["COMMANDS"]).items():
        with run(name):
            shell(command)


def other_ways_to_start():
    with run("stdin"), open("docs/plan.md") as given:
        shell(["cat"], stdin=given)
    with run("system"):
        execute(lambda: os.system("cat docs/plan.md >/dev/null"))
    with run("posix_spawn"):
        arguments = ["sh", "-c", "cat docs/plan.md >/dev/null"]
        execute(lambda: os.waitpid(os.posix_spawnp("sh", arguments, os.environ), 0))


def concurrent():
    @fr.tool
    async def bash(command):
        await (await asyncio.create_subprocess_shell(command)).wait()

    async def one(number):
        with run(f"concurrent-{number}"):
            await bash(f"cat many/{number} > many/{number}.copy")

    async def everyone():
        await asyncio.gather(*map(one, range(10)))

    asyncio.run(everyone())


def long_lived():
    child = subprocess.Popen(["sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    @fr.tool
    def send(text):
        print(f"{text}; echo done", file=child.stdin, flush=True)
        return list(iter(child.stdout.readline, "done\n"))

    steps = ["cat docs/plan.md; exec 3>>kept.log", "cat later.md docs/plan.md; echo more >&3", "echo $HOME"]
    for number, step in enumerate(steps):
        with run(f"long-{number}"):
            send(step)
    with run("long-server"), ToolCall("read_page", external=True, source="mcp://wiki"):
        send.__wrapped__("cat later.md")
    with run("long-idle"):
        execute(lambda: None)
    child.communicate()


def shared_shell():
    """A second run uses the first one's shell, and ends while the first one's call goes on."""
    for name, guest in (("same", "ann"), ("other", "bob")):
        with run(f"{name}-host", on_behalf_of="ann"):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            child = execute(partial(subprocess.Popen, ["sh"], **pipes))

            def visit(child=child, name=name, guest=guest):
                with run(f"{name}-guest", on_behalf_of=guest):
                    execute(lambda: (print("wc later.md", file=child.stdin, flush=True), next(child.stdout)))

            execute(lambda visit=visit: contextvars.Context().run(visit))
        child.communicate()


def guessed_read_only():
    @fr.tool
    def get_status():
        return subprocess.run("cat later.md > status.txt", shell=True, capture_output=True).returncode

    with run("guessed"):
        try:
            said["guessed"] = get_status()
        except fr.IntentNotRecorded:
            said["guessed"] = "refused"


def semantics():
    def outcome(*arguments, **options):
        try:
            done = subprocess.run(*arguments, capture_output=True, text=True, **options)
        except OSError as error:
            return [type(error).__name__, error.filename]
        return [done.returncode, done.stdout]

    def die_with_parent():
        ctypes.CDLL(None).prctl(1, signal.SIGKILL)

    def everything():
        child = subprocess.Popen(["sh", "-c", "echo $$ $PPID"], stdout=subprocess.PIPE, text=True)
        sleeper = subprocess.Popen(["cat"], stdin=subprocess.PIPE, preexec_fn=die_with_parent)
        outcomes = [
            child.communicate()[0] == f"{child.pid} {os.getpid()}\n",
            outcome("exit 7", shell=True),
            outcome("kill -TERM $$", shell=True),
            outcome(["ls", "/proc/self/fd"], close_fds=False),
            outcome(["grep", "^Sig[BI]", "/proc/self/status"]),
            outcome(["no-such-program"]),
            outcome(["true"], cwd="no-such-folder"),
            outcome(["./later.md"]),
            os.system("exit 3"),
        ]
        sleeper.communicate()
        return [*outcomes, sleeper.returncode]

    with run("semantics"):
        said["semantics"] = execute(everything)
    status = Path("/proc/thread-self/status").read_text().splitlines()
    said["own status"] = [line for line in status if line.startswith(("NoNewPrivs", "Seccomp"))]
    try:
        os.wait()
    except ChildProcessError:
        said["has children"] = False


def killed_sidecar():
    def kill_while_it_works():
        script = "until [ -e stop ]; do read -r line < later.md || exit 9; done; cat docs/plan.md >/dev/null"
        child = subprocess.Popen(script, shell=True)
        try:
            for _ in range(3):
                subprocess.run(["true"], check=True)  # it ends only once a sidecar is answering
                (pid,) = wait_for(sidecars)
                os.kill(pid, signal.SIGKILL)
                wait_for(lambda pid=pid: not os.path.exists(f"/proc/{pid}/cwd"))
        finally:
            Path("stop").touch()
        return child.wait()

    with run("killed"):
        said["killed"] = execute(kill_while_it_works)
    with run("after-kill"):
        shell("cat later.md")


def start_as_the_sidecar_dies():
    """`posix_spawn` holds the interpreter's lock until its exec is answered."""
    from flight_recorder_client.watching.seccomp.link import SidecarLink

    replace = SidecarLink._replace
    SidecarLink._replace = lambda link: (time.sleep(0.3), replace(link))
    with run("late"):
        shell("true")
        (pid,) = sidecars()
        os.kill(pid, signal.SIGKILL)
        said["late"] = execute(lambda: os.waitpid(os.posix_spawnp("true", ["true"], os.environ), 0)[1])
    SidecarLink._replace = replace


def killed_beside_daemon():
    with run("daemon"):
        shell("(until [ -e go ]; do sleep 0.02; done; cp later.md tmp; mv tmp from-daemon) >/dev/null 2>&1 &")
    print(json.dumps(sidecars()), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


def refuse(number, error):
    """Fails one system call, in this process and all that it starts."""
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | error), (0x06, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc, zeros = ctypes.CDLL(None), [ctypes.c_ulong(0)] * 3
    assert libc.prctl(38, ctypes.c_ulong(1), *zeros) == 0
    assert libc.prctl(22, ctypes.c_ulong(2), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0


def as_under_yama():
    """The sidecar may not read its siblings with `process_vm_readv`."""
    refuse({"x86_64": 310, "aarch64": 270}[os.uname().machine], 1)


def as_under_gvisor():
    refuse({"x86_64": 317, "aarch64": 277}[os.uname().machine], 22)


for scene in sys.argv[1:]:
    globals()[scene]()
print(json.dumps(said))
