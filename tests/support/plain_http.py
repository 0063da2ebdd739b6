"""`httpx.get` and `httpx.post` for loopback. Those load the system's certificates anew for every call."""

import ssl
from functools import partial

import httpx

_OPTIONS = {"verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "timeout": 120, "trust_env": False}

get, post = partial(httpx.get, **_OPTIONS), partial(httpx.post, **_OPTIONS)
client = partial(httpx.Client, **_OPTIONS)
