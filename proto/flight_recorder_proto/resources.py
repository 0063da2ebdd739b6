"""How a URL, a path and a remote are written, so that everyone names a resource alike.

`matches_pattern` says whether such a name falls under a pattern in a user's settings.
"""

import posixpath
import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from urllib.parse import quote, unquote, unquote_plus

from flight_recorder_proto.privacy.masking import (
    mask_as_first_release,
    mask_credentials,
    mask_identifier,
    mask_text,
)

# In characters.
MAX_NAME = 256
MAX_PATH = 4096

WEB_SCHEMES = ("http://", "https://", "ftp://", "ws://", "wss://")
SERVER_SCHEME = "mcp://"
"""Of the items of an MCP server."""
MASKED_VALUE = "REDACTED"
# Alone, any other ending could be a surname or a domain: `jane.doe`.
COMMON_EXTENSION = re.compile(
    r"\.(?:md|mdx|txt|rst|adoc|tex|log|csv|tsv|jsonl?|ya?ml|toml|ini|cfg|conf|env|lock|xml|html?|s?css|pdf|rtf"
    r"|(?:doc|xls|ppt)x?|od[tsp]|epub|eml|ipynb|py|[cm]?js|[jt]sx|ts|go|rs|rb|java|kt|swift|php|cs|[ch](?:pp)?"
    r"|sh|sql|tf|proto|db|sqlite|parquet|bin|zip|tar|t?gz|png|jpe?g|gif|svg|webp|mp[34]|wav)$",
    re.IGNORECASE,
)

# A one-letter scheme would be a Windows drive.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://([^/?#]*)([^?#]*)(?:\?([^#]*))?")
_SCP_REMOTE = re.compile(r"(?:[^/]*@)?([^/:]{2,}):(.*)")
_HOST_FIRST = re.compile(r"[\w-]+(?:\.[\w-]+)+([:/?]\S*)?")
# What follows a question mark in a file's name: `Why?.md`, `Why? A note.md`.
_REST_OF_FILE_NAME = re.compile(r"(?:(?: [^=]*)?\.\w{1,8})?")
_ESCAPE = re.compile(r"%([0-9A-Fa-f]{2})")
_UNRESERVED = re.compile(r"[A-Za-z0-9._~-]")
_DEFAULT_PORTS = {"http": ":80", "https": ":443", "ws": ":80", "wss": ":443", "ftp": ":21"}

_HOST_AND_PORT = re.compile(r"(\[[0-9a-f:.]+\]|[\w.-]+)(?::(\d*))?")
# A pattern that leaves the scheme to its first star: `*.example.com/*`, `*//example.com/*`, `*example.com*`.
_STAR_THEN_HOST = re.compile(r"(?:\*/+(?=\w)|(?=\*))([\w*.-]*\.[A-Za-z]{2,}(?::[\d*]+)?\*?)(/.*)?")
_KEY_FILE_EXTENSION = re.compile(r"\.(?:pem|key|p12|pfx|crt|secrets?)$")


def is_url(text: str) -> bool:
    """True for `scheme://…`, which includes URIs such as `memory://42`."""
    return _URL.match(text) is not None


def split_url(
    url: str, keep_query_keys: Collection[str] = (), *, as_first_release: bool = False
) -> tuple[str, str | None]:
    """The URL as it is stored, and the whole normalised URL if masking altered it.

    Neither has credentials or a fragment. Digest the second under "identity" to tell pages apart.
    """
    match = _URL.match(url.strip())
    if match is None:
        base, query = url, ""
    else:
        base, query = (
            _normalise_base(match[1].lower(), match[2], match[3]),
            _normalise_escapes(match[4] or ""),
        )
    whole = stored = base
    if query:
        whole += "?" + query
        stored += "?" + "&".join(_mask_parameter(pair, keep_query_keys) for pair in query.split("&"))
    # A web page's path may hold a person's address. In other URIs, what looks like one is a file's name.
    is_page = stored.startswith(("http://", "https://"))
    if as_first_release:
        stored = mask_as_first_release(stored, emails=is_page)
    else:
        stored = mask_text(stored) if is_page else mask_identifier(stored)
    return stored, None if stored == whole else whole


def mask_query(query: str, keep_query_keys: Collection[str]) -> str:
    """A query on its own, as `split_url` stores a web page's."""
    return split_url(f"http://host/?{query}", keep_query_keys)[0].partition("?")[2]


def with_scheme(url: str) -> str:
    """For a tool's URL: `example.com/a` is `https://example.com/a`, but `notes.md` is a file."""
    match = _HOST_FIRST.fullmatch(url)
    return f"https://{url}" if match and (match[1] or not COMMON_EXTENSION.search(url)) else url


def is_address(name: str) -> bool:
    """Whether a name with no scheme is plainly not a file's: `/users?name=…`, `user:password@host/db`."""
    return "=" in name.partition("?")[2] or mask_credentials(name) != name


def split_name(
    name: str, keep_query_keys: Collection[str] = (), *, is_file: bool = False
) -> tuple[str, str | None]:
    """As `split_url`, for a name that is no URL to `is_url`: a path, or an address with no scheme.

    With `is_file`, a question mark is part of the name.
    """
    # Masked first, because normalising joins the slashes of `://`, which hides credentials.
    stored = mask_identifier(mask_credentials(name))
    if not is_file and not _REST_OF_FILE_NAME.fullmatch(name.partition("?")[2]):
        base, _, query = stored.partition("#")[0].partition("?")
        stored = mask_text(f"{base}?{mask_query(query, keep_query_keys)}" if query else base)
    stored, whole = mask_identifier(normalise_path(stored)), normalise_path(name)
    return stored, None if stored == whole else whole


def without_file_scheme(text: str) -> str:
    """Records hold a `file:///` URI, such as an MCP resource's, as its path."""
    return unquote(text.removeprefix("file://").partition("?")[0]) if text.startswith("file:///") else text


def _normalise_base(scheme: str, authority: str, path: str) -> str:
    host = authority.rpartition("@")[2]
    # A servlet's session id rides in the path.
    path = re.sub(r"(?i);jsessionid=[^/;]*", "", path)
    if scheme not in _DEFAULT_PORTS:
        return f"{scheme}://{host}{path}"
    before, backslash, _ = authority.rpartition("@")[0].partition("\\")
    if backslash and "." in (other := before.rpartition("@")[2]) and _HOST_AND_PORT.fullmatch(other):
        # Given `a.test\@b.test`, a browser goes to a.test and curl to b.test, so the name keeps both.
        host = f"{other}\\{host}"
    host = host.lower().removesuffix(_DEFAULT_PORTS[scheme])
    if not host.isascii():
        host = _punycode(host)
    return f"{scheme}://{host}{_normalise_escapes(path) or '/'}"


def _punycode(host: str) -> str:
    name, colon, port = host.partition(":")
    try:
        return name.encode("idna").decode() + colon + port
    except UnicodeError:
        return host


def _normalise_escapes(text: str) -> str:
    """RFC 3986, 6.2.2. HTTP clients and browsers each escape a different set of characters."""

    def settle(escape: re.Match[str]) -> str:
        character = chr(int(escape[1], 16))
        return character if _UNRESERVED.match(character) else escape[0].upper()

    text = re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", text)
    return quote(_ESCAPE.sub(settle, text), safe="%/?:@!$&'()*+,;=[]", errors="surrogatepass")


def _mask_parameter(pair: str, keep_query_keys: Collection[str]) -> str:
    key, equals, value = pair.partition("=")
    if not pair or unquote_plus(key) in keep_query_keys:
        return pair
    # With no value, the key is the value: `?TOKEN`, or `?TOKEN==` in base64.
    return f"{key}={MASKED_VALUE}" if equals and value.strip("=") else MASKED_VALUE


def normalise_path(path: str) -> str:
    """Drops `.`, `..` and repeated slashes without asking the file system. Relative stays relative."""
    if not path:
        return path
    normal = posixpath.normpath(path)
    return normal[1:] if normal.startswith("//") else normal


def matches_pattern(pattern: str, name: str) -> bool:
    """Whether a glob covers a URL, a path or another name. `*` also matches `/`, except in a host.

    The scheme, the host and the path are matched apart, so nothing in a path can pass for a host.
    """
    url = _URL.match(name.strip())
    if url is None:
        return fnmatchcase(normalise_path(name) if ".." in name.split("/") else name, pattern)
    scheme = url[1].lower()
    authority, slash, path = _normalise_base(scheme, url[2], url[3]).partition("://")[2].partition("/")
    query = f"?{_normalise_escapes(url[4])}" if url[4] else ""
    paths = _readings_of(slash + path)
    wanted = _split_pattern(pattern)
    if wanted is None:
        return all(fnmatchcase(f"{scheme}://{authority}{each}{query}", pattern) for each in paths)
    wanted_scheme, wanted_authority, wanted_path = wanted
    if scheme in _DEFAULT_PORTS:
        same_host = _matches_host(wanted_authority, authority, _DEFAULT_PORTS[scheme][1:])
        wanted_path = _normalise_escapes(wanted_path)
    else:
        same_host = fnmatchcase(authority.lower(), wanted_authority)
    # Unless the pattern speaks of the query, the query may not supply what the path lacks.
    endings = {query} if "?" in wanted_path or "=" in wanted_path else {query, ""}
    same_path = all(fnmatchcase((each or "/") + end, wanted_path) for each in paths for end in endings)
    return fnmatchcase(scheme, wanted_scheme) and same_host and same_path


def _split_pattern(pattern: str) -> tuple[str, str, str] | None:
    """The globs for the scheme, the host with its port, and the path. None if it names no host."""
    if "://" in pattern:
        scheme, _, rest = pattern.partition("://")
        authority, slash, path = rest.partition("/")
        return scheme.lower(), authority.rpartition("@")[2].lower(), slash + path or "/*"
    match = _STAR_THEN_HOST.fullmatch(pattern)
    ending = pattern.rstrip("*")
    if not match or (
        not match[2] and (COMMON_EXTENSION.search(ending) or _KEY_FILE_EXTENSION.search(ending))
    ):
        return None
    return "*", match[1].lower(), match[2] or "/*"


def _matches_host(pattern: str, authority: str, default_port: str) -> bool:
    found = _HOST_AND_PORT.fullmatch(authority)
    if found is None:
        return pattern == "*"
    host, port = found[1].removesuffix("."), found[2] or default_port
    wanted, wanted_port = pattern, "*" if pattern.endswith("*") else default_port
    if ":" in pattern.rpartition("]")[2]:
        wanted, _, wanted_port = pattern.rpartition(":")
    if not fnmatchcase(port, wanted_port):
        return False
    if host.startswith("[") or wanted.startswith("["):
        return wanted == "*" or wanted.removesuffix("*") == host
    # `example.com*` leaves the port and the path open. It does not mean example.com.other.test.
    if re.search(r"(?:\.[a-z]{2,}|^localhost)\*$", wanted):
        wanted = wanted[:-1]
    wanted = _punycode(wanted.removesuffix("."))
    if re.fullmatch(r"\d[\d.*?]*", wanted) and not re.fullmatch(r"[\d.]+", host):
        return False  # `10.0.*` means addresses, not 10.0.other.test
    if re.fullmatch(r"\*\w[\w-]*\.\w+", wanted):  # `*example.com` does not mean notexample.com
        return f".{host}".endswith(f".{wanted[1:]}")
    return fnmatchcase(host, wanted)


def _readings_of(path: str) -> set[str]:
    """Where a URL's path may lead. Some servers also take `..\\`, `..%2F` and `..;` for a step up."""
    lenient = re.sub(r"\.\.;[^/]*", "..", re.sub(r"\\|%5C|%2F", "/", path))
    readings = {path, lenient} if ".." in lenient.split("/") else {path}
    return {
        normalise_path(each).rstrip("/") + "/" * each.endswith(("/", "/.", "/.."))
        if {".", ".."}.intersection(each.split("/"))
        else each
        for each in readings
    }


def normalise_remote(remote: str) -> str:
    """One name for every way to reach a repository: `github.com/acme/site`. A local remote is its path."""
    remote = remote.strip()
    if match := _URL.match(remote):
        if match[1].lower() == "file":
            return normalise_path(match[3])
        host, path = re.sub(r":\d*$", "", match[2].rpartition("@")[2]), match[3]
    elif match := _SCP_REMOTE.fullmatch(remote):
        host, path = match[1], match[2]
    elif remote.startswith(("/", ".")):
        return normalise_path(remote)
    else:
        host, _, path = remote.partition("/")
        if not path or "." not in host:
            return remote
    return f"{host.lower()}/{path.strip('/').removesuffix('.git')}"
