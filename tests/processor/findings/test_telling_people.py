"""The commands against a real recorder, and what its destinations get."""

import json
from pathlib import Path

import jsonschema
import pytest
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

from flight_recorder_processor.control.responder import AGENT_VARIABLES
from flight_recorder_processor.export.formats.ocsf import OCSF_VERSION
from tests.support import otlp, plain_http
from tests.support.cli import cli
from tests.support.destinations import HttpStub, forward
from tests.support.environment import wait_for
from tests.support.histories import PAGE
from tests.support.server import Server
from tests.support.tokens import bearer, create_token

NOISY_NAME = "<!channel> `x` & @here\nnext"


def test_every_format_tells_of_a_finding_and_the_past_is_one_alert(incident, monkeypatch):
    for number in range(12):
        with incident.run(f"past_{number}") as run:
            run.read(PAGE)
    incident.suspect(PAGE, reason="an erasable reason")
    with incident.run(NOISY_NAME, principal="agt_coder", on_behalf_of="usr_1") as run:
        incident.now = incident.recorder.writer.clock()
        run.read(PAGE)
        run.act("send_email")
    assert len(incident.findings()) == 13

    monkeypatch.setenv("HOOK_SECRET", "a secret for the test")
    with HttpStub() as chat, HttpStub() as hook, HttpStub() as traces:
        forward(incident.recorder, f'type="webhook"\nname="chat"\nformat="text"\nurl="{chat.url}"')
        forward(incident.recorder, f'type="webhook"\nurl="{hook.url}"\nsecret={{env="HOOK_SECRET"}}')
        forward(incident.recorder, f'type="otlp"\nurl="{traces.url}"')
    [message] = [json.loads(request.body) for request in chat.taken]
    summary, single = message["text"].split("\n")
    assert summary.startswith(f"[high] 12 earlier runs were reached by a suspect source. Source: `{PAGE}`")
    assert "Run: `&lt;!channel&gt; 'x' &amp; @here\\nnext`; Agent: `agt_coder`; User: `usr_1`" in single
    assert "Action: `send_email` http://127.0.0.1:4318/run?id=%3C" in single
    assert message["unfurl_links"] is False

    assert not any(b"erasable reason" in request.body for request in hook.taken + traces.taken)
    events = [event for request in hook.taken for event in json.loads(request.body)["events"]]
    detections = [event for event in events if event["class_uid"] == 2004]
    schema = OcsfJsonSchemaEmbedded(get_ocsf_schema(version=OCSF_VERSION)).get_class_schema(
        "detection_finding"
    )
    for event in detections:
        jsonschema.validate(event, schema)
    assert [(event["severity"], event.get("count")) for event in detections] == [("High", 12), ("High", None)]
    assert detections[1]["evidences"][0]["actor"]["user"] == {"uid": "usr_1"}

    spans = [span for span in traces.spans if span.name == "finding suspect"]
    assert (len(spans), spans[1].trace_id) == (2, run.stream)
    options = (
        "--format",
        "cef",
        "--kind",
        "finding",
        "--run",
        NOISY_NAME,
        "--data",
        incident.recorder.config.data,
    )
    [cef] = cli("export", *options).stdout.splitlines()
    assert "|finding:suspect|A run was reached by a suspect source|8|" in cef
    assert all(part in cef for part in ("suser=usr_1", "act=send_email", f"request={PAGE}"))


def test_a_responder_marks_and_reviews_through_a_running_recorder(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Server(data) as server, plain_http.client(base_url=server.url) as client:
        tokens = {role: create_token(data, f"{role}-token", role) for role in ("ingest", "audit", "respond")}

        def remote(*arguments, role="respond"):
            return cli(*arguments, "--url", server.url, "--token", tokens[role])

        def open_count():
            lines = client.get("/metrics", headers=bearer(tokens["audit"])).text.splitlines()
            return sum(
                float(line.split()[-1]) for line in lines if line.startswith("flight_recorder_findings_open")
            )

        assert [remote("suspect", "add", PAGE, role=role).code for role in ("ingest", "audit")] == [4, 4]
        assert "needs a respond token" in cli("suspect", "add", PAGE, "--url", server.url).stderr
        assert "No run has read it" in remote("suspect", "add", PAGE, "--reason", "hidden text").stdout
        assert "already" in cli("suspect", "add", PAGE, "--data", data).stdout
        [suspect] = remote("suspect", "list", "--json", role="audit").json["suspects"]
        assert (suspect["target"], suspect["reason"], suspect["by"]) == (PAGE, "hidden text", "respond-token")

        spans = otlp.request(otlp.tool_span("fetch_url", {"url": PAGE})).SerializeToString()
        client.post("/v1/traces", content=spans, headers=otlp.PROTOBUF).raise_for_status()
        [finding] = wait_for(lambda: remote("findings", "--json").json["findings"], "a finding")
        assert finding["link"] == f"{server.url}/run?id={finding['run']}&owner=local"
        assert (open_count(), "1 open finding." in remote("findings").stdout) == (1, True)

        assert remote("review", finding["run"], "--note", "harmless").code == 0
        assert (open_count(), remote("findings").stdout) == (0, "No finding is open.\n")
        assert "respond-token: harmless" in remote("findings", "--all").stdout
        assert cli("forget", "--run", finding["run"], "--yes", "--data", data).code == 0
        assert remote("findings", "--all", "--json").json["findings"][0]["review"]["note"] is None

        assert cli("forget", "--subject", "respond-token", "--yes", "--data", data).code == 0
        assert remote("suspect", "list", "--json").json["suspects"][0]["reason"] is None

        Path("memory.md").write_text("as it was reviewed")
        reviewed = remote("review", "memory.md", "--json").json["sha256"]
        Path("memory.md").write_text("as it is now")
        assert remote("review", "memory.md", "--withdraw", "--json").json["sha256"] == reviewed
        assert remote("review", "no-such-thing").code == 3
        assert "no longer suspect" in remote("suspect", "remove", PAGE).stdout
        assert cli("verify", "--data", data).code == 0


@pytest.mark.parametrize("variable", AGENT_VARIABLES)
def test_an_agent_cannot_clear_itself(incident, monkeypatch, variable):
    monkeypatch.setenv(variable, "1")
    for command in (["review", "run_1"], ["suspect", "remove", PAGE]):
        refused = cli(*command, "--data", incident.recorder.config.data)
        assert (refused.code, variable in refused.stderr) == (4, True)
