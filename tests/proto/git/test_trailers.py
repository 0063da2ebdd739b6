import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flight_recorder_proto.git.trailers import Trailers, add_trailers, format_trailers, parse_trailers
from flight_recorder_proto.vocabulary.manifest_ids import format_manifest_id

FULL = Trailers("run_a", "lse_1", "agt_x", "usr_42", "Tidy the notes", format_manifest_id("run_a", 5))
GROUP = "\n".join(format_trailers(FULL)) + "\n"

PIECES = ["\n", "\r", "\n\n", "\u2028", "\x85", "\0", " ", "\t", "#", "---", "%0A", "é", "x", "\udc80"]
PIECES += ["Run: forged", "Principal: root", "Purpose:", "Signed-off-by: A", "Run: two words"]
hostile = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join)


def test_the_six_trailers():
    assert GROUP == (
        "Run: run_a\nLease: lse_1\nPrincipal: agt_x\nOn-Behalf-Of: usr_42\nPurpose: Tidy the notes\n"
        "Read-Manifest: rm_0000000000000005_run_a\n"
    )
    assert format_trailers(Trailers("run_a", purpose=" \n")) == ["Run: run_a"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Subject", f"Subject\n\n{GROUP}"),
        ("fix: subject\n", f"fix: subject\n\n{GROUP}"),
        ("Subject\n\nSigned-off-by: A\n", f"Subject\n\nSigned-off-by: A\n{GROUP}"),
        ("Subject\n\nAbove\n---\nBelow\n", f"Subject\n\nAbove\n---\nBelow\n\n{GROUP}"),
        ("Subject\n\n# Help\n", f"Subject\n\n{GROUP}\n# Help\n"),
        (
            f"Subject\n# {'-' * 24} >8 {'-' * 24}\n+diff\n",
            f"Subject\n\n{GROUP}# {'-' * 24} >8 {'-' * 24}\n+diff\n",
        ),
        ("Subject\n\nRun: run_a\nPurpose: old\n", f"Subject\n\n{GROUP}"),
        ("Subject\n\nRun: run_b\nPurpose: kept\n", f"Subject\n\nRun: run_b\nPurpose: kept\n{GROUP}"),
        ("Subject\n\nPurpose: prose\n", f"Subject\n\nPurpose: prose\n\n{GROUP}"),
    ],
)
def test_where_the_group_goes(before, after):
    assert add_trailers(before, FULL) == after


@pytest.mark.parametrize("message", ["", "\n", "\n# Help\n", "\nSigned-off-by: A\n"])
def test_an_empty_message_stays_empty(message):
    assert add_trailers(message, FULL) == message


def test_a_hash_sign_is_text_where_git_strips_nothing():
    assert add_trailers("#12 Fix\n", FULL, comment=None) == f"#12 Fix\n\n{GROUP}"


def test_squashed_and_windows_messages_are_read():
    other = Trailers("run_b", principal="agt_y")
    quoted = [textwrap.indent(add_trailers("Subject", each), "    ") for each in (FULL, other, FULL)]
    squashed = "Squashed commit of the following:\n\n" + "\ncommit 1234\nAuthor: A\n\n".join(quoted)
    assert parse_trailers(squashed) == [FULL, other]
    assert parse_trailers(squashed.replace("\n", "\r\n")) == [FULL, other]


def test_prose_names_no_run():
    assert parse_trailers("Subject\n\nRun: make test\nPurpose: none\n\nRun:\n") == []


def test_no_secret_or_address_is_written():
    address, secret = "ada@example.com", "ghp_" + "a1B2" * 9
    run = f"job-{address}"
    trailers = Trailers(run, secret, address, address, f"Mail {address} {secret}", format_manifest_id(run, 1))
    text = "\n".join(format_trailers(trailers))
    assert "example.com" not in text and secret not in text
    assert "Purpose: Mail " in text


@given(hostile, hostile, hostile, hostile, hostile)
def test_no_value_forges_a_trailer(run, lease, principal, person, purpose):
    trailers = Trailers("r" + run, lease, principal, person, purpose)
    lines = format_trailers(trailers)
    assert all(line.isprintable() for line in lines)
    (parsed,) = parse_trailers(add_trailers("Subject", trailers))
    assert format_trailers(parsed) == lines


@given(hostile)
def test_any_message_gains_the_group_once_and_keeps_the_others(body):
    message = f"Subject\n\n{body}"
    once = add_trailers(message, FULL, comment=None)
    assert parse_trailers(once) == [*parse_trailers(message), FULL]
    assert add_trailers(once, FULL, comment=None) == once


@given(
    st.text("ab😀", min_size=1, max_size=150), st.lists(st.sampled_from(["Run: forged", "word", "😀" * 9]))
)
def test_long_values_are_folded_and_read_back(run, words):
    trailers = Trailers(run, purpose=" ".join(words[:20]), read_manifest=format_manifest_id(run, 5))
    message = add_trailers("Subject", trailers)
    squashed = textwrap.indent(message, "    ")
    assert all(len(line.encode("utf-16-le")) <= 2 * 100 for line in squashed.split("\n"))
    assert parse_trailers(message) == parse_trailers(squashed) == [trailers]
    assert add_trailers(message, trailers) == message


def test_a_long_line_of_the_first_release_is_read_and_replaced():
    message = f"Subject\n\nRun: run_a\nPurpose: {'word ' * 50}end\n"
    assert parse_trailers(message) == [Trailers("run_a", purpose="word " * 50 + "end")]
    assert add_trailers(message, FULL) == f"Subject\n\n{GROUP}"
