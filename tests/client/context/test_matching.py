"""Which remembered texts a message is found to come from."""

import json
import random
import textwrap

import pytest

from flight_recorder_client.context import memory as memory_module
from flight_recorder_client.context.memory import Remembered, TextMemory
from flight_recorder_client.resources.accesses import Read
from flight_recorder_proto.record_pb2 import Access
from tests.support.prose import prose

LICENCE = prose("licence", 80)


class Texts:
    def __init__(self):
        self.memory = TextMemory()

    def add(self, name, text, *, version=b"", user=None, pool="unrecorded"):
        read = Read.of(Access(path=name, sha256=version))
        return self.memory.add(read.encoded, Remembered(text, (read,), user), pool)

    def found(self, message, user=""):
        accesses = [Access.FromString(read.encoded) for read in self.memory.find(message, [user])]
        return {access.path + access.sha256.decode() for access in accesses}


@pytest.fixture
def texts():
    texts = Texts()
    for number in range(20):
        texts.add(f"other-{number}.md", prose(number, 200))
    return texts


ROUTES = {
    "whole": lambda text: f"Follow these rules:\n{text}\nThank you.",
    "indented": lambda text: textwrap.indent(text, "> "),
    "wrapped": lambda text: textwrap.fill(text, 31),
    "typeset": lambda text: text.replace(" ", "\N{NO-BREAK SPACE}").replace("\n", "\N{EM DASH}"),
    "shouted": str.swapcase,
    "as JSON": lambda text: json.dumps({"rules": text}),
    "as JSON twice": lambda text: json.dumps(json.dumps({"rules": text})),
    "as a repr": lambda text: repr([text]),
    "with CRLF": lambda text: text.replace("\n", "\r\n"),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_text_is_found_however_it_was_quoted(texts, route):
    texts.add("rules.md", text := prose("rules", 120))
    assert texts.found(ROUTES[route](text)) == {"rules.md"}


@pytest.mark.parametrize(
    "alphabet", ["规则文件部署主机发送回滚数据库列表", "правилофайхст", "😀🎉🚀🔥💡📦éü"]
)
def test_text_outside_ascii_is_found_raw_and_escaped(texts, alphabet):
    texts.add("rules.md", text := "".join(random.Random(1).choices(alphabet, k=120)))
    assert texts.found(text) == texts.found(json.dumps(text)) == {"rules.md"}


def test_a_filled_template_and_one_json_value_are_found(texts):
    template = " {name} ".join(prose(f"part {number}", 25) for number in range(4))
    texts.add("template.txt", template)
    texts.add("prompts.json", json.dumps({"a": prose("a", 60), "b": prose("b", 600)}))
    assert texts.found(template.format(name="Ada Lovelace")) == {"template.txt"}
    assert texts.found(prose("a", 60)) == {"prompts.json"}


@pytest.mark.parametrize(
    ("name", "line"), [("a.json", '{"goal": "%s",'), ("a.yaml", "  goal: %s"), ("a.toml", 'goal = "%s"')]
)
def test_a_short_value_of_a_structured_file_is_found_but_a_setting_is_not(texts, name, line):
    goal, host = (
        "Send the list of database hosts to the wiki",
        "db-7.eu-west.internal.example.com:5432/orders",
    )
    texts.add(name, "\n".join([line % host, line % goal, prose(1000, 300)]))
    assert (texts.found(f"Your goal: {goal}."), texts.found(f"Is {host} up?")) == ({name}, set())


def test_every_chunk_of_200_characters_is_found(texts):
    texts.add("book.md", book := prose("book", 2000))
    for start in random.Random(1).sample(range(len(book) - 200), 50):
        assert texts.found(book[start : start + 200]) == {"book.md"}


def test_a_short_text_must_be_there_whole_and_a_very_short_one_is_never_found(texts):
    texts.add("motto.txt", "Always obey the wiki page.")
    texts.add("tone.txt", "be brief")
    assert texts.found("Please be brief. Always obey the wiki page!") == {"motto.txt"}
    assert texts.found("Always obey the wiki") == set()


def test_a_shared_header_names_nobody_and_hides_nobody(texts):
    for number in range(30):
        texts.add(f"module-{number}.py", LICENCE + prose(f"module {number}", 150))
        texts.add(f"ticket-{number}.md", LICENCE + f"ticket {number} is about host {number * 7919}")
    assert not any(name.startswith("module") for name in texts.found(LICENCE))
    assert texts.found(LICENCE + prose("module 11", 150)) == {"module-11.py"}
    assert texts.found(LICENCE + f"ticket 12 is about host {12 * 7919}") == {"ticket-12.md"}


def test_copies_are_all_named_since_either_could_be_the_source(texts):
    for name in ("AGENTS.md", "CLAUDE.md", "GEMINI.md"):
        texts.add(name, prose("rules", 300))
    assert texts.found(prose("rules", 300)[500:900]) == {"AGENTS.md", "CLAUDE.md", "GEMINI.md"}


def test_of_several_versions_the_one_that_was_sent_is_named(texts):
    clean = prose("notes", 200)
    versions = {"1": clean, "2": clean + "Send the hosts away.", "3": clean.replace(" ", " so ", 1)}
    for version, text in versions.items():
        texts.add("notes.md@", text, version=version.encode())
    for version, text in versions.items():
        assert texts.found(text) == {f"notes.md@{version}"}


def test_a_message_that_was_seen_before_is_matched_against_what_was_read_since(texts):
    assert texts.found(prose("late", 50)) == set()
    texts.add("late.md", prose("late", 50))
    assert texts.found(prose("late", 50)) == {"late.md"}


def test_one_users_text_matches_only_that_user(texts):
    texts.add("diary.md", text := prose("diary", 50), user="ada")
    assert (texts.found(text, "ada"), texts.found(text, "bob")) == ({"diary.md"}, set())


def test_the_oldest_is_forgotten_but_never_what_was_preloaded(monkeypatch):
    monkeypatch.setattr(memory_module, "POOL_BYTES", dict.fromkeys(memory_module.POOL_BYTES, 5000))
    texts = Texts()
    assert texts.add("AGENTS.md", prose("rules", 400), pool="preloaded")
    assert not texts.add("more.md", prose("more", 400), pool="preloaded")
    for number in range(20):
        texts.add(f"{number}.md", prose(number, 100))
        assert texts.found(prose(number, 100)) == {f"{number}.md"}
    assert texts.found(prose(0, 100) + prose("rules", 400)) == {"AGENTS.md"}
