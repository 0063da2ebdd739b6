"""Reads, writes, and reads again. The argument says how it ends."""

import os
import signal
import sys
from pathlib import Path

from tools import edit_file, read_file, write_file

import flight_recorder as fr

with fr.run(principal="agt_story") as run:
    print(run.id, flush=True)
    read_file("docs/plan.md")
    if sys.argv[1] == "killed in the tool":
        Path("source.md").write_text("read inside the call")
        edit_file("notes.md", "source.md")
    try:
        write_file("notes.md", f"CANARY notes of {run.id}")
    except fr.IntentNotRecorded as refusal:
        print(refusal)
    print(read_file("later.md"), end="", flush=True)
    if sys.argv[1] == "killed":
        fr.flush()
        os.kill(os.getpid(), signal.SIGKILL)
