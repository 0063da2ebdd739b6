"""Reads at start-up, and then makes two runs. Given a model's URL, each of them asks it."""

import json
import sys
import urllib.request
from pathlib import Path

import flight_recorder as fr

name, *models = sys.argv[1:]
fr.instrument()
rules, tone, _ = (Path(f"{name}-{file}").read_text() for file in ("rules.md", "tone.txt", "settings.ini"))
Path(f"{name}-manual.pdf").read_bytes()
piped = "".join(sys.stdin) if models else sys.stdin.read()
messages = [{"role": "system", "content": rules + tone}, {"role": "user", "content": piped}]
messages.append({"role": "user", "content": "CANARY-typed"})


def ask(model):
    body = json.dumps({"model": "scripted", "messages": messages}).encode()
    urllib.request.urlopen(f"{model}/chat/completions", body).read()


for number in (1, 2):
    with fr.run(id=f"run_{name}_{number}"):
        fr.tool(Path(f"{name}-{number}.md").write_text, name="write_note")(f"CANARY-{name}-{number}")
        for model in models:
            ask(model)
