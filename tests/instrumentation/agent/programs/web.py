"""A WSGI and an ASGI service. Each request is one run, for the user in its path."""

import os

from tools import read_file, work

import flight_recorder as fr

# Before any fork, so that workers inherit a client that is already in use.
read_file("docs/plan.md")


def handle(user):
    with fr.run(on_behalf_of=user) as run:
        work(user)
    return f"{run.id} {os.getpid()}".encode()


def wsgi(environ, start_response):
    start_response("200 OK", [])
    return [handle(environ["PATH_INFO"][1:])]


async def asgi(scope, receive, send):
    body = handle(scope["path"][1:])
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": body})
