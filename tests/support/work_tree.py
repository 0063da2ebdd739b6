"""A small git repository for an agent to work in."""

import hashlib
import os
import subprocess

PLAN = "# Plan\nCANARY-file\nthree\nfour\n"


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(
        ["git", *identity, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def make_work_tree(root):
    (root / "docs").mkdir(parents=True)
    (root / "docs/plan.md").write_text(PLAN)
    (root / "later.md").write_text("read after the write\n")
    git(root, "init", "-q")
    git(root, "add", ".")
    # Or two that are made in one second would share their commit, and pass for clones of one repository.
    git(root, "commit", "-qm", "Start", "-m", sha256_of(str(root)))
    return root.resolve()


def sha256_of(text):
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
