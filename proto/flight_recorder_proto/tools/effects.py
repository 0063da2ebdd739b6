"""What a tool's name says about it. A guess leans to consequential: `get_and_delete_user` is not a read."""

import re
from functools import lru_cache
from typing import Literal

from flight_recorder_proto.record_pb2 import Call

Action = Literal["read", "write", "remove", "fetch", "search", "recall", "shell"]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SHELL = _words("bash sh zsh shell terminal powershell cmd subprocess")
_RUN = _words("run exec execute")
_COMMAND = _words("command commands script")
_REMOVE = _words("delete del remove rm rmdir unlink erase purge drop destroy forget wipe truncate")
_WRITE = _words(
    "write save edit editor multiedit append create update upsert insert put patch replace overwrite modify "
    "store remember memorize memorise touch mkdir upload"
)
# Words that make a name consequential wherever they stand.
_ACTS = _RUN | _words(
    "add apply approve assign ban buy call cancel charge clear click close copy cp disable dispatch enable "
    "eval grant increment install invite invoke kill manage mark move mv notify pay pop publish push "
    "reboot refund reject rename reply reset restart restore revert revoke rotate send set sql start stop "
    "submit sync terminate transfer trigger uninstall unlock deploy fix"
)
# Also nouns, so they are harmless as what a reading verb reads: `get_commit`, but not `commit_view`.
_ACTS_OR_THINGS = _words(
    "archive book build checkout comment commit email forward lock log merge message order post release "
    "rollback schedule share sign tag"
)
_THINGS_WHEN_READ = _words("run store call shell")
_JOINS = _words("and or then")
_SEARCH = _words("search websearch find grep glob query lookup retrieve retriever retrieval")
_MEMORY = _words("memory memories")
_FETCH = _words("fetch webfetch browse visit scrape crawl")
_WEB = _words("url urls http web webpage website")
_READ = _words("read view cat open load get")
# Read-only, but with no file or page behind them.
_LOOK = _words("list ls show describe inspect stat count peek diff")
_ASKS = _words("check can")
_READING = _SEARCH | _FETCH | _READ | _LOOK | {"recall"}
_OPENED = _words("file files document doc note page url resource node nodes") | _MEMORY


def name_words(tool_name: str) -> list[str]:
    """Splits snake_case, kebab-case, dotted and camelCase names."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+", tool_name)]


@lru_cache(maxsize=4096)
def guess_effect(tool_name: str) -> Call.Effect:
    """EFFECT_READ only for a name with a reading verb and no hint of anything else."""
    return Call.EFFECT_READ if _only_reads(name_words(tool_name)) else Call.EFFECT_CONSEQUENTIAL


def names_an_act(tool_name: str) -> bool:
    """True for `send_email` and `bash`, and false for the name of a shape, such as `UserProfile`."""
    verb = "".join(name_words(tool_name)[:1])
    return verb in _ACTS | _ACTS_OR_THINGS or guess_action(tool_name) is not None


@lru_cache(maxsize=4096)
def guess_action(tool_name: str) -> Action | None:
    """What the tool does to the resource in its arguments, or None if the name does not say."""
    words = name_words(tool_name)
    present = frozenset(words)
    if not _only_reads(words):
        if present & _SHELL or (present & _RUN and present & _COMMAND) or words == ["exec"]:
            return "shell"
        return "remove" if present & _REMOVE else "write" if present & _WRITE else None
    if "recall" in present or (present & _MEMORY and not present & (_LOOK | _ASKS)):
        return "recall"
    if present & _SEARCH:
        return "search"
    if present & _FETCH or (present & _READ and present & _WEB):
        return "fetch"
    return "read" if present & _READ else None


def _only_reads(words: list[str]) -> bool:
    if words == ["directory", "tree"]:  # the reference filesystem server's one reading tool with no verb
        return True
    # Only as the first word: `deposit_check` is no question.
    if words and words[0] in _ASKS:
        checks_in_or_out = words[0] == "check" and not {"in", "out", "off"}.isdisjoint(words)
        return not checks_in_or_out and _joins_only_reads(words)
    verb = next((index for index, word in enumerate(words) if word in _READING), None)
    if verb is None:
        return False
    if words[verb] == "open" and not _OPENED.intersection(words):  # `open_pull_request`
        return False
    acts = _SHELL | _REMOVE | _WRITE | _ACTS
    before, after = set(words[:verb]), words[verb + 1 :]
    if before & (acts | _ACTS_OR_THINGS | _JOINS) or set(after) & (acts - _THINGS_WHEN_READ):
        return False
    return _joins_only_reads(after)


def _joins_only_reads(words: list[str]) -> bool:
    """After a conjunction comes another verb, which must read too: `search_and_read`."""
    following = zip(words, [*words[1:], ""], strict=False)
    return all(word not in _JOINS or next_word in _READING for word, next_word in following)
