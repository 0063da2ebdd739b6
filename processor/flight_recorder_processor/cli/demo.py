"""`flight-recorder demo`."""

import os
import signal
import sys
import tempfile
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

import typer

from flight_recorder_processor.demo.stage import Stage, set_stage
from flight_recorder_processor.demo.story import play, respond


def demo(
    no_serve: Annotated[bool, typer.Option("--no-serve", help="Exit without opening the console.")] = False,
) -> None:
    """Trace a poisoned page to a commit and respond to it, offline, in a temporary folder."""
    # However it is stopped, the recorder and the folder go with it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, frame: sys.exit(128 + number))
    with (
        tempfile.TemporaryDirectory(prefix="flight-recorder-demo-") as folder,
        set_stage(Path(folder).resolve()) as stage,
    ):
        play(stage)
        respond(stage)
        print("\nTo record your own agent, start `flight-recorder serve`, and then:")
        print("  flight-recorder run -- python agent.py")
        if sys.stdout.isatty() and not no_serve:
            with suppress(KeyboardInterrupt):
                _show_console(stage)


def _show_console(stage: Stage) -> None:
    page = "&" + urlencode({"next": "/explain?target=HEAD"}, safe="/")
    print(f"\nThe console has this data. This link signs you in, once:\n  {stage.sign_in_link()}{page}")
    # With no screen, `webbrowser` would start a text browser over the story.
    if sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        webbrowser.open(stage.sign_in_link() + page)
    print("Ctrl-C stops the demo and deletes its data.", flush=True)
    while True:
        signal.pause()
