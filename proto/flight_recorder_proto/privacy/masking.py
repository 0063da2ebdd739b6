"""Masks secrets and e-mail addresses in text that is kept.

A match becomes `[masked:RULE]`, which says nothing about what it replaced. The patterns run on RE2,
so hostile text cannot make them backtrack.
"""

from typing import Any, NamedTuple

import re2

from flight_recorder_proto.privacy.digests import encode_text

MARKER_PREFIX = "[masked:"

# One masked secret can uncover another. Text that still changes after this many passes is masked whole.
_MAX_PASSES = 4


def _options() -> Any:
    options = re2.Options()
    # Byte by byte, so that text need not be valid UTF-8.
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem = 32 << 20
    return options


def _compile(pattern: str) -> Any:
    return re2.compile(pattern.encode(), _options())


class _Rule(NamedTuple):
    name: str
    secret: str
    before: str = ""
    after: str = ""
    starts_word: bool = False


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
# These prefixes are in no ordinary word, so they match anywhere.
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

_SECRET_RULES = (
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
    _Rule("jwt", r"eyJ[\w-]{6,}\.[\w-]*\.[\w.-]*"),
    _Rule("bearer_token", r"[\w.~+/=-]{8,}", before=r"(?i:bearer)(?:[ \t]+|%20)"),
    _Rule(
        "authorization",
        r"""[^\r\n"'\\&]+""",
        before=r"""(?i:authorization)\\?["']?(?::[ \t]*|=)\\?["']?(?i:bearer[ \t]+)?""",
    ),
    _Rule("authorization", r"[A-Za-z0-9+/]{14,}={1,2}", before=r"Basic[ \t]+"),
    _Rule("api_key", "|".join(_DISTINCT_API_KEYS)),
    _Rule("api_key", "|".join(_API_KEYS), starts_word=True),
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

_ADDRESS = r"[\w.%+'\x80-\xff-]+(?:@|%40)(?:[\w\x80-\xff-]+\.)+[A-Za-z\x80-\xff]{2,}"
_TEXT_RULES = (*_SECRET_RULES, _Rule("email", _ADDRESS))
# Where the text is known to be one resource's name, any host will do.
_LEADING_CREDENTIALS = _Rule(
    "url_credentials",
    r"[^\s/?:@]*:[^\s/?]*",
    before="^(?://)?",
    # With nothing after it, it must look like a host: `npm:left-pad@1.0` names a version.
    after=r"@(?:[^\s/?@]+[/?:]|(?:[^\s/?@]+\.[A-Za-z]{2,}|localhost|\d+(?:\.\d+){3})$)",
)

_WHOLE_ADDRESS = _compile(_ADDRESS)
# What the rules must leave alone: an earlier mask, a dense screen's image (icon@2x.png), and sk-learn.
_HARMLESS = _compile(
    r"(?:\[masked:[a-z_]+\])+|\*+|REDACTED|.*@\d(?:\.\d)?x\.(?:png|jpe?g|gif|webp|avif|svg)"
    r"|sk-learn(?:[_-][a-z]{1,16})+"
)


class _Masker:
    def __init__(self, rules: tuple[_Rule, ...]) -> None:
        self._rules = rules
        self._compiled: list[tuple[bytes, Any]] = []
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
            for marker, pattern in self._patterns():
                data = _replace(pattern, marker, data)
            if data == before:
                return data.decode("utf-8", "surrogatepass")
        return f"{MARKER_PREFIX}secrets]"

    def _patterns(self) -> list[tuple[bytes, Any]]:
        # Compiled at the first secret, which most processes never see.
        if not self._compiled:
            self._compiled = [
                (f"{MARKER_PREFIX}{rule.name}]".encode(), _compile(_pattern_of(rule))) for rule in self._rules
            ]
        return self._compiled


def _pattern_of(rule: _Rule) -> str:
    before = r"^|[^A-Za-z0-9]|\\[nrt]|%[0-9A-F]{2}" if rule.starts_word else rule.before
    return f"(?:{before})({rule.secret})(?:{rule.after})"


def _replace(pattern: Any, marker: bytes, data: bytes) -> bytes:
    parts, done = [], 0
    for match in pattern.finditer(data):
        start, end = match.span(1)
        if not _HARMLESS.fullmatch(data[start:end]):
            parts += [data[done:start], marker]
            done = end
    return b"".join(parts) + data[done:]


_CREDENTIALS = _Masker((_LEADING_CREDENTIALS,))
_IDENTIFIERS = _Masker(_SECRET_RULES)
_TEXTS = _Masker(_TEXT_RULES)


def mask_text(text: str) -> str:
    """Masks secrets and e-mail addresses. Masking the result again changes nothing."""
    return _TEXTS.mask(text)


def mask_identifier(text: str) -> str:
    """Masks secrets only, so that a path, a repository or an id may look like an address."""
    return _IDENTIFIERS.mask(text)


def mask_credentials(name: str) -> str:
    """Masks only the start of a name such as `user:password@host/db`."""
    return _CREDENTIALS.mask(name)


def needs_masking(data: bytes) -> bool:
    """False only if `mask_text` would change no UTF-8 text found anywhere in `data`."""
    return _TEXTS.suspects(data)


def is_email(text: str) -> bool:
    return _WHOLE_ADDRESS.fullmatch(encode_text(text.strip())) is not None
