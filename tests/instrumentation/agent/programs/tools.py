import os
import signal
from pathlib import Path

import flight_recorder as fr


@fr.tool
def read_file(path):
    return Path(path).read_text()


@fr.tool
def write_file(path, content):
    Path(path).write_text(content)


@fr.tool
def edit_file(path, source):
    Path(path).write_text(Path(source).read_text())
    os.kill(os.getpid(), signal.SIGKILL)


def work(name):
    Path(f"{name}.in").write_text(name)
    write_file(f"{name}.out", name)
    return read_file(f"{name}.in")
