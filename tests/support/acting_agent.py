"""An agent that does as it is told: each line of its input is one run, as JSON. Start it as a program."""

import json
import os
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import flight_recorder as fr


@fr.tool
def read_file(path):
    return Path(path).read_text()


@fr.tool
def fetch_url(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
        return page.read().decode()


@fr.tool
def write_file(path, content, then_die=False):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content)
    if then_die:
        os.kill(os.getpid(), signal.SIGKILL)


@fr.tool
def append_to_file(path, content):
    with open(path, "a") as file:
        file.write(content)


@fr.tool
def remove_file(path):
    os.remove(path)


@fr.tool
def move_file(source, destination):
    os.rename(source, destination)


@fr.tool
def run_git(*arguments):
    subprocess.run(["git", *arguments], check=True, stdout=subprocess.DEVNULL)


def commit(*flags):
    run_git("add", "-A")
    run_git("commit", "-q", *(flags or ("-m", "Change by the agent")))


def approve(action, by):
    fr.gate_decision(fr.gate_request(action), effect="allow", by=by, rule="reviews")


STEPS = {
    "read": read_file,
    "fetch": fetch_url,
    "write": write_file,
    "append": append_to_file,
    "remove": remove_file,
    "move": move_file,
    "git": run_git,
    "commit": commit,
    "approve": approve,
    "grant": fr.lease_grant,
    "deny": fr.policy_denial,
}

if __name__ == "__main__":
    fr.instrument()
    for line in sys.stdin:
        order = json.loads(line)
        os.chdir(order["folder"])
        with fr.run(**order["claims"]) as run:
            for step, *arguments in order["steps"]:
                STEPS[step](*arguments)
        assert fr.flush(60)
        print(run.id, flush=True)
