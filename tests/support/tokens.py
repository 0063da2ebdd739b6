"""Tokens for tests, made as a user makes them."""

from tests.support.cli import cli


def create_token(data, name, role, owner=None, *flags):
    owned = ["--owner", owner] if owner else []
    made = cli("token", "create", name, "--role", role, *owned, *flags, "--data", data, "--json")
    assert made.code == 0, made.stderr
    return made.json["token"]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}
