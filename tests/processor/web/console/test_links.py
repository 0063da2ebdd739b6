from types import SimpleNamespace

import pytest

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.config.console import ConsoleSettings
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.web.console import links
from flight_recorder_processor.web.console.wording import fit


def test_a_template_keeps_its_own_braces():
    settings = ConsoleSettings(trace_url='https://grafana.example/explore?left={"query":"{trace_id}"}')
    assert links.trace_url(settings, "ab12") == 'https://grafana.example/explore?left={"query":"ab12"}'


def test_a_hit_cannot_add_to_the_address():
    lookup, hit = (
        SimpleNamespace(source="wiki", scope=None),
        SimpleNamespace(id="a/b&c#{scope}", path="x://y"),
    )
    settings = ConsoleSettings(note_url="obsidian://open?vault={source}&file={id}")
    assert links.hit_url(settings, lookup, hit) == "obsidian://open?vault=wiki&file=a/b%26c%23%7Bscope%7D"
    assert links.hit_url(ConsoleSettings(), lookup, hit) == "/impact?target=x%3A%2F%2Fy"


@pytest.mark.parametrize(
    "template",
    ["{id}", "https://{id}/x", "https://wiki.example{id}", "JavaScript://x/{id}", "https://wiki.example/"],
)
def test_a_template_that_a_sender_could_redirect_is_refused(tmp_path, template):
    file = tmp_path / "config.toml"
    file.write_text(f'[console]\nnote_url = "{template}"\n')
    with pytest.raises(BadInput, match="note_url must be a URL"):
        load_config(file, tmp_path)


def test_labels_are_cut_by_their_width():
    assert [fit("abcde", 5), fit("abcdef", 5), fit("abcdef", 5, keep_end=True)] == ["abcde", "abcd…", "…cdef"]
    assert fit("日本語の名前", 6) == "日本…"
