from flight_recorder_processor.cli.main import COMMANDS
from tests.support.cli import cli


def test_help_lists_every_command_once_under_a_heading():
    sections = [part.splitlines() for part in cli("--help").stdout.partition("exit.\n\n")[2].split("\n\n")]
    listed = {title: [line.split()[0] for line in lines] for title, *lines in sections}

    assert sorted(name for names in listed.values() for name in names) == sorted(COMMANDS)
    assert "serve" in listed["Record:"] and "explain" in listed["Investigate:"]
