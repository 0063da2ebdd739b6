"""Names that the first release stored under other masks than today's are still found."""

import pytest

KEYED_URL = "https://mainnet.infura.io/v3/" + "c0ffee12" * 4


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("reports/sk-hynix-{}-earnings-2026.md", "reports/[masked:api_key].md"),
        ("https://example.com/sk-telecom-{}-data-centre", "https://example.com/[masked:api_key]"),
    ],
)
def test_a_name_that_was_masked_is_found_and_told_from_another(history, name, stored):
    for word in ("first", "second"):
        with history.run(word) as run:
            run.read(stored, identity=history.recorder.digest_key.digest("identity", name.format(word)))
    assert [each.run for each in history.impact(name.format("first")).runs] == ["first"]


def test_a_url_that_was_stored_with_its_key_is_found(history):
    with history.run("reader") as run:
        run.read(KEYED_URL)
    assert [each.run for each in history.impact(KEYED_URL).runs] == ["reader"]


def test_a_search_by_part_cannot_clear_a_name_whose_words_may_have_been_masked(history):
    with history.run("words") as run:
        run.read("reports/[masked:api_key].md")
    with history.run("key") as run:
        run.read("https://mainnet.infura.io/v3/[masked:api_key]")
    answer = history.impact("", match="hynix")
    assert [(each.run, each.reason) for each in answer.unknown] == [("words", "masked_name")]
    assert not answer.complete
    assert not history.impact("", match="reports/").unknown
