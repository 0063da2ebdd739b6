"""The real `flight-recorder serve`, as its own process."""

import json
import signal
import subprocess
from contextlib import suppress

import psutil

from tests.support.environment import BIN, clean_environment, wait_for

ADMIN_TOKEN = "admin-token-for-the-tests-only"


def workers_of(pid, name=None):
    found = []
    for child in psutil.Process(pid).children():
        with suppress(psutil.NoSuchProcess):
            words = child.cmdline()
            if "flight_recorder_processor.base.worker" in words and name in (None, *words):
                found.append(child)
    return found


class Server:
    """Started on free loopback ports, which it keeps over a restart."""

    def __init__(self, data, *flags, config=None, env=None, release=None):
        """With a `Release`, it is that version's server."""
        self.data = data
        self.program = release.command if release else [BIN / "flight-recorder"]
        self.flags = [str(flag) for flag in flags]
        self.env = clean_environment(**{"FLIGHT_RECORDER_ADMIN_TOKEN": ADMIN_TOKEN, **(env or {})})
        self.env |= release.environment if release else {}
        self.http_address = self.grpc_address = "127.0.0.1:0"
        self.output_file = data.parent / f"{data.name}.output"
        self.process = None
        if config is not None:
            data.mkdir(mode=0o700, exist_ok=True)
            (data / "config.toml").write_text(config)

    def start(self):
        command = [*self.program, "serve", "--data", self.data]
        command += ["--http", self.http_address, "--grpc", self.grpc_address, *self.flags]
        with self.output_file.open("ab") as output:
            self.process = subprocess.Popen(command, env=self.env, stdout=output, stderr=output)
        announced = wait_for(self._announcement, "the recorder to start")
        self.url, self.grpc_url = announced["http"], announced["grpc"]
        self.http_address, self.grpc_address = (url.partition("://")[2] for url in (self.url, self.grpc_url))
        return self

    def stop(self, sign=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(sign)
            try:
                self.process.wait(60)
            finally:
                self.process.kill()
        return self.process and self.process.returncode

    def kill(self):
        self.stop(signal.SIGKILL)

    def workers(self, name=None):
        """A name is "filter" or "summary"."""
        return workers_of(self.process.pid, name)

    @property
    def output(self):
        return self.output_file.read_text(errors="replace")

    def agent_environment(self, **variables):
        """Points an agent's facts, spans and spool at this recorder."""
        settings = {
            "FLIGHT_RECORDER_URL": self.url,
            "FLIGHT_RECORDER_SPOOL": self.data.parent / "spool",
            "FLIGHT_RECORDER_INTENT_TIMEOUT": 30,
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{self.grpc_address}",
        }
        return clean_environment(**settings | variables)

    def _announcement(self):
        assert self.process.poll() is None, f"the recorder exited:\n{self.output}"
        try:
            announced = json.loads((self.data / "server.json").read_text())
        except FileNotFoundError:
            return None
        return announced if announced["pid"] == self.process.pid else None

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()
