"""Patterns in `trusted_sources` and `[[resources]]`."""

import pytest

from flight_recorder_proto.resources import matches_pattern, split_url

# A pattern, what it covers, and what it does not.
CASES = [
    (
        "https://*.example.com/*",
        [
            "https://a.example.com",
            "HTTPS://A.b.Example.COM./x?y=1",
            "https://a.example.com:443/x",
            "https://me@a.example.com/x",
        ],
        [
            "https://other.test/.example.com/a",
            "https://other.test?.example.com/a",
            "https://other.test#.example.com/a",
            "https://a.example.com@other.test/",
            "https://a.example.com.other.test/",
            "https://other.test\\.example.com/",
            "https://other.test\\@a.example.com/",
            "https://a.example.com\\@other.test/",
            "https://other.test%2F.example.com/",
            "https://a.example.com:8443/",
            "http://a.example.com/",
        ],
    ),
    (
        "https://Example.com:443/docs/*",
        ["https://example.com/docs/a/../b", "https://example.com/%64ocs/", "https://example.com/docs/a%2Fb"],
        [f"https://example.com/docs/{up}x" for up in ("../", "%2e%2E/", "..%2f", "..\\", "..;/")],
    ),
    ("https://example.com/*/open/*", ["https://example.com/a/open/b"], ["https://example.com/a?/open/=1"]),
    ("https://example.com/my café/*", ["https://example.com/my%20caf%C3%A9/a"], ["https://example.com/my"]),
    ("https://example.com*", ["https://example.com:8443/a"], ["https://example.com.other.test/"]),
    ("https://example.com", ["https://example.com/a"], ["https://example.community/"]),
    ("http*://example.com:*/*", ["http://example.com/", "https://example.com:1/"], ["ftp://example.com/"]),
    ("*://example.com/*", ["http://example.com/a"], ["https://other.test/x://example.com/a"]),
    ("*.example.com/*", ["https://a.example.com/b"], ["https://other.test/a.example.com/b"]),
    ("*/example.com/*", ["https://example.com/b"], ["https://other.test/example.com/b"]),
    (
        "*example.com*",
        ["https://example.com/", "http://a.example.com:81/b"],
        ["https://notexample.com/", "https://other.test/example.com"],
    ),
    ("http://10.0.*", ["http://10.0.3.4:81/a"], ["http://10.0.other.test/"]),
    ("http://[::1]:81/*", ["http://[::1]:81/a"], ["http://1:81/a", "http://[::1]/a"]),
    ("https://*.bücher.example/*", ["https://a.BÜCHER.example/"], ["https://a.bucher.example/"]),
    ("https://*", ["https://other.test:1/a"], ["http://other.test/"]),
    ("*", ["https://other.test/a", "notes.md"], []),
    ("*.pdf", ["https://other.test/a.pdf", "a/b.pdf"], ["https://a.pdf/b"]),
    ("*.pem", ["https://other.test/a.pem", "a/b.pem"], ["b.pem.txt"]),
    ("retrieval://wiki/*", ["retrieval://wiki/a b"], ["retrieval://wikis/a"]),
    ("docs/*", ["docs/a/b.md"], ["docs/../b.md", "https://other.test/docs/a"]),
    ("handbook", ["handbook"], ["Handbook", "https://handbook/"]),
]


@pytest.mark.parametrize(("pattern", "covered", "others"), CASES, ids=[case[0] for case in CASES])
def test_a_pattern_covers_what_it_names_and_no_more(pattern, covered, others):
    names = covered + others
    assert [name for name in names if matches_pattern(pattern, name)] == covered
    assert [name for name in names if matches_pattern(pattern, split_url(name)[0])] == covered
