"""The console and the command line, asked about every kind of target in the demo's repository."""

import html
import re
import shlex
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support import plain_http
from tests.support.cli import cli
from tests.support.server import ADMIN_TOKEN, Server
from tests.support.tokens import bearer
from tests.support.work_tree import git, make_work_tree, sha256_of

RUNBOOK, MEMORY = "docs/rollback.md", "memory/deploys.md"
CONFIG = '[console]\nrepositories = ["../other", "../site", "../absent"]\n'


@pytest.fixture(scope="module")
def console(stage):
    make_work_tree(stage.folder / "other")
    git(stage.repository, "tag", "--force", "v1")
    (stage.folder / "outside.txt").write_text("not in any clone\n")
    (stage.folder / "other/link.txt").symlink_to(stage.folder / "outside.txt")
    with (
        Server(stage.data, config=CONFIG) as server,
        plain_http.client(base_url=server.url, headers=bearer(ADMIN_TOKEN)) as client,
    ):
        yield lambda path, form=None, **query: client.request(
            "POST" if form else "GET", path, params=query, data=form
        )


@pytest.fixture(scope="module")
def names(stage):
    memory = (stage.repository / MEMORY).read_text()
    written = cli("explain", MEMORY, "--repo", stage.repository, "--data", stage.data, "--json").json
    return {
        "squash": git(stage.repository, "rev-parse", "HEAD"),
        "recorded": git(stage.repository, "rev-parse", "runbook"),
        "hash": sha256_of(memory),
        "hex": sha256_of(memory).removeprefix("sha256:"),
        "seq": written["runs"][0]["writes"][0]["record"]["seq"],
        "root": stage.repository,
        "page": stage.page_url,
        "host": urlsplit(stage.page_url).netloc,
    }


def on_command_line(stage, *arguments):
    return cli(*arguments, "--repo", stage.repository, "--data", stage.data, "--json").json


def linked(page, around, parameter):
    """The parameter of each link that directly follows a match of `around`."""
    addresses = re.findall(around + r'\s*<a [^>]*?href="([^"]*)"', page, re.S)
    return [parse_qs(urlsplit(html.unescape(address)).query)[parameter][0] for address in addresses]


def section(page, name):
    return page.partition(f'id="{name}"')[2].partition("</section>")[0]


def gap_count(page):
    return section(page, "unknown").count("<li")


@pytest.mark.parametrize(
    "target",
    [
        *("{squash}", "{recorded}", "runbook", "main..runbook", "{squash}~1..{squash}"),
        *("{squash:.8}", "v1", "v1^0", "main...runbook", "https://github.com/acme/site/commit/{squash}"),
        *(RUNBOOK, f"./{MEMORY}", f"{{root}}/{RUNBOOK}", f"file://{{root}}/{MEMORY}"),
        *(f"{RUNBOOK}:5", f"{RUNBOOK}:6", "{hash}", "{hash:.19}", "seq:{seq}", "docs/refunds.md"),
    ],
)
def test_explain(console, stage, names, target):
    target = target.format(**names)
    behind = explained_alike(console, stage, target)
    assert (not behind) == target.endswith((".md:6", "refunds.md"))
    # With no clone it may know less, but must then say that the target is not cleared.
    alone = console("/explain", target=target, repo="*").text
    assert "deploy-tips" in alone or "flight-recorder explain" in alone


def explained_alike(console, stage, target):
    answer, page = on_command_line(stage, "explain", target), console("/explain", target=target).text
    behind = {run["run"] for run in answer["runs"]}
    assert set(linked(page, r'class="panel origin">.*?<h2>(?:<span>.*?</span>)?', "id")) == behind
    assert set(linked(page, "<span>Upstream</span>", "id")) == {r["run"] for r in answer["upstream"]} - behind
    assert linked(section(page, "sources"), '<span class="text">', "target") == [
        source["path"] for source in answer["sources"]
    ]
    assert gap_count(page) == len(answer["unknown"])
    assert all(note in html.unescape(page) for note in answer["notes"])
    assert ("No recorded origin" in page) == (not behind)
    for run in answer["runs"]:
        header = page.partition(f'{run["run"]}&amp;owner=local">{run["purpose"]}</a>')[2].partition(
            "</header>"
        )[0]
        assert (">external<" in header) == run["taint"]["external"]
        assert all(flag.replace("_", " ") in header for flag in set(run["flags"]) - {"incomplete"})
    return behind


@pytest.mark.parametrize(
    "target",
    [
        *("{page}", "{host}", "http://{host}/*", "wiki://ops/rollback", "{hash}", "{hex:.12}"),
        *(MEMORY, f"{{root}}/{MEMORY}", f"file://{{root}}/{MEMORY}", "memory"),
    ],
)
def test_impact(console, stage, names, target):
    impact_alike(console, stage, names, target=target.format(**names))


def test_impact_of_part_of_a_name(console, stage, names):
    impact_alike(console, stage, names, match="DEPLOY-tips", since="1d", depth="1")


def test_files_that_were_renamed_or_removed_since(console, stage, names):
    site, unhooked = stage.repository, ("-c", "core.hooksPath=/dev/null")
    git(site, *unhooked, "switch", "--detach")
    aside = (site / MEMORY).rename(stage.folder / "aside.md")
    try:
        git(site, "mv", RUNBOOK, "docs/undo.md")
        git(site, *unhooked, "commit", "--message", "Tidy")
        for target in ("docs/undo.md", "docs/undo.md:5", RUNBOOK, MEMORY):
            assert explained_alike(console, stage, target), target
        for target in (MEMORY, names["page"]):
            impact_alike(console, stage, names, target=target)
    finally:
        aside.rename(site / MEMORY)
        git(site, *unhooked, "switch", "--force", "main")


def impact_alike(console, stage, names, **question):
    arguments = [value if name == "target" else f"--{name}={value}" for name, value in question.items()]
    answer, page = on_command_line(stage, "impact", *arguments), console("/impact", **question).text
    runs = page.split('<li class="affected">')[1:]
    assert len(runs) == len(answer["runs"]) > 0
    for shown, run in zip(runs, answer["runs"], strict=True):
        assert run["run"] in shown.partition("</a>")[0]
        commits = shown.partition("line commits")[2].partition("</li>")[0]
        assert re.findall(r'title="(\w+)"', commits) == run["commits"]
        assert linked(shown, "still in</span>", "target") == [file["path"] for file in run["still_in"]]
    assert names["squash"] in answer["runs"][-1]["commits"]
    assert f"<dt>Commits</dt><dd>{answer['totals']['commits']}</dd>" in page
    assert gap_count(page) == len(answer["unknown"])


def test_blame_names_each_lines_run_and_shows_no_text(console, stage):
    answer, page = on_command_line(stage, "blame", RUNBOOK), console("/blame", target=RUNBOOK).text
    runs = []
    for row in section(page, "lines").split("<tr>")[2:]:
        first, last = re.search(r">(\d+)(?:–(\d+))?</a>", row).groups()
        runs += (linked(row, '<td class="text">', "id") or [None]) * (int(last or first) - int(first) + 1)
    assert runs == [line["run"] for line in answer["lines"]] and any(runs)
    assert not [line for line in answer["lines"] if line["text"] and line["text"] in html.unescape(page)]


def test_a_suggested_command_works_as_printed(console, stage):
    page = console("/explain", target=f"{RUNBOOK}:5", repo="*").text
    _, *words = shlex.split(html.unescape(re.search("<pre>(.*)</pre>", page)[1]))
    assert stage.page_url in cli(*words, "--repo", stage.repository).stdout


def test_a_name_that_several_clones_have_says_so(console):
    page = console("/explain", target="HEAD").text
    assert "Look in site" in page and "cannot read the clone absent" in page
    assert "deploy-tips" in console("/explain", target="HEAD", repo="site").text


@pytest.mark.parametrize("path", ["/explain", "/impact", "/blame"])
def test_nothing_outside_the_clones_is_looked_at(console, stage, path):
    """The page for a file that is there is the same as for one that is not."""
    pairs = [("../outside.txt", "outside"), (f"{stage.folder}/outside.txt:1", "outside")]
    for target, name in [*pairs, ("link.txt", "link"), (".git/description", "description")]:
        there, absent = (console(path, target=each).text for each in (target, target.replace(name, "zzz")))
        assert there.replace(name, "zzz") == absent.replace(name, "zzz")
    assert console(path, target="a\0b").status_code < 500


def test_a_file_in_a_clone_is_marked_and_reviewed_as_the_commands_would(console, stage):
    def submit(path, act):
        page = console(path, target=MEMORY).text
        fields = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page))
        assert console(path, fields | {"act": act}, target=MEMORY).status_code == 303
        return fields

    def states():
        return [
            each["state"]
            for each in cli("findings", "--all", "--data", stage.data, "--json").json["findings"]
        ]

    submit("/impact", "suspect")
    [suspect] = cli("suspect", "list", "--data", stage.data, "--json").json["suspects"]
    assert (suspect["target"], "site" in suspect["repos"], states()) == (MEMORY, True, ["open"])
    assert sha256_of((stage.repository / MEMORY).read_text()).endswith(submit("/explain", "review")["sha256"])
    assert "admin vouched for it" in console("/explain", target=MEMORY).text
    submit("/explain", "withdraw")
    submit("/impact", "unsuspect")
    assert states() == ["suspect_removed"]
