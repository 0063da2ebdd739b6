"""Which lines a change added."""

import random

from flight_recorder_proto.lines import additions
from flight_recorder_proto.lines.additions import added_lines
from flight_recorder_proto.lines.hashing import WITHHELD, hash_text, split_hashes, squash

LINES = [b"this is the line with the number %d" % number for number in range(60)]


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
