"""A target is found however people spell it, and a miss says what came near."""

import json
import unicodedata

import pytest

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.provenance.queries import registry
from flight_recorder_proto.resources import split_url
from tests.support.cli import cli
from tests.support.histories import access, names, sha

COMPOSED = "docs/Übersicht.md"
DECOMPOSED = unicodedata.normalize("NFD", COMPOSED)
HASH = sha("the overview").hex()
COMMIT = "4be07d1c" * 5


@pytest.mark.parametrize("recorded", [COMPOSED, DECOMPOSED])
def test_a_file(history, recorded):
    with history.run("writer") as run:
        run.write(recorded, "the overview")
    with history.run("reader") as run:
        run.read(recorded, "the overview")
    paths = [COMPOSED, DECOMPOSED, f"./{COMPOSED}", "Übersicht.md", f"/srv/site/{COMPOSED}"]
    for target in [*paths, f"sha256:{HASH[:12]}", f"SHA256:{HASH[:9].upper()}…", HASH[:12], HASH]:
        found = names(history.explain(target).runs), names(history.impact(target).runs)
        assert found == (["writer"], ["reader"]), target
    assert history.explain(f"sha256:{HASH[:12]}", caller="usr_9").runs == []


def test_a_bare_name_is_not_taken_for_a_guess(history, data, tmp_path):
    for folder in ("a", "b"):
        with history.run(folder) as run:
            run.read(f"{folder}/notes.md")
            run.write(f"{folder}/notes.md", f"notes of {folder}")
            run.write(f"{folder}/only_{folder}.md", f"only in {folder}")
    answer = history.explain("notes.md")
    assert (answer.runs, answer.near_matches) == ([], ["a/notes.md", "b/notes.md"])
    reached = history.impact("notes.md")
    assert names(reached.runs) == ["a", "b"] and "a/notes.md, b/notes.md" in reached.notes[0]
    assert cli("explain", "only_a.md", "--data", data, cwd=tmp_path).code == 0
    (tmp_path / "only_a.md").write_text("a person's own file")
    missed = cli("explain", "only_a.md", "--data", data, cwd=tmp_path)
    assert missed.code == 3 and "a/only_a.md  the folder differs" in missed.stdout


def test_a_hash_that_is_too_short_to_tell(history):
    with history.run("run_a") as run:
        for ending in (b"a", b"b"):
            run.fact("KIND_READS", reads=[access("a.md", sha256=b"\xab" * 6 + ending * 26)])
    for target, message in (("sha256:" + "ab" * 6, "Several"), ("sha256:abab", "8 to 64")):
        with pytest.raises(BadInput, match=message):
            history.impact(target)


def test_a_page(history):
    read = {
        "plain": "https://example.com/post",
        "numbered": "https://example.com/item?id=7",
        "other_number": "https://example.com/item?id=8",
        "tracked": "https://example.com/item?id=7&utm_source=mail",
        "accented": "https://example.com/café",
    }
    for name, url in read.items():
        stored, whole = split_url(url)
        with history.run(name) as run:
            run.read(
                stored, identity=history.recorder.digest_key.digest("identity", whole) if whole else None
            )
    for target, expected in {
        "https://example.com/post?utm_source=chat&fbclid=x1#top": ["plain"],
        "https://example.com/item?gclid=1&id=7": ["numbered", "tracked"],
        "https://example.com/cafe%CC%81": ["accented"],
    }.items():
        assert names(history.impact(target).runs) == expected
    missed = history.impact("http://www.example.com/post")
    assert missed.differences["https://example.com/post"] == "the scheme and host differ"


def test_a_commit_by_its_address_on_a_forge(history, data, tmp_path):
    with history.run("committer") as run:
        run.fact("KIND_COMMIT", commit={"id": COMMIT}, writes=[access("a.md", "some text")])
    addresses = [
        f"https://github.com/acme/site/commit/{COMMIT}#diff-1",
        f"https://github.com/acme/site/pull/7/commits/{COMMIT}",
        f"https://gitlab.example/acme/site/-/commit/{COMMIT[:8]}?view=parallel",
    ]
    assert [names(history.explain(address).runs) for address in addresses] == [["committer"]] * 3
    assert cli("explain", addresses[0], "--data", data, cwd=tmp_path).code == 0


@pytest.mark.parametrize(
    ("target", "repos", "difference"),
    [
        ("docs/PLAN.md", [], "the letter case differs"),
        ("docs/plan.txt", [], "the extension differs"),
        ("docs/plan.md", ["example.com/acme/fork"], "in the repository example.com/acme/site"),
    ],
)
def test_a_miss_says_what_differed(history, target, repos, difference):
    with history.run("run_a") as run:
        run.read("docs/plan.md", "the plan")
        run.write("docs/plan.md", "a better plan")
    place = {"path": target, "repos": repos}
    for answer in (history.explain(target, file={"place": place}), history.impact(target, place=place)):
        assert (answer.runs, answer.differences) == ([], {"docs/plan.md": difference})
    assert history.explain(target, caller="usr_9").near_matches == []


def test_an_owner_by_address(history, data, tmp_path):
    owner = history.recorder.digest_key.pseudonym("ann@example.com")
    for each in (owner, "usr_2"):
        with history.run("run_a", each) as run:
            run.search("rollback", 0)
    history.recorder.writer.checkpoint()
    address = "Ann@Example.com"
    assert [run.owner for run in history.runs(owner=address).runs] == [owner]
    assert history.manifest("run_a", owner=address, caller=owner).owner == owner
    assert history.ask(registry.TIMELINE, run="run_a", owner=address).summary.owner == owner
    assert json.loads(cli("audit", "--owner", address, "--json", "--data", data).stdout)["lookups"] == 1
    assert cli("bundle", "run_a", "--owner", address, "--data", data).code == 0
