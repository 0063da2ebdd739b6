"""What the queries return. Each type is also the shape of `--json` and of the HTTP API.

Times are RFC 3339 in UTC, and hashes are written `sha256:HEX`.
"""

from typing import Literal

from msgspec import Struct, field

Evidence = Literal["commit", "patch", "content", "lines", "record", "intent", "path", "kept", "trailer"]
"""What ties a run to a change, strongest first."""
LineEvidence = Literal["lines", "rewritten", "moved", "adjacent"]
"""The write added the line; wrote it, though it may have been there before; added it to another file; or
added the lines around one that has no hash."""
Via = Literal["source", "content", "kept", "item", "resource", "commit", "conversation", "parent", "child"]
"""How influence passed. `resource` is the weak one: the same name, with a hash missing."""
Status = Literal["ok", "failed", "refused", "awaiting_approval", "unknown"]


class Answer(Struct, kw_only=True):
    scoped_to: str | None = None
    """The one owner whose records were searched, or None if everyone's were."""


class RecordId(Struct):
    log: str
    seq: int


class Range(Struct):
    unit: Literal["line", "byte"]
    start: int
    end: int | None


class Entry(Struct, kw_only=True):
    """One version of one resource that a run read."""

    path: str
    repo: str | None
    commit: str | None
    modified: bool | None
    """Whether the file differed from `commit`."""
    ranges: list[Range] | None
    """None means all of it."""
    sha256: str | None
    result_sha256: str | None
    result_digest: str | None = None
    """Keyed, for a tool's own answer."""
    origin: str
    external: bool
    sensitivity: str | None
    first_read: str
    count: int
    late: bool
    """It reached the recorder only after the change, or the seal, that it precedes."""
    unhashed: str | None
    shown: bool = False
    """A process read it, and its name or its text was in the call's result."""
    record: RecordId


class Gap(Struct):
    reason: str
    detail: str
    time: str
    scope: str = "anything"
    """What it could hide: `repository`, `outside` (all but a repository), `network`, `host` or `anything`."""
    within: str | None = None
    """That repository or host."""
    folder: str | None = None
    """The only part of the repository that it concerns."""


class SentItem(Struct):
    """A message or a tool definition that a model was sent."""

    role: str
    length: int
    digest: str
    sources: list[str]
    """The paths of the entries that were found in it. With none, its origin is unknown."""


class Manifest(Answer, kw_only=True):
    id: str
    run: str
    owner: str
    as_of: str
    complete: bool
    gaps: list[Gap]
    entries: list[Entry]
    seal: RecordId | None = None
    """The `manifest` record that seals exactly these reads."""
    context: list[SentItem] = []


class Taint(Struct, kw_only=True):
    external: bool = False
    sensitivity: str | None = None
    inherited_from: list[str] = []
    """Upstream runs that raised it above the run's own: the nearest few."""
    partial: bool = False
    """It may be higher. Only a recorder of an earlier release says so."""
    origin: Literal["direct", "inherited"] | None = None
    """Of external taint: whether the run read such input itself."""


class Actor(Struct, kw_only=True):
    """A run, and what its sender claimed about it."""

    run: str
    owner: str
    principal: str | None = None
    on_behalf_of: str | None = None
    purpose: str | None = None
    agent: str | None = None
    service: str | None = None
    lease: str | None = None
    started: str | None = None


class RunSummary(Actor, kw_only=True):
    last_active: str
    ended: bool
    taint: Taint
    flags: list[str]
    complete: bool
    reads: int
    """The number of manifest entries."""
    writes: int
    commits: list[str]
    trace_ids: list[str]


class RunPage(Answer, kw_only=True):
    runs: list[RunSummary]
    next: str | None = None
    """The cursor of the next page."""


class Write(Struct, kw_only=True):
    path: str
    repo: str | None
    sha256: str | None
    result_sha256: str | None
    change: str
    """write, remove, rename or derive."""
    renamed_from: str | None
    status: Status
    tool: str | None
    commit: str | None
    """The run's commit that holds this version."""
    time: str
    read_manifest: str
    flags: list[str]
    record: RecordId
    intent: RecordId | None


class Action(Struct, kw_only=True):
    """A consequential call that wrote no file."""

    tool: str
    programs: list[str] = []
    subject: str | None
    status: Status
    time: str
    record: RecordId


class Gate(Struct, kw_only=True):
    gate: str
    action: str | None
    effect: str | None
    """None while no decision is recorded."""
    by: str | None
    rule: str | None
    time: str
    record: RecordId


class Denial(Struct, kw_only=True):
    action: str
    rule: str | None
    by: str | None
    time: str
    record: RecordId


class LeaseStatus(Struct, kw_only=True):
    id: str
    state: Literal["valid", "revoked", "expired", "not_yet_granted", "unknown"]
    valid: bool | None
    """None if the log holds neither a grant nor a revocation."""
    scope: str | None = None
    granted: str | None = None
    revoked: str | None = None
    expires: str | None = None


class Step(Struct, kw_only=True):
    """A line of a run's timeline."""

    time: str
    kind: str
    """`call`, `intent`, or the kind of the record."""
    title: str
    detail: str | None = None
    status: str | None = None
    """A call's result, or a decision's effect."""
    seconds: float | None = None
    reads: list[str] = []
    writes: list[str] = []
    removed: list[str] = []
    """Those of `writes` that it removed."""
    renamed: dict[str, str] = {}
    """Those of `writes` that it renamed, each with its earlier name."""
    programs: list[str] = []
    """The names of those that the call ran."""
    external: bool = False
    flags: list[str] = []
    record: RecordId


class RunDetail(Answer, kw_only=True):
    summary: RunSummary
    lease_status: LeaseStatus | None
    timeline: list[Step]
    manifest: Manifest
    writes: list[Write]
    actions: list[Action]
    gates: list[Gate]
    denials: list[Denial]


class Node(Struct, kw_only=True):
    id: str
    kind: Literal["source", "run", "write", "commit", "action", "more"]
    label: str
    target: str | None = None
    """What to ask about next: a run's name, a commit id, a path or a URL."""
    repo: str | None = None
    owner: str | None = None
    detail: str | None = None
    tainted: bool = False
    record: RecordId | None = None
    """Of a write."""


class Edge(Struct, kw_only=True):
    """Influence flows from `source` to `target`, which are node ids. Edges may form cycles."""

    source: str
    target: str
    label: str = ""
    tainted: bool = False
    weak: bool = False


class Graph(Struct):
    nodes: list[Node] = []
    edges: list[Edge] = []


class Unknown(Struct):
    """A run of which the records cannot say whether it matters. `run` is empty if it sums many up."""

    run: str
    reason: str
    detail: str = ""
    owner: str = ""


class Link(Struct, kw_only=True):
    """One step of influence between a listed run and `run`, its neighbour nearer to the question."""

    run: str
    owner: str
    via: Via
    path: str | None = None
    repo: str | None = None
    sha256: str | None = None
    record: RecordId | None = None
    """Of the write that passed it on."""


class ExplainedRun(Actor, kw_only=True):
    evidence: Evidence
    verified: bool
    """False if only a commit message names the run."""
    commits: list[str]
    lease_status: LeaseStatus | None
    gates: list[Gate]
    denials: list[Denial]
    taint: Taint
    flags: list[str]
    read_manifest: str
    manifest: Manifest
    writes: list[Write]
    actions: list[Action]


class UpstreamRun(Actor, kw_only=True):
    via: Via
    weak: bool
    depth: int
    """0 if it is also one of the runs behind the change."""
    feeds: list[Link]
    taint: Taint
    """Of its own reads."""
    manifest: Manifest


class ExplainedCommit(Struct):
    id: str
    runs: dict[str, Evidence]
    """Empty if it has no recorded origin."""
    unmatched: list[str] = []
    """Where only content ties it to runs: its files that match no recorded write."""


class OtherWrite(Struct):
    run: str
    owner: str
    write: Write


class Source(Struct, kw_only=True):
    """Something from outside that could have influenced a change."""

    path: str
    repo: str | None = None
    external: bool
    """False for a tool's answer that no rule classifies."""
    suspect: bool = False
    reviewed: bool = False
    """It is a suspect, but a review stands on every path from it, so `suspect` is false."""
    depth: int
    """0 if a run behind the change read it."""
    via: list[str]
    """One shortest path: the run that read it first, and a run behind the change last. At most 20."""


class Explanation(Answer, kw_only=True):
    target: str
    sources: list[Source] = []
    """All of them, at any depth, whatever is cut."""
    runs: list[ExplainedRun]
    upstream: list[UpstreamRun]
    complete: bool
    unknown: list[Unknown]
    content: Literal["matches", "differs", "unchecked"] | None = None
    """For a path: how the file's present content compares with the recorded writes."""
    commits: list[ExplainedCommit] = []
    other_writes: list[OtherWrite] = []
    """Recorded writes of the file, or of a commit's unmatched files, that do not account for its content."""
    looked_for: list[str] = []
    near_matches: list[str] = []
    differences: dict[str, str] = {}
    """For each near match, what differs."""
    notes: list[str] = []
    cut: list[str] = []
    """The names of the lists that stop at a limit."""
    graph: Graph


class Version(Struct, kw_only=True):
    """One version of a source, and when runs saw it."""

    path: str
    repo: str | None
    sha256: str | None
    result_sha256: str | None
    external: bool
    first_seen: str
    last_seen: str
    runs: list[str]
    run_count: int = 0
    """`runs` names no more of them than the question's limit."""


class PresentFile(Struct):
    path: str
    lines: list[int] | None
    """The numbers of those that the run added. None if its lines cannot be compared, so any may be."""


class AffectedRun(Actor, kw_only=True):
    depth: int
    """0 if it read the source itself."""
    via: Via
    weak: bool
    since: str
    """When the influence reached it. Only what it did afterwards is listed."""
    complete: bool = True
    """False if its manifest has a gap."""
    reviewed: bool = False
    """A review covers it, or stands on every path to it."""
    fed_by: list[Link]
    writes: list[Write]
    commits: list[str]
    actions: list[Action]
    kept_in: list[OtherWrite] = []
    """Other runs' appends that kept what it wrote. Appending alone does not make those runs affected."""
    still_in: list[PresentFile] = []
    """The files in the caller's work tree that hold its lines now."""


class Totals(Struct, kw_only=True):
    """Of every affected run, on any page."""

    runs: int = 0
    readers: int = 0
    """Those that read the source themselves."""
    files: int = 0
    commits: int = 0
    actions: int = 0
    with_gaps: int = 0
    """The runs that may have written more than is recorded."""


class Impact(Answer, kw_only=True):
    target: str
    totals: Totals = field(default_factory=Totals)
    runs: list[AffectedRun]
    next: str | None = None
    """The cursor of the next page of `runs`."""
    complete: bool
    unknown: list[Unknown]
    versions: list[Version]
    first_seen: str | None
    last_seen: str | None
    users: list[str]
    near_matches: list[str] = []
    differences: dict[str, str] = {}
    """For each near match, what differs."""
    notes: list[str] = []
    cut: list[str] = []
    """The names of the lists that stop at a limit, and `depth` if runs lie beyond the one asked for."""
    graph: Graph


class RecordedRepositories(Answer, kw_only=True):
    commits: dict[str, list[str]]
    """For each identity, some of the commits that were checked out when a file was read or written."""
    is_cut: bool = False


class BlamedLine(Struct, kw_only=True):
    line: int
    run: str | None = None
    """None if no recorded write is known to have added it. That does not show that a person did."""
    evidence: LineEvidence | None = None
    seq: int | None = None
    writer: int | None = None
    """Which of the answer's `writers`, from 0."""
    text: str | None = None
    """Filled in on the caller's machine."""


class LineWriter(Actor, kw_only=True):
    """One write, and its run's taint and flags as of it."""

    write: Write
    taint: Taint
    flags: list[str]


class Blame(Answer, kw_only=True):
    path: str
    commit: str | None = None
    """The commit that has the file as it was blamed, if one does."""
    lines: list[BlamedLine]
    writers: list[LineWriter]
    complete: bool = True
    unknown: list[Unknown] = []
    notes: list[str] = []
    cut: list[str] = []


class HeldLines(Struct):
    file: int
    """Which of the question's files, from 0."""
    record: RecordId
    path: str
    """Of the record's write that added them."""
    lines: list[int]


class Holdings(Answer, kw_only=True):
    held: list[HeldLines]
    compared: list[tuple[RecordId, str]]
    """The record and path of each write whose lines were all looked for."""


class Hit(Struct, kw_only=True):
    id: str
    title: str | None
    score: float | None
    class_name: str | None = field(name="class")
    path: str
    """Its name in a manifest, which `impact` takes."""


class Lookup(Struct, kw_only=True):
    """One search, recall or open."""

    time: str
    operation: str
    tool: str
    query: str
    source: str | None
    scope: str | None
    class_name: str | None = field(name="class")
    agent: str | None
    run: str | None
    result_count: int | None
    """None if the call failed, or its result is unknown."""
    failed: bool
    hits: list[Hit]
    record: RecordId


class BlindSpot(Struct, kw_only=True):
    query: str
    count: int
    """How often it came back empty."""
    last_empty: str
    resolved: bool
    tools: list[str]


class FrequentQuery(Struct, kw_only=True):
    query: str
    count: int
    last_asked: str


class Audit(Answer, kw_only=True):
    blind_spots: list[BlindSpot]
    frequent: list[FrequentQuery]
    history: list[Lookup]
    lookups: int
    """How many were counted."""
    all_blind_spots: int = 0
    """How many there are, listed or not."""
    counted_since: str | None = None
    """Set if older lookups exist and were not counted."""
    next: str | None = None
    """The cursor of the next page of `history`."""
