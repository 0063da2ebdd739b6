"""The latest release, taken from this checkout's history. It runs on the dependencies that are installed."""

import os
import subprocess
import sys

import pytest

from tests.support.environment import ROOT

RELEASE = "4e63770"
_PACKAGES = ("proto", "instrumentation", "processor")


class Release:
    def __init__(self, folder):
        archive = subprocess.run(["git", "archive", RELEASE, *_PACKAGES], cwd=ROOT, capture_output=True)
        if archive.returncode:
            pytest.skip(f"this checkout's history lacks release {RELEASE}")
        folder.mkdir(exist_ok=True)
        subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
        self._folder = folder
        self.environment = {"PYTHONPATH": os.pathsep.join(str(folder / name) for name in _PACKAGES)}
        """With these variables, a child process imports the release in place of this checkout."""
        self.command = [sys.executable, "-m", "flight_recorder_processor"]
        """Its `flight-recorder`, given that environment."""

    def compiled(self):
        """As an install leaves it, so that a measurement does not include compiling."""
        subprocess.run([sys.executable, "-m", "compileall", "-q", self._folder], check=True)
        return self
