"""An agent whose tools read a file, write one and commit it. Its argument names the run."""

import subprocess
import sys
from pathlib import Path

import flight_recorder as fr


@fr.tool
def read_file(path):
    return Path(path).read_text()


@fr.tool
def write_file(path, content):
    Path(path).write_text(content)


@fr.tool
def run_command(command):
    subprocess.run(command, shell=True, check=True, capture_output=True)


with fr.run(id=f"run_{sys.argv[1]}", principal="agt_release"):
    read_file("docs/plan.md")
    write_file("notes.md", "Ship on Friday, as the plan says.\n")
    run_command("git add notes.md && git -c user.name=agent -c user.email=agent@example.com commit -m Notes")
    read_file("later.md")
print(fr.__file__)
