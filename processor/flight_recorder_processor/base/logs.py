"""The recorder's own log, on stderr: plain lines on a terminal, and one JSON object a line elsewhere."""

import json
import logging
import sys
import time
import traceback
from typing import Literal

from flight_recorder_processor.base.text import printable
from flight_recorder_processor.base.times import SECOND, format_time

LogFormat = Literal["auto", "text", "json"]
LogLevel = Literal["debug", "info", "warning", "error"]


class _Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        level, message, stack = record.levelname.lower(), record.getMessage(), _stack_of(record)
        if not self._as_json:
            clock = time.strftime("%H:%M:%S", time.localtime(record.created))
            return "\n".join([f"{clock} {level}: {printable(message)}", *stack])
        line = {"time": format_time(int(record.created * SECOND)), "level": level, "logger": record.name}
        return json.dumps({**line, "message": message, **({"stack": stack} if stack else {})})


def _stack_of(record: logging.LogRecord) -> list[str]:
    """Where an exception came from, without its text: that may quote a sender's content."""
    error = record.exc_info[1] if record.exc_info else None
    if error is None:
        return []
    frames = traceback.extract_tb(error.__traceback__)
    return [*(f"  {frame.filename}:{frame.lineno} in {frame.name}" for frame in frames), type(error).__name__]


def start_logging(log_format: LogFormat, level: LogLevel) -> None:
    handler = logging.StreamHandler(sys.stderr)
    as_json = log_format == "json" or (log_format == "auto" and not sys.stderr.isatty())
    handler.setFormatter(_Formatter(as_json=as_json))
    # Libraries stay at "warning": below that, HTTP clients log URLs, which may hold a secret.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("flight_recorder_processor").setLevel(level.upper())
