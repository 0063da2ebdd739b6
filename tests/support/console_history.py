"""A long history with each shape of lineage that a page could get wrong."""

from flight_recorder_proto import record_pb2 as pb
from tests.support.histories import PAGE, access, sha

JAPANESE = "デプロイ\u3000手順\xa0👩\u200d💻"
APPENDED, DEEP = "https://appended.example/post", "https://deep.example/post"
COMMIT = "c0ffee" + "0" * 34
CHAIN = 70
BLIND_SPOTS = 55


def tell(history):
    for story in (_append, _crowd, _chain, _namesakes, _approvals, _large_run, _lookups):
        story(history)


def _append(history):
    first, second = "notes\n" * 9 + "from the page\n", "notes\n" * 9 + "from the page\nand more\n"
    with history.run("first_appender", principal="agt_a", on_behalf_of="usr_7") as run:
        run.read(APPENDED, "the page")
        run.write("log.md", first, kept_sha256=sha("notes\n" * 9))
    with history.run("second_appender", principal="agt_b") as run:
        run.write("log.md", second, kept_sha256=sha(first))
        run.fact(pb.KIND_COMMIT, commit=pb.Commit(id=COMMIT), writes=[access("log.md", second)])


def _crowd(history):
    """Of the forty runs that feed one, the last read the page. A clean run then replaces its file."""
    for number in range(40):
        with history.run(f"feeder_{number}") as run:
            if number == 39:
                run.read(PAGE, "the poison")
            run.write(f"parts/{number}.md", f"part {number} of the report")
    with history.run("gatherer", principal="agt_report", purpose="Gather the report") as run:
        for number in range(40):
            run.read(f"parts/{number}.md", f"part {number} of the report")
        run.write("report.md", "the whole report")
    with history.run("replacer") as run:
        run.write("parts/39.md", "a clean part of the report")


def _chain(history):
    for number in range(CHAIN):
        with history.run(f"link_{number}") as run:
            run.read(f"chain/{number - 1}.md" if number else DEEP, f"link number {number - 1}")
            run.write(f"chain/{number}.md", f"link number {number}")


def _namesakes(history):
    for owner in ("ann", "ben"):
        with history.run("nightly", owner, principal="agt_nightly") as run:
            run.read("https://shared.example/doc?id=REDACTED", "the same page")
            run.write(f"{owner}.md", f"the summary of {owner}")


def _approvals(history):
    with history.run("tidier", principal="agt_tidy") as run:
        for gate in ("one", "two"):
            decision = pb.Decision(gate=gate, action="deploy", effect="allow", by="usr_9")
            run.fact(pb.KIND_GATE_DECISION, decision=decision)
        run.read("rules.md", "the rules")
        sent = [
            pb.ContextItem(role="system", digest=pb.Digest(hmac=b"s" * 16, length=120)),
            pb.ContextItem(role="user", digest=pb.Digest(hmac=b"u" * 16, length=40)),
        ]
        sent[0].sources.add(path="rules.md")
        run.fact(pb.KIND_READS, context=sent)
        run.write("old.md", change=pb.Access.CHANGE_REMOVE)
        run.write("new.md", "moved text here", change=pb.Access.CHANGE_RENAME, renamed_from="draft.md")


def _large_run(history):
    with history.run("large") as run:
        run.fact(pb.KIND_READS, reads=[access(f"src/{number}.py", f"code {number}") for number in range(450)])
        run.write("large.md", "what the large run wrote")


def _lookups(history):
    with history.run("seeker", agent="A" * 120, on_behalf_of="usr_70", purpose=JAPANESE) as run:
        run.search("where the runbook is kept", 30, class_name="C" * 120, hits=[pb.Retrieval.Hit(id="a")])
    alice = history.recorder.digest_key.pseudonym("alice@example.com")
    with history.run("asker", agent="asker", on_behalf_of=alice) as run:
        run.fact(pb.KIND_READS, pb.Erasable(names=[{"key": alice, "value": "alice@example.com"}]))
        for _ in range(2):
            run.search("orders of [masked:email]", 0, "ask_wiki")
        for number in range(2 * BLIND_SPOTS):
            run.search(f"question {number // 2}", 0, "ask_wiki", scope="ops")
        run.search(f"question {BLIND_SPOTS - 1}", 3, "ask_wiki", scope="billing")
