from types import SimpleNamespace
from typing import get_args

import pytest

from flight_recorder_processor.base.text import printable
from flight_recorder_processor.base.times import SECOND, format_time
from flight_recorder_processor.provenance.answers import Evidence, RecordId, Step, Via
from flight_recorder_processor.web.console import wording
from flight_recorder_processor.web.console.steps import steps_to_show


def test_every_term_of_an_answer_has_words():
    assert set(wording.EVIDENCE) == set(get_args(Evidence))
    assert set(wording.VIA) == set(get_args(Via))


@pytest.mark.parametrize(
    ("form", "targets"),
    [
        ("commit", ["23c244f", "ABCDEF0" * 5]),
        ("revision", ["HEAD", "HEAD~2", "origin/main^", "v1.0..v1.1", "main...topic"]),
        ("line", ["docs/plan.md:12"]),
        (None, ["docs/plan.md", "../plan.md", "seq:12", "memory://42", "https://a.example/b..c", "face"]),
    ],
)
def test_targets_that_need_a_repository(form, targets):
    assert [wording.git_form(target) for target in targets] == [form] * len(targets)


def test_a_read_moves_to_a_call_only_if_no_other_was_running():
    def step(seq, kind, start, **fields):
        record = RecordId(log="log", seq=seq)
        return Step(time=format_time(start * SECOND), kind=kind, title=f"#{seq}", record=record, **fields)

    times = {"alone": 2, "both": 4, "neither": 9}
    batch = step(1, "reads", 2, reads=list(times), external=True)
    entries = [
        SimpleNamespace(path=path, first_read=format_time(at * SECOND), external=at == 2, record=batch.record)
        for path, at in times.items()
    ]
    timeline = [step(2, "call", 1, seconds=4), batch, step(3, "call", 3, seconds=2)]

    shown = steps_to_show(SimpleNamespace(timeline=timeline, manifest=SimpleNamespace(entries=entries)))

    assert [(each.reads, each.external) for each in shown] == [
        (["alone"], True),
        (["both", "neither"], False),
        ([], False),
    ]


def test_only_what_can_deceive_is_escaped():
    for text in ("デプロイ\u3000手順", "10\xa0km", "👩\u200d💻", "می\u200cخواهم"):
        assert printable(text) == text
    assert printable("pay\u200dpal\u202e\u200b\n") == r"pay\u200dpal\u202e\u200b\n"
