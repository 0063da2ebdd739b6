"""`flight-recorder import`."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, BinaryIO

import typer
from rich.console import Console
from rich.markup import escape
from rich.progress import DownloadColumn, Progress

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.text import counted, printable
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl
from flight_recorder_processor.cli.output import print_error, print_json
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.channel import writer_for
from flight_recorder_processor.control.importing import ImportReport, import_file
from flight_recorder_processor.ingest.otlp.files import read_documents

_STDIN = Path("-")

Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help="Traces or logs; - reads stdin.")]


def import_files(
    files: Files, data: Data = None, config: ConfigFile = None, store: StoreUrl = None, as_json: Json = False
) -> None:
    """Record files of OTLP, JSON from Jaeger or Tempo, or a console exporter's output."""
    settings = load_config(config, data, store=store)
    for path in files:
        if path != _STDIN and (path.is_dir() or not path.exists()):
            raise BadInput(
                f"{path} is a folder: name the files in it." if path.is_dir() else f"{path} does not exist."
            )
    report = ImportReport()
    with writer_for(settings, create=True) as operate, _progress() as progress:
        for path in files:
            with _opened(path, progress) as file:
                import_file(operate, str(path), read_documents(file, settings.limits.request_bytes), report)
    for problem in report.problems:
        print_error(str(problem), BadInput.exit_code, as_json=False)
    if as_json:
        print_json(report)
    else:
        _print_summary(report)
    if report.rejected:
        raise typer.Exit(BadInput.exit_code)


def _progress() -> Progress:
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), DownloadColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


@contextmanager
def _opened(path: Path, progress: Progress) -> Iterator[io.BufferedReader]:
    try:
        file: BinaryIO = sys.stdin.buffer if path == _STDIN else path.open("rb")
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None
    size = path.stat().st_size if path != _STDIN and path.is_file() else None
    task = progress.add_task(escape(printable(path.name)), total=size)
    with file:
        yield io.BufferedReader(progress.wrap_file(file, size or 0, task_id=task))  # type: ignore[arg-type]
    progress.remove_task(task)


def _print_summary(report: ImportReport) -> None:
    print(f"{report.accepted:,} accepted, {report.duplicates:,} duplicates, {report.rejected:,} rejected.")
    if report.metric_points_dropped:
        print(f"{report.metric_points_dropped:,} metric points were skipped: metrics are not kept.")
    if report.lines_skipped:
        print(f"Skipped {counted(report.lines_skipped, 'line')} of the program's own output.")
    if report.problems_unlisted:
        print(f"{report.problems_unlisted:,} more problems are not listed.")
