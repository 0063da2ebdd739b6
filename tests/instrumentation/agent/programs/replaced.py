"""Reads a file and at once becomes another program."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from tools import read_file, write_file

import flight_recorder as fr
from flight_recorder_client.runs import sender

# So that only the exec can have sent the read.
sender.BATCH_SECONDS = 3600


def become_echo():
    os.execvp("echo", ["echo", "replaced"])


with fr.run() as run:
    print(run.id, flush=True)
    read_file("docs/plan.md")
    match sys.argv[1]:
        case "outside a tool":
            become_echo()
        case "in a tool":
            fr.tool(become_echo, effect="read")()
        case "in a child":
            if (child := os.fork()) == 0:
                read_file("later.md")
                become_echo()
            os.waitpid(child, 0)
        case "fails":
            Path("not-a-program").touch(0o755)
            with suppress(OSError):
                os.execv("not-a-program", ["not-a-program"])
            write_file("after-exec.md", read_file("later.md"))
            print("went on")
