"""What a call's name and arguments say that it will read and write."""

import posixpath
from typing import Any

from flight_recorder_proto.record_pb2 import Access, Call, Gap
from flight_recorder_proto.resources import WEB_SCHEMES, is_url, without_file_scheme
from flight_recorder_proto.tools.answers import answer_of
from flight_recorder_proto.tools.arguments import (
    BARE,
    CONTENT_KEYS,
    Arguments,
    configured,
    could_be_path,
    is_cut,
    query_in,
    read_arguments,
    resources_in,
    text_under,
)
from flight_recorder_proto.tools.commands import command_accesses
from flight_recorder_proto.tools.patches import edits_of_hunks, patched_files
from flight_recorder_proto.tools.plans import Edit, Plan, PlannedRead, PlannedWrite
from flight_recorder_proto.tools.profiles import Profile
from flight_recorder_proto.tools.ranges import ranges_in
from flight_recorder_proto.tools.rules import Action

_EDIT_KEYS = ("newstring", "newstr", "newtext", "newcontent", "newsource", "replacement", "patch", "diff")
_OLD_KEYS = ("oldstring", "oldstr", "oldtext", "oldcontent", "oldsource")
_SOURCE_KEYS = ("source", "src", "from", "sourcepath", "srcpath", "frompath", "oldpath", "oldname", "path")
_DESTINATION_KEYS = ("destination", "dest", "dst", "to", "target", "newname", "second")
_OUTPUT_PREFIXES = ("output", "out", "dest", "dst", "save", "new", "to")
# One tool that does several things, chosen by an argument.
_SUBCOMMANDS: dict[str, Action] = {
    **dict.fromkeys(("view", "read", "get", "list"), "read"),
    **dict.fromkeys(("create", "write", "w", "wb"), "write"),
    **dict.fromkeys(("str_replace", "insert", "append", "a", "ab", "a+", "at", "edit", "undo_edit"), "edit"),
    **dict.fromkeys(("delete", "remove"), "remove"),
}
_CHANGES_IN_PLACE = ("update", "put", "patch", "edit", "modify", "replace", "delete", "remove")
_PLAINLY_SEARCHES = ("search", "websearch", "grep", "glob", "retrieve", "retriever", "retrieval")
# A tool so named may run its query, or pass it on, rather than search with it.
_NOT_SEARCHES = frozenset(
    {"sql", "graphql", "run", "exec", "execute", "send", "post", "submit", "set", "add", "log", "rewrite"}
)


def plan_call(profile: Profile, arguments: Arguments, cut_at: int | None = None) -> Plan:
    """`cut_at` is the length at which the call's reporter cuts an argument. Hits come with the result."""
    return _Planner(profile, arguments, cut_at).plan()


class _Planner:
    def __init__(self, profile: Profile, arguments: Arguments, cut_at: int | None) -> None:
        self._plan = Plan()
        self._profile = profile
        self._arguments = arguments
        self._named = arguments.named
        self._cut_at = cut_at

    def plan(self) -> Plan:
        if self._arguments.cut:
            self._gap(Gap.REASON_TRUNCATED)
        action = self._plan.action = self._action()
        match action:
            case "search" if self._only_looks_up():
                self._plan.action = "read"
                self._plan_reads("read")
            case "search" | "recall":
                if "grep" in self._profile.words and not self._profile.rule.target:
                    self._plan_searched_files()
                target = self._profile.rule.target
                self._plan.query = (
                    " ".join(configured(self._arguments, target)) if target else query_in(self._named)
                )
            case "read" | "open" | "fetch":
                self._plan_reads(action)
                if action == "open" and not self._targets():
                    self._plan.query = self._id_opened()
            case "write" | "edit" | "remove":
                self._plan_writes(action)
            case "rename":
                self._plan_transfer(renames=True)
            case "shell":
                self._plan_shell()
            case None:
                self._plan_unknown()
        return self._plan

    def _id_opened(self) -> str | None:
        keys = "id", *(f"{word}id" for word in sorted(self._profile.words))
        ids = map(self._named.get, keys)
        return next((str(each) for each in ids if isinstance(each, str | int)), None)

    def _only_looks_up(self) -> bool:
        """The argument of `lookup_customer(number)` is content, not a query."""
        profile = self._profile
        is_plainly_search = profile.rule.action or not profile.words.isdisjoint(_PLAINLY_SEARCHES)
        return not is_plainly_search and query_in(self._named, any_name=False) is None

    def _action(self) -> Action | None:
        action, named = self._profile.action, self._named
        if self._profile.rule.action or action == "shell":
            return action
        # To a tool that only reads, `action="delete"` is a filter.
        chooses = (
            len(named) > 1 and self._profile.effect != Call.EFFECT_READ and action not in ("search", "recall")
        )
        if chooses and (chosen := text_under(named, "command", "action", "operation", "mode")):
            action = _SUBCOMMANDS.get(chosen.lower(), action)
        if action == "edit" and named.get("type") == "delete_file":  # OpenAI's `apply_patch`
            return "remove"
        if action in ("write", "edit", "remove", "rename") and named.get("dryrun") is True:
            return "read"
        if (
            action in ("read", "open", "fetch", None)
            and ("query" in named or "q" in named)
            and not self._targets()
        ):
            return "search" if action or self._profile.words.isdisjoint(_NOT_SEARCHES) else None
        if action == "write" and (named.get("append") is True or any(key in named for key in _EDIT_KEYS)):
            return "edit"
        return action

    def _targets(self) -> list[str]:
        rule = self._profile.rule
        if rule.target:
            return [
                rule.prefix + text for text in configured(self._arguments, rule.target) if could_be_path(text)
            ]
        return resources_in(self._named, of_files=self._profile.of_files)

    def _plan_reads(self, action: Action) -> None:
        targets = self._targets()
        ranges = ranges_in(self._named) if action != "fetch" else ()
        for target in targets:
            read = self._read(target, external=action == "fetch" and not target.startswith("file:"))
            if ranges and read is not None and not is_url(without_file_scheme(target.strip())):
                read.ranges = ranges
        if targets:
            return
        if self._profile.of_files or self._profile.rule.target or self._profile.words & {"url", "webpage"}:
            self._gap(Gap.REASON_NO_ARGUMENTS)
        elif self._profile.rule.reads is None:
            self._plan.reads.append(answer_of(self._profile))

    def _plan_searched_files(self) -> None:
        for target in resources_in(self._named, of_files=False):
            self._read(target)

    def _plan_writes(self, action: Action) -> None:
        rule = self._profile.rule
        patch = (
            text_under(self._named, "patch", "input", "diff", BARE)
            if "patch" in self._profile.words
            else None
        )
        if patch and self._plan_patch(patch):
            return
        content: str | bytes | None
        if rule.content:
            content = next(iter(configured(self._arguments, rule.content)), None)
        else:
            given = map(self._named.get, (*(_EDIT_KEYS if action == "edit" else ()), *CONTENT_KEYS))
            content = next((value for value in given if isinstance(value, str | bytes)), None)
        targets = self._targets()
        if "upload" in self._profile.words and content is None and not rule.action:
            self._plan_copy(targets, from_web=False)
            return
        if not targets and (self._profile.of_files or rule.target or patch):
            self._gap(Gap.REASON_NO_ARGUMENTS)
        changes_page = len(targets) == 1 and ("url" in self._named or "uri" in self._named)
        changes_page = changes_page and not self._profile.words.isdisjoint(_CHANGES_IN_PLACE)
        if not (rule.target or self._profile.of_files or changes_page):
            # A link in a ticket or a message is not what the tool writes to.
            targets = [target for target in targets if not target.startswith(WEB_SCHEMES)]
        for target in targets:
            if (write := self._write(target)) is None:
                continue
            if action == "remove":
                write.change = Access.CHANGE_REMOVE
            elif len(targets) == 1:
                write.edits = _edits(self._named) if action == "edit" else ()
                if content is not None:
                    self._add_content(write, content, whole=action == "write")

    def _plan_copy(self, targets: list[str], *, from_web: bool) -> None:
        """A download reads its URL and writes its path, and an upload does the reverse."""
        for target in targets:
            (self._read if is_url(target) == from_web else self._write)(target)

    def _add_content(self, write: PlannedWrite, content: str | bytes, *, whole: bool) -> None:
        if self._arguments.cut or (isinstance(content, str) and is_cut(content, self._cut_at)):
            write.edits, write.unhashed = (), "the content was cut short"
            self._gap(Gap.REASON_TRUNCATED)
        else:
            is_plain = text_under(self._named, "encoding") in (None, "utf-8", "utf8", "UTF-8")
            write.content, write.is_whole = content, whole and is_plain

    def _plan_patch(self, patch: str) -> bool:
        changes = patched_files(patch)
        self._add_in_folder(changes)
        if changes and is_cut(patch, self._cut_at):
            self._gap(Gap.REASON_TRUNCATED)
        return bool(changes)

    def _add_in_folder(self, writes: list[PlannedWrite]) -> None:
        for write in writes:
            write.name = self._in_folder(write.name)
            write.renamed_from = write.renamed_from and self._in_folder(write.renamed_from)
            if not self._is_cut(write.name):
                self._plan.writes.append(write)

    def _plan_transfer(self, *, renames: bool) -> bool:
        keys = [*(key for key in self._named if _is_output(key)), *_DESTINATION_KEYS]
        ends = [text_under(self._named, *_SOURCE_KEYS), text_under(self._named, *keys)]
        match resources_in({BARE: ends}, of_files=self._profile.of_files):
            case [source, destination]:
                write = self._write(destination)
                if not renames:
                    self._read(source)
                elif write is not None:
                    write.change, write.renamed_from = Access.CHANGE_RENAME, source
                return True
        return False

    def _plan_shell(self) -> None:
        self._gap(Gap.REASON_SUBPROCESS)
        target = self._profile.rule.target
        command: Any = configured(self._arguments, target) if target else None
        for key in ("command", "fullcommand", "cmd", "commands", "script", "args", BARE):
            command = command or self._named.get(key)
        reads, writes = command_accesses(command, self._cut_at)
        self._add_in_folder(writes)
        if writes and isinstance(command, str):
            self._is_cut(command)
        for found in reads:
            if (read := self._read(self._in_folder(found.target))) is not None:
                read.ranges = found.ranges

    def _plan_unknown(self) -> None:
        """The name says nothing, so only the arguments can."""
        if self._profile.words & {"copy", "cp"} and self._plan_transfer(renames=False):
            return None
        if self._profile.rule.target:
            return self._plan_reads("read")
        if "download" in self._profile.words and any(map(is_url, targets := self._targets())):
            return self._plan_copy(targets, from_web=True)
        named = {key: value for key, value in self._named.items() if key != BARE or is_url(str(value)[:64])}
        has_content = text_under(named, *CONTENT_KEYS, *_EDIT_KEYS) is not None
        sends = (text_under(named, "method") or "GET").upper() not in ("GET", "HEAD")
        names_file = any("path" in key or key == "filename" for key in named)
        if has_content and names_file and not self._profile.words & {"send", "post"}:
            return self._plan_writes("edit" if any(key in named for key in _EDIT_KEYS) else "write")
        for key, value in named.items():
            if key in ("target", "dest", "destination", "name", "page", "location"):
                continue
            for target in resources_in({key: value}, of_files=False):
                if _is_output(key) or (sends and target.startswith(WEB_SCHEMES)):
                    self._write(target)
                if not _is_output(key):
                    self._read(target)
        return None

    def _in_folder(self, path: str) -> str:
        folder = text_under(self._named, "workdir", "cwd", "workingdirectory")
        return posixpath.join(folder, path) if folder and could_be_path(folder) and not is_url(path) else path

    def _read(self, target: str, *, external: bool = False) -> PlannedRead | None:
        if self._is_cut(target):
            return None
        self._plan.reads.append(read := PlannedRead(target, external=external))
        return read

    def _write(self, target: str) -> PlannedWrite | None:
        if self._is_cut(target):
            return None
        self._plan.writes.append(write := PlannedWrite(target))
        return write

    def _is_cut(self, text: str) -> bool:
        """Notes the gap if it is."""
        if cut := is_cut(text, self._cut_at):
            self._gap(Gap.REASON_TRUNCATED)
        return cut

    def _gap(self, reason: Gap.Reason) -> None:
        if reason not in self._plan.gaps:
            self._plan.gaps.append(reason)


def _edits(named: dict[str, Any]) -> list[Edit]:
    if hunks := text_under(named, "diff", "patch"):
        return edits_of_hunks(hunks)
    listed = named.get("edits")
    parts = [read_arguments(part).named for part in listed] if isinstance(listed, list) else [named]
    pairs = ((text_under(part, *_OLD_KEYS), text_under(part, *_EDIT_KEYS)) for part in parts)
    return [Edit(old or "", new) for old, new in pairs if new is not None]


def _is_output(key: str) -> bool:
    return key.startswith(_OUTPUT_PREFIXES) and key.endswith(("path", "file", "filename"))
