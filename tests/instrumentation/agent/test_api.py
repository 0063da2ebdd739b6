"""The declaring half of `fr`, and the configuration."""

from pathlib import Path

import pytest

import flight_recorder as fr
from flight_recorder.testing import capture
from flight_recorder_client.base.errors import ConfigurationError
from flight_recorder_client.config.rules import load_rules
from flight_recorder_proto import record_pb2
from tests.support.work_tree import PLAN, sha256_of

RULES = """
keep_query_keys = ["id"]

[tools.ask_wiki]
action = "search"
target = "words"
source = "wiki"

[tools."get_*"]
effect = "consequential"

[tools.orders]
effect = "read"
reads = ["db://orders"]
sensitivity = "secret"

[[resources]]
match = "https://*.example.com/*"
external = false

[[resources]]
match = "retrieval://wiki/*"
external = false

[[resources]]
match = "docs/*"
sensitivity = "public"
"""


def test_read_hashes_the_file_or_takes_what_it_is_given(recording):
    fr.read(Path("docs/plan.md"), lines=(1, 2), content="a part")
    fr.read("later.md", content="another version")
    fr.read("s3://bucket/key", sha256=sha256_of("object"), external=True)
    fr.read("absent.md")
    assert [(e.path, e.sha256, e.ranges, e.origin, e.external) for e in recording.reads] == [
        ("docs/plan.md", sha256_of(PLAN), ((1, 2),), "declared", False),
        ("later.md", sha256_of("another version"), (), "declared", False),
        ("s3://bucket/key", sha256_of("object"), (), "declared", True),
        ("absent.md", "", (), "declared", False),
    ]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: fr.read("a", lines=5), "lines must be"),
        (lambda: fr.lease_grant("a", expires="tomorrow"), "expires must be a datetime"),
        (lambda: fr.read("a", lines=(0, 3)), "1 <= start"),
        (lambda: fr.read("a", sha256="abc"), "64 hexadecimal"),
        (lambda: fr.read("a", sha256=bytes(32)), "64 hexadecimal"),
        (lambda: fr.read(None), "a path"),
        (lambda: fr.retrieval("find"), "search, recall, open"),
        (lambda: fr.gate_decision("gate", effect="yes"), "allow, deny"),
        (lambda: fr.tool(effect="readonly"), "consequential"),
    ],
)
def test_a_wrong_argument_is_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_secrets_are_masked_before_they_leave(recording):
    secret = "ghp_" + "a1B2" * 9
    Path(secret).write_text("x")
    with fr.run(purpose=f"Use {secret}", principal=secret, lease=secret), fr.intent(secret, subject=secret):
        fr.read(secret)
        fr.read(f"https://me:{secret}@example.com/{secret}")
        fr.retrieval("search", query=secret, hits=[{"id": secret, "title": secret}], scope=secret)
        fr.gate_decision(fr.gate_request(secret), effect="deny", by=secret, rule=secret)
    assert len(recording.reads) == 3
    assert not any(secret.encode() in fact.SerializeToString() for fact in recording.facts)


def test_the_rules_set_effects_trust_and_sensitivity(work, monkeypatch):
    Path("rules.toml").write_text(RULES)
    Path(".env").write_text("x")
    monkeypatch.setenv("FLIGHT_RECORDER_CONFIG", "rules.toml")
    with capture() as recording:
        fr.tool(lambda lang, words: [{"id": 1}], name="ask_wiki")("en", "rollback")
        fr.tool(dict, name="get_token", effect="read")()
        fr.tool(dict, name="orders")()
        for name in (
            "https://a.example.com/p?id=1",
            "https://evil.test/.example.com/",
            "docs/plan.md",
            ".env",
        ):
            fr.read(name)
    reads = [read for fact in recording.facts for read in fact.record.reads]
    assert {read.path: (read.external, read.sensitivity) for read in reads} == {
        "tool://get_token": (False, 0),
        "retrieval://wiki/1": (False, 0),
        "db://orders": (False, record_pb2.SENSITIVITY_SECRET),
        "https://a.example.com/p?id=1": (False, 0),
        "https://evil.test/.example.com/": (True, 0),
        "docs/plan.md": (False, record_pb2.SENSITIVITY_PUBLIC),
        ".env": (False, record_pb2.SENSITIVITY_SECRET),
    }
    assert recording.intents == ["get_token"]
    assert [fact.erasable.query for fact in recording.facts if fact.erasable.query] == ["rollback"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_rules_saved_on_windows_read_the_same(tmp_path, encoding):
    (tmp_path / "plain").write_text(RULES)
    (tmp_path / "windows").write_text(RULES, encoding, newline="\r\n")
    assert load_rules(str(tmp_path / "windows")) == load_rules(str(tmp_path / "plain"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tools.x]\neffect = 'reed'", r"\[tools.x\].*'reed'"),
        ("[[resources]]\nmatch = 'a'\ntrusted = true", "unknown field `trusted`"),
        ("[tools", "not valid TOML"),
    ],
)
def test_bad_rules_name_the_cause(tmp_path, text, message):
    (tmp_path / "rules.toml").write_text(text)
    with pytest.raises(ConfigurationError, match=message):
        load_rules(str(tmp_path / "rules.toml"))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("URL", "localhost:4318"),
        ("INTENT", "maybe"),
        ("INTENT_TIMEOUT", "nan"),
        ("CONFIG", "absent"),
        ("TOKEN", "a\nb"),
    ],
)
def test_a_bad_setting_raises_from_instrument_and_still_refuses(recording, monkeypatch, name, value):
    with monkeypatch.context() as patched:
        patched.setenv(f"FLIGHT_RECORDER_{name}", value)
        with pytest.raises(fr.ConfigurationError, match=f"FLIGHT_RECORDER_{name}"):
            fr.instrument()
        with (
            fr.run(),
            pytest.raises(fr.IntentNotRecorded, match=f"FLIGHT_RECORDER_{name}"),
            fr.intent("deploy"),
        ):
            pytest.fail("the body ran")
    fr.instrument()
