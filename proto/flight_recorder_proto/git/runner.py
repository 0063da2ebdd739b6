"""Starts git. Nothing else does, so every command has the same environment and a time-out."""

import io
import os
import selectors
import subprocess
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import IO, Any

# Set inside a hook, these would point git at another repository than the folder's.
_REDIRECTING = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
)


class GitError(Exception):
    """Git is missing, failed or took too long. The message says which."""


class Git:
    """Git in one folder. Its methods raise GitError.

    With `follows_environment`, variables such as GIT_DIR choose the repository, as a hook needs.
    With `offline`, a partial clone does not fetch the objects that it lacks.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        timeout: float = 300,
        follows_environment: bool = False,
        offline: bool = False,
    ) -> None:
        self._folder = folder
        self._timeout = timeout
        ignored = () if follows_environment else _REDIRECTING
        self._environment = {
            name: value
            for name, value in os.environ.items()
            # Git refuses --literal-pathspecs beside any other way to read paths.
            if name not in ignored and not name.endswith("_PATHSPECS")
        }
        self._environment["GIT_OPTIONAL_LOCKS"] = "0"
        if offline:
            self._environment["GIT_NO_LAZY_FETCH"] = "1"

    def run(self, *arguments: str, stdin: bytes = b"", allowed: Collection[int] = (0,)) -> bytes:
        """Its output, or nothing if it ends with an allowed status other than 0."""
        with self._started(arguments, stderr=subprocess.PIPE) as process:
            output, errors = process.communicate(stdin, self._timeout)
        if process.returncode not in allowed:
            raise self._failure(arguments, errors.decode(errors="replace").strip().removeprefix("fatal: "))
        return b"" if process.returncode else output

    @contextmanager
    def batch(self, *arguments: str) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """The input and output of a command that answers line by line. The time-out is for each wait."""
        with self._started(arguments, stderr=subprocess.DEVNULL) as process:
            assert process.stdin and process.stdout
            yield process.stdin, io.BufferedReader(_TimedPipe(process.stdout.fileno(), self._timeout))

    @contextmanager
    def _started(self, arguments: tuple[str, ...], stderr: int) -> Iterator["subprocess.Popen[bytes]"]:
        # A repository's own configuration could name any program as its file system monitor.
        options = "-C", self._folder, "--literal-pathspecs", "-c", "core.fsmonitor=false"
        try:
            process = subprocess.Popen(
                ["git", *options, *arguments],
                bufsize=0,
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
            )
        except FileNotFoundError:
            raise GitError("git cannot be started: it is not installed, or not on PATH.") from None
        except (OSError, ValueError) as error:
            raise GitError(f"git cannot be started: {error}.") from None
        with process:
            try:
                yield process
            except subprocess.TimeoutExpired:
                raise self._failure(arguments, f"no answer within {self._timeout:g} s") from None
            except BrokenPipeError:
                raise self._failure(arguments, "it ended early") from None
            finally:
                process.kill()

    def _failure(self, arguments: tuple[str, ...], reason: str) -> GitError:
        return GitError(f"git {arguments[0]} failed in {os.path.abspath(self._folder)}: {reason}")


class _TimedPipe(io.RawIOBase):
    def __init__(self, descriptor: int, timeout: float) -> None:
        self._descriptor = descriptor
        self._timeout = timeout

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with selectors.DefaultSelector() as selector:
            selector.register(self._descriptor, selectors.EVENT_READ)
            if not selector.select(self._timeout):
                raise subprocess.TimeoutExpired("git", self._timeout)
        return os.readv(self._descriptor, [buffer])
