"""An agent that makes one fact of every kind. Its argument names the run and the file that it writes."""

import sys
from pathlib import Path

import flight_recorder as fr

name = sys.argv[1]


@fr.tool
def write_file(path, content):
    Path(path).write_text(content)


with fr.run(id=f"run_{name}", principal="agt_release", on_behalf_of="user@example.com", lease="lse_1"):
    fr.lease_grant("lse_1", scope="*.md")
    fr.read("plan.md", lines=(1, 2))
    fr.read("https://example.com/post?id=7", content="a page", external=True)
    for _ in range(2):
        fr.retrieval("search", query=f"rollback {name}", hits=[], scope="wiki")
    fr.gate_decision(fr.gate_request("publish"), effect="allow", by="usr_42", rule="docs-writes")
    write_file(f"{name}.md", f"The notes of the run named {name}.\n")
    fr.derivation(f"memory://{name}", sources=["plan.md"])
    fr.policy_denial("delete_repo", rule="no-deletes")
    fr.forget("memory://old")
    fr.lease_revoke("lse_1")
    fr.status("checkpoint", summary=f"{name} is done", dedupe_key=name)
