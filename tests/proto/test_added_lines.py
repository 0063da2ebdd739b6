"""Which lines a change added."""

import itertools
import math
import random
import time

from flight_recorder_proto.lines import additions
from flight_recorder_proto.lines.hashing import WITHHELD, hash_text, split_hashes, squash
from flight_recorder_proto.lines.planned import planned_lines
from flight_recorder_proto.tools.plans import PlannedWrite

LINES = [b"this is the line with the number %d" % number for number in range(60)]


def added_lines(before, after, deadline=math.inf):
    return additions.added_lines(before, after, deadline)


def added(old, new):
    found = added_lines(b"\n".join(old), b"\n".join(new))
    return [digest for hunk in found.hunks for digest in split_hashes(hunk)[1:-1]]


def hashes(lines):
    return [hash_text(squash(line)) for line in lines]


def test_only_new_lines_are_added_however_the_others_move_or_are_formatted():
    chance = random.Random(1)
    for _ in range(100):
        old, new = (chance.sample(LINES, chance.randrange(40)) for _ in range(2))
        reformatted = [b"\t(" + line.replace(b" ", b"  ") + b");\r\n" for line in new]
        assert added(old, reformatted) == hashes(line for line in new if line not in old)


def test_a_hunk_has_a_line_of_context_on_each_side_if_there_is_one():
    [hunk] = added_lines(b"a\nb\n\n", b"a\nb\n\nc\n").hunks
    assert split_hashes(hunk) == [*hashes([b"b", b"c"]), WITHHELD]


def test_a_diff_that_runs_out_of_time_says_so(monkeypatch):
    monkeypatch.setattr(additions, "DIFF_SECONDS", -1)
    old, new = LINES[:20], [LINES[30], *LINES[1:19], LINES[31]]
    assert added_lines(b"\n".join(old), b"\n".join(new)).maybe_older
    assert added(old, new) == hashes(LINES[30:32])


def test_an_edit_within_a_private_key_is_withheld():
    key = [b"-----BEGIN PRIVATE KEY-----", *LINES[:9], b"-----END PRIVATE KEY-----"]
    assert added(key, [*key[:5], LINES[20], *key[5:], LINES[21]]) == [WITHHELD, *hashes([LINES[21]])]


def test_what_is_binary_has_no_lines():
    assert added_lines(b"", b"\x89PNG\0") is None


def test_a_key_in_utf_16_is_withheld_too():
    key = "-----BEGIN PRIVATE KEY-----\nfirst\nsecond\n{}third\n-----END PRIVATE KEY-----\n"
    [hunk] = added_lines(*(key.format(line).encode("utf-16") for line in ("", "more\n"))).hunks
    assert set(split_hashes(hunk)) == {WITHHELD}


def test_the_lines_of_a_file_that_was_binary_may_be_older():
    assert added_lines(b"\0\n" + LINES[0], LINES[0]).maybe_older
    assert not added_lines(b"", LINES[0]).maybe_older


def test_the_search_for_secrets_and_a_calls_edits_end_with_its_time(monkeypatch):
    monkeypatch.setattr(time, "thread_time", itertools.count().__next__)
    assert added_lines(b"", b"token = abcdef\n" * 1000, 20) is None
    assert time.thread_time() < 30
    assert planned_lines(PlannedWrite("a.md", content="some text"), 0) is None
    assert planned_lines(PlannedWrite("a.md", content="some text"), 1000).hunks


def test_separate_accents_and_no_break_spaces_make_no_new_line():
    assert added(["un caf\u00e9 noir".encode()], ["un\u00a0cafe\u0301 noir".encode()]) == []
    assert squash(b"caf\xe9 noir") == b"caf\xe9noir"
