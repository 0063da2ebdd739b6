import pytest
from hypothesis import given
from hypothesis import strategies as st

from flight_recorder_proto.resources import is_url, normalise_path, normalise_remote, split_name, split_url


@pytest.mark.parametrize(
    ("url", "stored", "whole"),
    [
        ("HTTPS://me:pw@Example.COM:443/a#top", "https://example.com/a", None),
        ("http://example.com", "http://example.com/", None),
        ("http://example.com:8080/a b/%7eé", "http://example.com:8080/a%20b/~%C3%A9", None),
        ("https://bücher.example/", "https://xn--bcher-kva.example/", None),
        ("https://e.com/p?id=7&t=x", "https://e.com/p?id=7&t=REDACTED", "https://e.com/p?id=7&t=x"),
        ("https://e.com/p?abcdef==", "https://e.com/p?REDACTED", "https://e.com/p?abcdef=="),
        ("https://e.com/p;jsessionid=AB12", "https://e.com/p", None),
        (
            "https://e.com/u/a@b.example/x",
            "https://e.com/u/[masked:email]/x",
            "https://e.com/u/a@b.example/x",
        ),
        ("https://e.com/icon@2x.png", "https://e.com/icon@2x.png", None),
        ("memory://Notes/42", "memory://Notes/42", None),
    ],
)
def test_urls_are_normalised_and_masked(url, stored, whole):
    assert split_url(url, ["id"]) == (stored, whole)


@given(st.text("abAB/?&=%#@:;é 29.", max_size=30))
def test_a_stored_url_is_stored_unchanged(rest):
    stored, _ = split_url("https://example.com/" + rest)
    assert split_url(stored) == (stored, None)


def test_paths_are_not_urls():
    assert not any(map(is_url, ["docs/a.md", "/a/http://b", "C://x", "icon@2x.png"]))
    assert [normalise_path(path) for path in ("./a//b/../c", "//a", "../a", "")] == ["a/c", "/a", "../a", ""]


@pytest.mark.parametrize(
    "remote",
    [
        "git@github.com:acme/site.git",
        "https://me:pw@GitHub.com/acme/site/",
        "ssh://git@github.com:22/acme/site.git",
        "github.com/acme/site",
    ],
)
def test_every_way_to_a_remote_has_one_name(remote):
    assert normalise_remote(remote) == "github.com/acme/site"


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("/users?id=7&name=x#top", "/users?id=7&name=REDACTED"),
        ("/search?jane@example.com", "/search?REDACTED"),
        ("/users/jane@example.com?full=1", "/users/[masked:email]?full=REDACTED"),
        ("/page#state?x=1", "/page"),
        ("me:p@ss@db/orders", "[masked:url_credentials]@db/orders"),
        ("me:pw@db.test", "[masked:url_credentials]@db.test"),
        ("me:pw@10.0.0.7", "[masked:url_credentials]@10.0.0.7"),
        ("me:pw@localhost", "[masked:url_credentials]@localhost"),
        ("//:pw@cache:6379", "/[masked:url_credentials]@cache:6379"),
        ("me:p?w@db.example.com/orders", "[masked:url_credentials]@db.example.com/orders"),
        ("jdbc:mysql://me:pw@db/a?b=c", "jdbc:mysql:/[masked:url_credentials]@db/a?b=REDACTED"),
    ],
)
def test_an_address_with_no_scheme_is_masked_and_keeps_its_identity(name, stored):
    assert split_name(name, ["id"]) == (stored, normalise_path(name))
    assert split_name(stored, ["id"]) == (stored, None)


@pytest.mark.parametrize("name", ["Why?.md", "Why? A note.md", "what?", "icon@2x.png", "npm:left-pad@1.0"])
def test_a_name_that_only_resembles_an_address_is_kept(name):
    assert split_name(name) == (name, None)
