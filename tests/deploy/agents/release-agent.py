from pathlib import Path
from queue import Queue

import flight_recorder as fr

tickets = Queue()
tickets.put("Release 2.4")


@fr.tool
def read_file(path):
    return Path(path).read_text()


@fr.tool
def search_wiki(query):
    return [{"id": "https://wiki.example.com/rollback", "title": "Rollback"}]


@fr.tool
def write_file(path, content):
    fr.gate_decision(fr.gate_request("publish notes"), effect="allow", by="usr_42")
    Path(path).write_text(content)


@fr.tool
def read_ticket():
    """Nothing shows where a queue's items came from, which is a gap."""
    return tickets.get()


with fr.run(principal="agt_release", on_behalf_of="usr_42", purpose="Draft the release notes"):
    read_file("docs/plan.md")
    read_file("later.md")
    search_wiki("rollback")
    read_ticket()
    fr.policy_denial("push_to_main", rule="protected-branch")
    write_file("notes.md", "private words")
