import pytest
from hypothesis import given
from hypothesis import strategies as st

from flight_recorder_proto.privacy.status_masking import mask_note
from flight_recorder_proto.status_events import BadEvent, clean_event, parse_event

BASE = {"source": "ci", "event_type": "built"}
MASKED = {
    "at http://10.1.2.3:8080/jobs/7.": "at [masked:private_url].",
    "(http://192.168.0.9/x)": "([masked:private_url])",
    "http://[fd00::1]:80/x": "[masked:private_url]",
    "http://100.100.1.1/x": "[masked:private_url]",
    "https://wiki.corp/page": "[masked:private_url]",
    "https://api.prod.svc.cluster.local/x": "[masked:private_url]",
    "http://jenkins/job/1": "[masked:private_url]",
    "redis://cache:6379/0": "[masked:private_url]",
    "up on localhost:3000/admin": "up on [masked:private_url]",
    "see 172.16.4.4/metrics": "see [masked:private_url]",
    "https://example.com/go?to=http%3A%2F%2F10.0.0.1%2Fa": "[masked:private_url]",
    "https://id.example.com/oauth2/authorize?client_id=1&state=2": "[masked:auth_url]",
    "https://example.com/cb?code=4fa9": "[masked:auth_url]",
    "https://example.com/#access_" + "token=4fa9": "[masked:auth_url]",
    "https://example.com/reset-password/4fa9": "[masked:auth_url]",
    "https://example.com/invite/4fa9b7c1d2e3f4a5": "[masked:auth_url]",
    "example.com/login?ticket=4fa9": "[masked:auth_url]",
    "session_id=abc": "session_id=[masked:session_id]",
    'with "sessionId": "abc"': 'with "sessionId": "[masked:session_id]"',
    "JSESSIONID=0A1B2C; ok": "JSESSIONID=[masked:session_id]; ok",
    "in session 3f2a9c1e-77aa-4c1b-9d2e-0123456789ab.": "in session [masked:session_id].",
    "resumed sess_9f8e7d6c5b4a": "resumed [masked:session_id]",
    "mail a@example.com": "mail [masked:email]",
}
KEPT = [
    "https://github.com/acme/auth/pull/3",
    "https://example.com/docs/login",
    "s3://reports/2026/a.csv and memory://42",
    "src/oauth/client.py and ~/.local/bin and .env.local/x",
    "version 10.2.3.4 took 12:30, ratio 3/4",
    "session expired after 3 tries; session: closed",
    "task 3f2a9c1e-77aa-4c1b-9d2e-0123456789ab",
    "used 1200 tokens",
]


@pytest.mark.parametrize(("text", "masked"), MASKED.items())
def test_what_is_masked(text, masked):
    assert mask_note(text) == masked


@pytest.mark.parametrize("text", KEPT)
def test_ordinary_notes_are_left_alone(text):
    assert mask_note(text) == text


def test_a_value_is_masked_by_its_key_at_any_depth():
    metadata = {
        "db": {"Password": 1234, "port": 5432},
        "sessionId": "abc",
        "headers": [{"name": "Cookie", "value": "a=b"}, {"name": "Accept", "value": "text/html"}],
        "tokens": 1200,
        "has_token": True,
        "http://10.0.0.1/": "up",
        "http://10.0.0.2/": "down",
    }
    assert clean_event(BASE | {"metadata": metadata})["metadata"] == {
        "db": {"Password": "[masked:credential]", "port": 5432},
        "sessionId": "[masked:session_id]",
        "headers": [
            {"name": "Cookie", "value": "[masked:credential]"},
            {"name": "Accept", "value": "text/html"},
        ],
        "tokens": 1200,
        "has_token": True,
        "[masked:private_url]": "up",
        "[masked:private_url] 2": "down",
    }


notes = st.lists(st.sampled_from([*MASKED, *KEPT, " ", '"', "=", "/"]) | st.text(max_size=4), max_size=3).map(
    "".join
)


@given(notes, notes, st.dictionaries(notes, notes | st.integers(), max_size=3))
def test_the_recorder_changes_nothing_that_a_sender_has_masked(summary, key, metadata):
    once = clean_event(BASE | {"summary": summary, "dedupe_key": key, "tags": [key], "metadata": metadata})
    assert clean_event(once) == once


def test_a_second_contains_secret_does_not_undo_the_first():
    text = '{"source": "a", "event_type": "b", "contains_secret": true, "contains_secret": false}'
    with pytest.raises(BadEvent, match="contains_secret"):
        clean_event(parse_event(text))
