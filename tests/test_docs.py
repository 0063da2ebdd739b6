"""The manual names only pages, commands and flags that exist."""

import re
import shlex

import pytest

from flight_recorder_processor.cli.main import COMMANDS
from tests.support.cli import cli
from tests.support.environment import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors_of(linked), f"{target}#{anchor}"


@each_page
def test_commands_and_their_flags_exist(page):
    for line in re.findall(r"(?:^|`)flight-recorder ([a-z][^`\n|]*)", page.read_text(), re.MULTILINE):
        words = shlex.split(line.partition(" -- ")[0].rstrip("\\"), comments=True)
        usage = cli(words[0], "--help")
        if words[1:] and f"\n  {words[1]} " in usage.stdout.partition("Commands:")[2]:
            usage = cli(*words[:2], "--help")
        assert usage.code == 0, line
        assert all(word.partition("=")[0] in usage.stdout for word in words if word.startswith("--")), line


def test_every_page_is_listed_and_every_command_described():
    readme, manual = PAGES[0].read_text(), "".join(page.read_text() for page in PAGES)

    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    assert [name for name in COMMANDS if not re.search(rf"(flight-recorder |`){name}\b", manual)] == []
