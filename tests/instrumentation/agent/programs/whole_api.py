from pathlib import Path

import flight_recorder as fr

fr.instrument()


@fr.tool
def read_all():
    return sum(len(path.read_text()) for path in Path("many").iterdir())


with fr.run(principal="agt_release", on_behalf_of="usr_42", lease="lse_a81f", purpose="Draft notes") as run:
    print(run.id)
    fr.read("docs/plan.md", lines=(1, 40))
    fr.retrieval("search", query="an unanswered question", hits=[], scope="wiki")
    fr.lease_grant("lse_a81f", scope="docs/**")
    fr.lease_revoke("lse_old")
    gate = fr.gate_request("publish notes")
    fr.gate_decision(gate, effect="allow", by="usr_42", rule="docs-writes")
    fr.policy_denial("delete_repo", rule="no-deletes")
    fr.derivation("summary.md", sources=["docs/plan.md"])
    fr.forget("memory://42")
    read_all()
    with fr.intent("deploy", subject="prod"):
        Path("deployed.md").write_text(run.id)
