"""Patches on its first line, as gevent and eventlet ask. Arguments: the library, a URL, the runs' prefix."""

import sys

if sys.argv[1] == "gevent":
    from gevent import monkey

    monkey.patch_all()
else:
    import warnings

    warnings.simplefilter("ignore")  # that it is deprecated
    import eventlet

    eventlet.monkey_patch()

import queue
import subprocess
import time
from pathlib import Path

import requests
import urllib3.util.ssl_

import flight_recorder as fr

if sys.argv[1] == "gevent":
    from gevent import get_hub, spawn
    from gevent.pool import Pool
    from gevent.queue import Queue

    assert list(Pool(2).imap(abs, [-1, -2])) == [1, 2]

    def wait(job):
        return job.get()

    def in_thread(function):
        return get_hub().threadpool.spawn(function).get()
else:
    from eventlet import spawn
    from eventlet.queue import Queue
    from eventlet.tpool import execute as in_thread

    def wait(job):
        return job.wait()


def serve(questions, answers):
    while True:
        answers.put(Path(questions.get()).read_text())


@fr.tool
def read_sources():
    jobs = [spawn(lambda: requests.get(f"{sys.argv[2]}/page").text), spawn(Path("docs/plan.md").read_text)]
    return [*map(wait, jobs), in_thread(Path("later.md").read_text)]


@fr.tool
def read_by_worker(questions, answers):
    questions.put("later.md")
    return answers.get()


@fr.tool
def publish():
    Path("notes.md").write_text("notes")
    return subprocess.check_output(["printenv", "FLIGHT_RECORDER_RUN"], text=True).strip()


@fr.tool
def read_while_others_wait():
    """Many of these reads fall while another greenlet waits for the recorder."""
    names = []
    while not publishing:
        time.sleep(0)
    while len(publishing) < 2 and len(names) < 300:
        names.append(f"many/{len(names)}.md")
        Path(names[-1]).read_text()
        time.sleep(0.001)
    return len(names)


def in_run(name, tool, *arguments):
    with fr.run(id=f"{sys.argv[3]}_{name}"):
        return tool(*arguments)


urllib3.util.ssl_.create_urllib3_context()
publishing = []
in_run("fan_out", read_sources)
for name, kind in (("worker", queue.Queue), ("green_worker", Queue)):
    spawn(serve, *(queues := (kind(), kind())))
    in_run(name, read_by_worker, *queues)
Path("many").mkdir()
for number in range(300):
    Path(f"many/{number}.md").write_text("text")
reader = spawn(in_run, "reader", read_while_others_wait)
publishing.append("began")
print(in_run("publish", publish))
publishing.append("ended")
print(wait(reader))
