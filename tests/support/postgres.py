"""A real PostgreSQL cluster on loopback."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from tests.support.environment import free_port, missing

_names = itertools.count()


class Postgres:
    def __init__(self):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
        self.programs = Path(found[-1] or missing("PostgreSQL is not installed")).parent
        # PostgreSQL refuses root, and its own user cannot enter pytest's temporary folders.
        self.user = "postgres" if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        if self.user:
            shutil.chown(self.folder, self.user)
        self.port = free_port()

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c shared_buffers=64MB"
        self._run("pg_ctl", "start", "--wait", "-o", options, "-l", self.folder / "server.log")

    def crash(self):
        self._run("pg_ctl", "stop", "--wait", "-m", "immediate")

    @contextmanager
    def frozen(self):
        """Every process is stopped, so sockets stay open and nothing answers."""
        postmaster = int((self.folder / "cluster/postmaster.pid").read_text().partition("\n")[0])
        os.kill(postmaster, signal.SIGSTOP)
        children = []
        try:
            listed = subprocess.run(["pgrep", "-P", str(postmaster)], capture_output=True, check=True)
            children = [int(pid) for pid in listed.stdout.split()]
            _signal_each(children, signal.SIGSTOP)
            yield
        finally:
            _signal_each([*children, postmaster], signal.SIGCONT)

    def url(self, database="postgres", user="admin"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test_{next(_names)}"
        execute(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, program, *arguments):
        command = [self.programs / program, "-D", self.folder / "cluster", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def __enter__(self):
        self._run("initdb", "--no-sync", "--auth=trust", "--username=admin", "--encoding=UTF8", "--no-locale")
        self.start()
        return self

    def __exit__(self, *exception):
        try:
            self.crash()
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)


def _signal_each(processes, sign):
    for pid in processes:
        with suppress(ProcessLookupError):
            os.kill(pid, sign)


def execute(url, statement, parameters=None):
    with psycopg.connect(url, autocommit=True, options="-c search_path=flight_recorder") as connection:
        cursor = connection.execute(statement, parameters)
        return cursor.fetchall() if cursor.description else None
