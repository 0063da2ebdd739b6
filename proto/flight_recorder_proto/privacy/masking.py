"""Masks secrets and e-mail addresses in text that is kept.

A match becomes `[masked:RULE]`, which says nothing about what it replaced. The patterns run on RE2,
so hostile text cannot make them backtrack.
"""

from collections.abc import Callable
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple

import re2

from flight_recorder_proto.privacy.digests import encode_text
from flight_recorder_proto.privacy.ordinary_names import is_ordinary_name, is_prose_after_bearer

MARKER_PREFIX = "[masked:"

# One masked secret can uncover another. Text that still changes after this many passes is masked whole.
_MAX_PASSES = 4
_LONGEST_WORD = 24


def _options() -> Any:
    options = re2.Options()
    # Matches byte by byte, so that text need not be valid UTF-8.
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem = 32 << 20
    return options


def _compile(pattern: str) -> Any:
    return re2.compile(pattern.encode(), _options())


class _Rule(NamedTuple):
    """Patterns for a secret and for the text around it. Only the secret is replaced."""

    name: str
    secret: str
    before: str = ""
    after: str = ""
    starts_word: bool = False
    unless: Callable[[str], bool] | None = None
    """Spares a match that is no secret after all."""


_SECRET_NAME = (
    r"(?i:pass(?:word|wd|phrase)|pwd|secret|token|credentials?|signature"
    r"|(?:api|access|account|private|secret|signing|encryption|license|subscription)[ _-]?key"
    r"(?:[_-]?(?:id|base))?|(?:db|pg|mysql|redis|smtp|mail|admin|root|user)_?pass)"
)
_ASSIGNED = rf"""{_SECRET_NAME}\\?["']?[ \t]*"""
_CLEAR_HOST = (
    r"[A-Za-z][\w-]*(?:(?:\.[\w-]+)*\.[A-Za-z]{2,}[/:]|:\d{2,5}(?:[/\s]|$))|\d+(?:\.\d+){3}|localhost|tcp\("
)

_API_KEYS = (
    r"sk-[\w-]{20,}",
    r"(?:[sr]k_(?:live|test)|whsec|gsk|hf|npm|r8|pcsk|sbp|lsv2_(?:pt|sk))_[A-Za-z0-9]{16,}\w*",
    r"(?:xai|pplx|nvapi|tvly)-(?:dev-|prod-)?[A-Za-z0-9]{20,}[\w-]*",
    r"SG\.[\w-]{16,}\.[\w-]{16,}",
    r"hv[sb]\.[\w-]{20,}",
    r"dapi[0-9a-f]{32}",
)
# These prefixes are rare in ordinary text, so they match in the middle of a word too.
_DISTINCT_API_KEYS = (
    r"sk-(?:ant|proj|svcacct|admin|or|lf)-[\w-]{20,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"gh[pousr]_[A-Za-z0-9]{20,}",
    r"github_pat_\w{20,}",
    r"gl(?:pat|rt|dt|ptt)-[\w-]{20,}",
    r"(?:xox[abeprs]|xapp)-\d[\w-]{9,}",
    r"AIza[\w-]{30,}",
    r"ya29\.[\w.-]{20,}",
    r"GOCSPX-[\w-]{20,}",
    r"pypi-AgE[\w-]{20,}",
    r"(?:do[opr]_v1|shp(?:at|ss|ca)|dckr_pat|glsa|lin_api)_[\w-]{20,}",
    r"AGE-SECRET-KEY-1[A-Z0-9]{20,}",
    r"frt_[\w.-]{1,64}_[0-9a-f]{48}",
    r"frt_[\w.-]{1,80}_[0-9a-f]{48}",
    r"PRIVATE\+KEY\+\S{20,}",
)

# Logs hold names that were masked by exactly these, so a new rule goes in `_SECRET_RULES`.
_FIRST_RULES = (
    _Rule(
        "private_key",
        r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z0-9 ]*KEY[A-Z ]*-----|\z)",
    ),
    _Rule("cookie", r"[^\r\n]+", before=r"""(?i:cookie)\\?["']?(?::[ \t]*|=)"""),
    _Rule("url_credentials", r"[^\s/?#:]*:[^\s/?#]*|[^\s/?#:@]{16,}", before="://", after="@"),
    # A password that was not escaped. Digits alone would be a port.
    _Rule("url_credentials", r"[\w.%+-]*:\d*[^\s\d/?#@\]][^\s@]*", before="://", after="@"),
    # With no scheme, only a clear host tells an address from `npm:name@1.0` or `image:tag@sha256:…`.
    _Rule("url_credentials", r"[\w.%+-]+:[^\s/@]+", before=r"""^|[\s"'=/]""", after=f"@(?:{_CLEAR_HOST})"),
    _Rule("jwt", r"eyJ[\w-]{6,}\.[\w-]*\.[\w.-]*", unless=is_ordinary_name),
    _Rule(
        "bearer_token", r"[\w.~+/=-]{8,}", before=r"(?i:bearer)(?:[ \t]+|%20)", unless=is_prose_after_bearer
    ),
    _Rule(
        "authorization",
        r"""[^\r\n"'\\&]+""",
        before=r"""(?i:authorization)\\?["']?(?::[ \t]*|=)\\?["']?(?i:bearer[ \t]+)?""",
    ),
    _Rule("authorization", r"[A-Za-z0-9+/]{14,}={1,2}", before=r"Basic[ \t]+"),
    _Rule("api_key", "|".join(_DISTINCT_API_KEYS), unless=is_ordinary_name),
    _Rule("api_key", "|".join(_API_KEYS), starts_word=True, unless=is_ordinary_name),
    _Rule(
        "signed_url",
        r"""[^\s&#"']+""",
        before=r"[?&;](?i:(?:x-(?:amz|goog)-)?(?:signature|credential|security-token)|sig|key|hmac|auth)=",
    ),
    _Rule(
        "webhook",
        r"[\w/-]{20,}",
        before=r"hooks\.slack\.com/(?:services|workflows|triggers)/|discord(?:app)?\.com/api/webhooks/",
    ),
    _Rule("webhook", r"\d{6,}(?::|%3A)[\w-]{30,}", before="/bot"),  # Telegram
    _Rule("credential", r'[^"\r\n]+', before=_ASSIGNED + r'[=:][ \t]*\\?"'),
    _Rule("credential", r"[^'\r\n]+", before=_ASSIGNED + r"[=:][ \t]*'"),
    _Rule("credential", r"""[^\s"'\\&;,#][^\s"'&;]*""", before=_ASSIGNED + r"(?:=[ \t]*|:[ \t]+)"),
    _Rule("credential", r"[\w.~+/=-]{8,}", before=r"(?i:api[_-]?key|password|[_-]token):"),
    _Rule("credential", r"""[^\s"'&/]+""", before=_SECRET_NAME + "%3[Dd]"),
    _Rule("credential", r"[^\s-]\S*", before=rf"--(?:[a-z]+-)*{_SECRET_NAME}[ \t]+"),
)

# Services that take their key in the URL's path: the end of the host, and the path up to the key.
_KEY_IN_PATH = {
    r"infura\.io": r"(?:ws/)?v3/",
    r"g\.alchemy\.com|alchemyapi\.io": r"(?:[a-z]+/)?v\d/",
    r"quiknode\.pro|p2pify\.com|core\.chainstack\.com|blastapi\.io|go\.getblock\.(?:io|us)": "(?:ws/)?",
    r"rpc\.ankr\.com": r"[\w-]+/(?:ws/)?",
    r"nodereal\.io": "(?:ws/)?v1/",
    r"exchangerate-api\.com": "v6/",
    r"api\.pirateweather\.net": "forecast/",
    r"mcp\.firecrawl\.dev": "",
    r"mcp\.zapier\.com": "api/mcp/s/",
    r"sumologic\.com": "receiver/v1/[a-z]+/",
    r"datadoghq\.(?:com|eu)": "v1/input/",
    r"calendar\.google\.com": r"calendar/ical/[^/\s]+/private-",
}
_WEBHOOKS = {
    r"hooks\.slack(?:-gov)?\.com": "(?:services|workflows|triggers|commands|actions)/",
    r"discord(?:app)?\.com": r"api/(?:v\d+/)?(?:webhooks|interactions)/",
    r"webhook\.office\.com|outlook\.office(?:365)?\.com": "webhook(?:b2)?/",
    r"webexapis\.com": "v1/webhooks/incoming/",
    r"open\.(?:feishu\.cn|larksuite\.com)": "open-apis/bot/v2/hook/",
    r"hooks\.zapier\.com": "hooks/(?:catch|standard)/",
    r"maker\.ifttt\.com": r"(?:trigger/[^/\s]+/(?:json/)?with/key|use)/",
    r"hook\.(?:\w+\.)?(?:make|integromat)\.com|hc-ping\.com": "",
    r"events\.(?:eu\.)?pagerduty\.com": "integration/",
}


def _any_address(paths_by_host: dict[str, str]) -> str:
    return "|".join(rf"(?i:{host})\.?(?::\d+)?/{path}" for host, path in paths_by_host.items())


_SECRET_RULES = (
    *_FIRST_RULES,
    _Rule("api_key", r"[\w=-]{20,}", before=_any_address(_KEY_IN_PATH)),
    _Rule("webhook", r"[\w/@%-]{10,}", before=_any_address(_WEBHOOKS)),
)

_ADDRESS = r"[\w.%+'\x80-\xff-]+(?:@|%40)(?:[\w\x80-\xff-]+\.)+[A-Za-z\x80-\xff]{2,}"
_EMAIL = _Rule("email", _ADDRESS)
# Where the text is known to be one resource's name, any host will do.
_LEADING_CREDENTIALS = _Rule(
    "url_credentials",
    r"[^\s/?:@]*:[^\s/?]*",
    before="^(?://)?",
    # With nothing after it, it must look like a host: `npm:left-pad@1.0` names a version.
    after=r"@(?:[^\s/?@]+[/?:]|(?:[^\s/?@]+\.[A-Za-z]{2,}|localhost|\d+(?:\.\d+){3})$)",
)

_WHOLE_ADDRESS = _compile(_ADDRESS)
# What the rules must leave alone: an earlier mask, a high-resolution image (icon@2x.png), and sk-learn.
_HARMLESS = _compile(
    r"(?:\[masked:[a-z_]+\])+|\*+|REDACTED|.*@\d(?:\.\d)?x\.(?:png|jpe?g|gif|webp|avif|svg)"
    r"|sk-learn(?:[_-][a-z]{1,16})+"
)


class _Masker:
    """Applies one set of rules to a text."""

    def __init__(self, rules: tuple[_Rule, ...]) -> None:
        self._rules = rules
        self._compiled: list[tuple[_Rule, Any]] = []
        # A Set answers in half the time of a search. It would report a failure as no match, so it
        # also holds a pattern that always matches, and text is clean only if that one alone does.
        self._screen = re2.Set.SearchSet(_options())
        self._clean = [self._screen.Add(b"^")]
        self._screen.Add("|".join(f"(?:{r.before})(?:{r.secret})(?:{r.after})" for r in rules).encode())
        self._screen.Compile()

    def suspects(self, data: bytes) -> bool:
        return bool(self._screen.Match(data) != self._clean)

    def mask(self, text: str) -> str:
        data = encode_text(text)
        if not self.suspects(data):
            return text
        for _ in range(_MAX_PASSES):
            before = data
            for rule, pattern in self._patterns():
                data = _replace(rule, pattern, data)
            if data == before:
                return data.decode("utf-8", "surrogatepass")
        return f"{MARKER_PREFIX}secrets]"

    def _patterns(self) -> list[tuple[_Rule, Any]]:
        # Compiled at the first secret, which most processes never see.
        if not self._compiled:
            self._compiled = [(rule, _compile(_pattern_of(rule))) for rule in self._rules]
        return self._compiled


def _pattern_of(rule: _Rule) -> str:
    before = r"^|[^A-Za-z0-9]|\\[nrt]|%[0-9A-F]{2}" if rule.starts_word else rule.before
    return f"(?:{before})({rule.secret})(?:{rule.after})"


def _replace(rule: _Rule, pattern: Any, data: bytes) -> bytes:
    parts, done = [], 0
    for match in pattern.finditer(data):
        start, end = match.span(1)
        if _HARMLESS.fullmatch(data[start:end]):
            continue
        # A match of fixed length may stop in the middle of a word.
        if rule.unless and rule.unless(_through_word(data, start, end)):
            continue
        parts += [data[done:start], f"{MARKER_PREFIX}{rule.name}]".encode()]
        done = end
    return b"".join(parts) + data[done:]


def _through_word(data: bytes, start: int, end: int) -> str:
    rest = takewhile(str.isalnum, data[end : end + _LONGEST_WORD].decode(errors="replace"))
    return data[start:end].decode() + "".join(rest)


_CREDENTIALS = _Masker((_LEADING_CREDENTIALS,))
_IDENTIFIERS = _Masker(_SECRET_RULES)
_TEXTS = _Masker((*_SECRET_RULES, _EMAIL))


def mask_text(text: str) -> str:
    """Masks secrets and e-mail addresses. Masking the result again changes nothing."""
    return _TEXTS.mask(text)


def mask_identifier(text: str) -> str:
    """Masks secrets only, so that a path, a repository or an id may look like an address."""
    return _IDENTIFIERS.mask(text)


def mask_as_first_release(text: str, *, emails: bool = False) -> str:
    """Only for finding a name that the first release stored. It masked more words, and fewer URLs."""
    return _first_release_masker(emails).mask(text)


@cache
def _first_release_masker(emails: bool) -> _Masker:
    rules = tuple(rule._replace(unless=None) for rule in _FIRST_RULES)
    return _Masker((*rules, _EMAIL) if emails else rules)


def mask_credentials(name: str) -> str:
    """Masks only the start of a name such as `user:password@host/db`."""
    return _CREDENTIALS.mask(name)


def needs_masking(data: bytes) -> bool:
    """False only if `mask_text` would change no UTF-8 text found anywhere in `data`."""
    return _TEXTS.suspects(data)


def is_email(text: str) -> bool:
    return _WHOLE_ADDRESS.fullmatch(encode_text(text.strip())) is not None
