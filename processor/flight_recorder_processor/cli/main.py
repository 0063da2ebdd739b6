"""The entry point. A command's module is imported only when it is used, so each starts quickly."""

import os
import sys
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from flight_recorder_processor.base.errors import RecorderError
from flight_recorder_processor.base.gc_tuning import tune_for_a_command
from flight_recorder_processor.cli.output import print_error

# A function is a command, and a `typer.Typer` has commands of its own. `--help` lists them like this.
_SECTIONS = {
    "Record": {
        "demo": "demo:demo",
        "serve": "serve:serve",
        "run": "run:run",
        "hooks": "hooks:app",
        "mcp": "mcp:mcp",
        "git": "git:app",
        "import": "import_files:import_files",
        "event": "event:event",
    },
    "Investigate": {
        "runs": "runs:runs",
        "manifest": "manifest:manifest",
        "explain": "explain:explain",
        "impact": "impact:impact",
        "blame": "blame:blame",
        "audit": "audit:audit",
    },
    "Respond": {
        "check": "check:check",
        "findings": "findings:findings",
        "suspect": "findings:suspect",
        "review": "findings:review",
    },
    "Prove": {
        "verify": "verify:verify",
        "checkpoint": "checkpoint:checkpoint",
        "prove": "prove:prove",
        "bundle": "bundle:bundle",
        "key": "key:key",
    },
    "Send elsewhere": {
        "export": "export:export",
        "destinations": "destinations:app",
    },
    "Operate": {
        "doctor": "doctor:doctor",
        "ready": "ready:ready",
        "token": "token:token",
        "postgres": "postgres:app",
        "backup": "backup:backup",
        "forget": "retention:forget",
        "prune": "retention:prune",
        "reindex": "retention:reindex",
    },
}
COMMANDS = {name: target for section in _SECTIONS.values() for name, target in section.items()}

# Such a command passes everything after its first argument on.
_WRAPPERS = {name: {"allow_interspersed_args": False} for name in ("run", "mcp")}


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for title, names in _SECTIONS.items():
            limit = formatter.width - width - 6
            rows = [
                (name.ljust(width), self.get_command(ctx, name).get_short_help_str(limit)) for name in names
            ]
            with formatter.section(title):
                formatter.write_dl(rows)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        target = resolve_name(f"{__package__}.{COMMANDS[cmd_name]}")
        parent = typer.Typer(rich_markup_mode=None)
        if isinstance(target, typer.Typer):
            parent.add_typer(target, name=cmd_name, no_args_is_help=not target.registered_callback)
        else:
            parent.command(cmd_name, context_settings=_WRAPPERS.get(cmd_name))(target)
        return typer.main.get_group(parent).commands[cmd_name]


app = typer.Typer(
    cls=_LazyGroup,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"flight-recorder {version('otel-flight-recorder')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A tamper-evident record of what AI agents read before they acted."""


def main(arguments: list[str] | None = None) -> None:
    """Always ends in SystemExit."""
    if arguments is None:
        arguments = sys.argv[1:]
        tune_for_a_command()
    try:
        app(arguments, prog_name="flight-recorder")
    except (RecorderError, OSError) as error:
        if os.environ.get("FLIGHT_RECORDER_DEBUG"):
            raise
        exit_code = error.exit_code if isinstance(error, RecorderError) else 2
        own_arguments = arguments[: arguments.index("--")] if "--" in arguments else arguments
        print_error(str(error), exit_code, as_json="--json" in own_arguments)
        sys.exit(exit_code)
