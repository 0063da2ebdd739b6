import pytest

from flight_recorder_proto.tools.search_results import read_hits, says_no_hits


@pytest.mark.parametrize(
    "text",
    [
        "",
        " None\n",
        "No matching notes.",
        "Found 0 hits for 'x'",
        "Nothing was found.",
        "nothing matches 'x'",
    ],
)
def test_a_notice_of_no_hits(text):
    assert says_no_hits(text)


@pytest.mark.parametrize(
    "text",
    [
        "Nothing beats a rollback plan.",
        "No resulting change is needed.",
        "No files here.\nBut: a.md",
        "10 results",
    ],
)
def test_a_passage_that_begins_like_one_is_no_notice(text):
    assert not says_no_hits(text)


A, B = "https://a.example/x_(y)", "https://b.example/?id=2"


@pytest.mark.parametrize(
    ("text", "hits"),
    [
        (f"## Results\n\n[One]({A})\nSee https://no.example/ for more.\n\n[Two]({B})\nText.", [A, B]),
        (f"1. **[One]({A})** text\r\n2. {B}\r\n", [A, B]),
        (f"snippet: x, title: One, link: {A}, snippet: y, title: Two, link: {B}", [A, B]),
        (f"Title: One\nURL: {A}\n\nTwo - {B}", [A, B]),
        (f'{{"url": "{A}"}}\n{{"url": "{B}"}}', [A, B]),
        ("Source: kb/a.md\nSome text.\nSource: the handbook", ["kb/a.md"]),
        ("Found 2 files\n/srv/a.py\nnotes/2026-01-02.md", ["/srv/a.py", "notes/2026-01-02.md"]),
        (f"a.py-1-x.txt\na.py:2:url = {A}\n--\nb/c.py:9:y", ["a.py", "b/c.py"]),
        (f"Some prose that mentions {A} in passing.", None),
    ],
)
def test_hits_in_text(text, hits):
    found = read_hits(text)
    assert (found and [hit.location for hit in found]) == hits


def test_a_link_in_a_matching_line_is_no_hit_of_a_search_through_files():
    assert read_hits(f"12: url: {A}", of_files=True) is None
