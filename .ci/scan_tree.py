"""Fails if a tracked file holds what looks like a secret, a private path or a download address."""

import re
import subprocess
import sys
from pathlib import Path

RULES = {
    "a private key": r"-----BEGIN [A-Z ]*PRIVATE KEY-----\s+[A-Za-z0-9+/]{40}",
    "a signing key": r"PRIVATE\+KEY\+\S+\+[0-9a-f]{8}\+[A-Za-z0-9+/]{44}",
    "an AWS key": r"\b(AKIA|ASIA)[0-9A-Z]{16}\b",
    "a GitHub token": r"\b(gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{40})",
    "a Slack token": r"\bxox[abprs]-[A-Za-z0-9-]{20}",
    "an API key": r"\b(sk-[A-Za-z0-9_-]{32}|AIza[\w-]{35})",
    "a JSON web token": r"\beyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20}",
    "a private path": r"(?<![\w.~}/-])/(root|Users/\w+|home/(?!user/|agent/|me/)\w+)/",
    "a package index": r"--(extra-)?index-url|\"resolved\": \"http|files\.pythonhosted",
}


def main() -> int:
    listed = subprocess.run(["git", "ls-files", "-z"], check=True, capture_output=True, text=True).stdout
    rules = RULES | {"the path of this checkout": rf"(?<![\w./-]){re.escape(str(Path.cwd()))}/"}
    findings = 0
    for path in map(Path, listed.split("\0")[:-1]):
        if path.resolve() == Path(__file__).resolve() or not path.is_file():
            continue
        text = path.read_bytes().decode("latin-1")
        for name, pattern in rules.items():
            for match in re.finditer(pattern, text):
                line = text.count("\n", 0, match.start()) + 1
                print(f"{path}:{line}: {name}")
                findings += 1
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
