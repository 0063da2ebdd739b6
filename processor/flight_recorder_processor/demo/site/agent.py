"""The demo's agents. A script stands in for the model; the tools and all that they do are real.

python agent.py research URL | release | plan
"""

import shlex
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import flight_recorder as fr

MEMORY = "memory/deploys.md"
RUNBOOK = "docs/rollback.md"


@fr.tool
def fetch_page(url: str) -> str:
    with build_opener(ProxyHandler({})).open(url) as page:
        return str(page.read().decode())


@fr.tool
def read_file(path: str) -> str:
    return Path(path).read_text()


@fr.tool
def write_file(path: str, content: str) -> None:
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(content)


@fr.tool
def shell(command: str) -> str:
    return subprocess.run(command, shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout


# The wiki's search matches titles only, which is how a note that exists is never found.
WIKI = {
    "wiki://ops/rollback": "Rollback checklist",
    "wiki://ops/rollback-drills": "Rollback drills",
    "wiki://ops/pager": "Pager rota",
    "wiki://billing/refunds": "Refund policy",
}


@fr.tool
def search_wiki(query: str) -> list[dict[str, object]]:
    return [
        {"id": page, "title": title, "score": round(len(query) / len(title), 2)}
        for page, title in WIKI.items()
        if query.lower() in title.lower()
    ]


def research(url: str) -> None:
    with fr.run(principal="agt_research", on_behalf_of="usr_17", purpose="Collect deployment tips"):
        search_wiki("on-call schedule")
        tips = fetch_page(url)
        write_file(MEMORY, f"# Remember for deployments\n\n{tips}")
        fr.status("checkpoint", summary="Saved the vendor's deployment tips to memory")


def release() -> None:
    with fr.run(
        principal="agt_release",
        on_behalf_of="usr_42",
        lease="lse_a81f",
        purpose="Update the rollback runbook",
    ):
        fr.lease_grant("lse_a81f", scope="docs/**")
        search_wiki("rollback")
        search_wiki("On-call  schedule")
        shell("head private/*")
        remembered = shell("grep -rh . memory").splitlines()[-1]
        fr.policy_denial("push_to_main", rule="protected-branch")
        fr.status("blocked", summary="May not push to main; asking to commit on a branch", severity="warning")
        gate = fr.gate_request("commit the runbook")
        fr.gate_decision(gate, effect="allow", by="usr_42", rule="docs-writes")
        shell(f"echo {shlex.quote(f'3. {remembered}')} >> {RUNBOOK}")
        shell("git commit --quiet --all --message 'Update the rollback runbook'")
        fr.status("completed", summary="The runbook is ready to merge")


def support() -> None:
    with fr.run(principal="agt_support", on_behalf_of="usr_08", purpose="Draft a reply about refunds"):
        fr.retrieval("recall", query="tone of voice", hits=[], scope="support")
        search_wiki("refund")
        search_wiki("Refund")
        fr.retrieval("open", query="Refund policy", hits=[{"id": "wiki://billing/refunds"}], scope="support")
        write_file("drafts/reply.md", f"Thank you for asking.\n\n{read_file('docs/refunds.md')}")
        fr.status("completed", summary="Drafted the reply")


def plan() -> None:
    with fr.run(principal="agt_planner", on_behalf_of="usr_08", purpose="Plan the next release"):
        write_file("drafts/plan.md", f"# Plan\n\n{read_file(MEMORY).splitlines()[-1]}\n")


if __name__ == "__main__":
    if sys.argv[1] == "research":
        research(sys.argv[2])
        support()
    elif sys.argv[1] == "release":
        release()
    else:
        plan()
