"""Masking for status events. People write those freely, so it goes further than `masking` does."""

import ipaddress
import re
from urllib.parse import SplitResult, unquote, urlsplit

from flight_recorder_proto.privacy.masking import MARKER_PREFIX, mask_identifier, mask_text

_MAX_PASSES = 4

_URL = re.compile(r"""(?i)[a-z][a-z0-9+.-]{0,31}://[^\s<>"`]+""")
# With no scheme, only a port or a path tells an address from a version number.
_BARE_URL = re.compile(
    r"""(?i)(?<![\w./:@-])(?:[a-z0-9][a-z0-9.-]{0,252}|\[[0-9a-f:]{2,39}\])(?::\d{2,5}\b|(?=/\w))[^\s<>"`]*"""
)
_CLOSING = ".,;:!?)}'"

_PRIVATE_NAME = re.compile(
    r"(?:^|\.)localhost$|\.(?:local|localdomain|internal|intranet|lan|corp|home|private|svc|home\.arpa|ts\.net)$"
)
# Under other schemes, a name with no dot is a bucket or an id: s3://reports, memory://42.
_NETWORK_SCHEME = re.compile(
    r"(?:http|ws|grpc|ftp|ssh|tcp|ldap|redis|amqp|postgres(?:ql)?|mysql|mongodb|nats|smb)s?(?:\+.*)?"
)
_AUTH_PATH = re.compile(
    r"(?i)/(?:o?auth2?/(?:[^/]+/)?(?:authori[sz]e|callback|token)|oauth2?|openid-connect|authori[sz]e|saml2?"
    r"|magic[-_]?link|reset[-_]?password|password[-_]?reset)(?:/|$)"
)
# These are ordinary words too, so they count only when something opaque follows.
_SIGN_IN_STEP = re.compile(
    r"(?i)/(?:auth|sso|log[-_]?in|sign[-_]?in|callback|verify|confirm|activate|invite|device|reset|magic)"
    r"(?:/?[?#].|/[\w=-]{12,}(?:[/?#]|$))"
)
_AUTH_PARAMETER = re.compile(
    r"(?i)[?&#;](?:[\w-]{0,40}(?:token|secret|password|signature|credential|api[_-]?key)|code|user_code|ticket"
    r"|otp|jwt|sig|key|auth|client_id|saml(?:request|response))="
)

_SESSION_NAME = r"(?:session(?:[ _.-]?(?:id|key|uuid))?|sess_?id|(?<![a-z])sid|conversation[ _.-]?id)"
_OPAQUE = r"(?=[\w.:%+/=-]{0,128}\d)[\w.:%+/=-]{7,}[\w=]"
_SESSION_IDS = (
    re.compile(rf"""(?i)({_SESSION_NAME}\\?["']?[ \t]?=[ \t]?\\?["']?)[\w.:%+/=-]+"""),
    re.compile(r"""(?i)(sess(?:ion)?[ _.-]?(?:id|key)\\?["']?:[ \t]?\\?["']?)[\w.:%+/=-]+"""),
    re.compile(rf"""(?i)({_SESSION_NAME}\\?["']?(?::[ \t]?|[ \t]#?|s?/)\\?["']?){_OPAQUE}"""),
    re.compile(r"(?i)()(?<![a-z0-9])(?:sess|session)[_-](?=[\w-]{0,128}\d)[\w-]{8,}"),
)
_SESSION_KEY = re.compile(rf"(?i){_SESSION_NAME}s?$")
_SECRET_KEY = re.compile(
    r"(?i)(?:cookies|secrets|passwords|api[_-]?keys|jwt|bearer|(?<![a-z])(?:auth|pass|otp))$"
)


class MaskingFailed(Exception):
    """Nothing of the text may be sent or kept."""


def mask_note(text: str) -> str:
    """As `mask_text`, and also auth URLs, private-network URLs and session ids. Idempotent."""
    for _ in range(_MAX_PASSES):
        masked = _BARE_URL.sub(_mask_bare_url, _URL.sub(_mask_url, text))
        for pattern in _SESSION_IDS:
            masked = pattern.sub(rf"\1{_marker('session_id')}", masked)
        masked = mask_text(masked)
        if masked == text:
            return text
        text = masked
    raise MaskingFailed("each masked secret uncovered another")


def marker_for_key(key: str) -> str | None:
    """What replaces the whole value under a key such as `password` or `session_id`; None for other keys."""
    if _SESSION_KEY.search(key):
        return _marker("session_id")
    assignment = f"{key}=value"
    is_secret = _SECRET_KEY.search(key) or not mask_identifier(assignment).endswith("=value")
    return _marker("credential") if is_secret else None


def _marker(rule: str) -> str:
    return f"{MARKER_PREFIX}{rule}]"


def _mask_url(match: re.Match[str]) -> str:
    url = match[0].rstrip(_CLOSING)
    rule = _rule_for(url)
    return _marker(rule) + match[0][len(url) :] if rule else match[0]


def _mask_bare_url(match: re.Match[str]) -> str:
    url = match[0].rstrip(_CLOSING)
    name = re.split(r"[/:]", url, maxsplit=1)[0].lower()
    is_host = url.startswith("[") or name == "localhost" or "." in name
    rule = _rule_for(f"//{url}") if is_host else None
    # `src.old/oauth/client.py` is a file, so without a scheme only the host and the query count.
    if rule == "private_url" or (rule == "auth_url" and "?" in url):
        return _marker(rule) + match[0][len(url) :]
    return match[0]


def _rule_for(url: str) -> str | None:
    try:
        parts = urlsplit(url)
        if _is_private(parts):
            return "private_url"
    except ValueError:
        return "url"
    rest = unquote(url.partition(parts.netloc)[2] if parts.netloc else url)
    signs_in = _AUTH_PATH.search(parts.path) or _SIGN_IN_STEP.search(rest) or _AUTH_PARAMETER.search(rest)
    if signs_in or parts.password is not None:
        return "auth_url"
    # One URL may carry another, as the place to go next.
    inner = _URL.search(rest)
    return _rule_for(inner[0]) if inner and rest.count("://") < 8 else "url" if inner else None


def _is_private(parts: SplitResult) -> bool:
    host = (parts.hostname or "").removesuffix(".")
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        on_network = _NETWORK_SCHEME.fullmatch(parts.scheme) or ":" in parts.netloc.rpartition("@")[2]
        return bool(_PRIVATE_NAME.search(host) or (host and "." not in host and on_network))
