import pytest

from flight_recorder_proto.tools.search_results import says_no_hits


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
