"""Runs commands once under strace and once as an agent's tool, as an unprivileged user.

`compare(mode)` gives both accounts of each command. Run as a program, this is that agent.
"""

import ctypes
import json
import os
import pwd
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

FILES = {
    ".gitignore": "out/\n*.local\n",
    "settings.local": "an ignored file\n",
    "list.txt": "notes/2.md\n",
    "empty.txt": "",
    "a name with spaces.txt": "spaces\n",
    "tool.sh": ". ./lib/shared.sh\ncat notes/3.md > out.txt\n",
    "lib/shared.sh": "NAME=shared\n",
    "lib/count.awk": "END { print NR }\n",
    **{f"notes/{number}.md": f"# Note {number}\n" for number in range(1, 7)},
}
COMMANDS = {
    "a search": "grep -r Note notes",
    "a wildcard": "wc -c *.txt *.local",
    "a name from a file": "xargs cat < list.txt",
    "a script": "sh tool.sh",
    "a program in a file": "awk -f lib/count.awk list.txt",
    "an edit in place": "find notes -name '[12].md' -exec sed -i s/Note/Memo/ {} +",
    "an append": "echo more >> notes/4.md",
    "a read before an overwrite": "sort notes/[5].md > /dev/null; echo new > notes/5.md",
    "new ignored folders": "mkdir -p out/a/b && cp notes/6.md out/a/b/",
    "a temporary file": "cat notes/1.md > scratch; wc scratch > /dev/null; rm scratch",
    "a renamed folder": "mv notes memos",
    "a removed folder": "rm -r lib",
    "an archive": "tar cf all.tar notes lib",
    "a read that fails": "wc missing.md; ls notes; true",
}


def compare(mode):
    """By command: `true` and `recorded`, each with `reads` and `writes`, and the recorded `gaps`."""
    from tests.support.environment import clean_environment, require_program

    strace = require_program("strace")
    with tempfile.TemporaryDirectory() as home:
        os.chmod(home, 0o777)
        environment = clean_environment(FLIGHT_RECORDER_WATCH=mode, HOME=home, TMPDIR=home)
        done = subprocess.run(
            [sys.executable, "-P", __file__, strace],
            cwd=home,
            env=environment,
            capture_output=True,
            text=True,
        )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return json.loads(done.stdout)


def _drop_privileges():
    """Late, since another user may be unable to read the checkout."""
    if os.getuid() == 0:
        nobody = pwd.getpwnam("nobody")
        os.setgroups([])
        os.setgid(nobody.pw_gid)
        os.setuid(nobody.pw_uid)
        ctypes.CDLL(None).prctl(4, 1)  # PR_SET_DUMPABLE, as it is for a process that began unprivileged


def _shell(*command, folder):
    subprocess.run(command, cwd=folder, check=True, capture_output=True, stdin=subprocess.DEVNULL)


def _contents(tree):
    files = (path for path in tree.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(tree)): path.read_bytes() for path in files}


def _under_strace(strace, command, tree):
    before, logs = _contents(tree), Path(tempfile.mkdtemp())
    _shell(strace, "-ffyz", "-e", "trace=/^open", "-o", logs / "log", "sh", "-c", command, folder=tree)
    log, after = "".join(path.read_text() for path in logs.iterdir()), _contents(tree)
    opened = set(re.findall(rf"(?m)O_RD(?!.*O_PATH).* = \d+<{re.escape(str(tree))}/(.+)>$", log))
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    return {"reads": sorted(opened & before.keys()), "writes": sorted(changed)}


def _main(strace):
    import platformdirs  # noqa: F401  Python's own modules may be unreadable later

    import flight_recorder as fr
    from flight_recorder.testing import capture

    @fr.tool
    def shell(command):
        _shell("sh", "-c", command, folder=".")

    with capture(), fr.run():
        # Loads all that is loaded on demand.
        shell("git init -q first; cd first; echo a > a; cat a")
    _drop_privileges()
    home, accounts = Path.cwd(), {}
    for name, text in FILES.items():
        (home / "model" / name).parent.mkdir(parents=True, exist_ok=True)
        (home / "model" / name).write_text(text)
    commit = "git -c user.name=test -c user.email=test@example.com commit -qm Start"
    _shell("sh", "-c", f"git init -q --template= && git add . && {commit}", folder=home / "model")
    for number, (name, command) in enumerate(COMMANDS.items()):
        true = _under_strace(strace, command, shutil.copytree(home / "model", home / f"traced-{number}"))
        os.chdir(shutil.copytree(home / "model", home / f"watched-{number}"))
        with capture() as recording, fr.run():
            shell(command)
        recorded = {
            kind: sorted({entry.path for entry in entries if entry.repo.startswith(os.getcwd())})
            for kind, entries in (("reads", recording.reads), ("writes", recording.writes))
        }
        accounts[name] = {"true": true, "recorded": recorded, "gaps": sorted(recording.gaps)}
    print(json.dumps(accounts))


if __name__ == "__main__":
    _main(sys.argv[1])
