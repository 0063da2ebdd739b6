"""A long conversation in a process that has read many files, and then a server that reads for ever."""

import json
import resource
import runpy
import statistics
import time
from pathlib import Path

import flight_recorder as fr
from flight_recorder._observer.model_requests.exchange import exchange_for

prose = runpy.run_path(str(Path(__file__).parents[2] / "support" / "prose.py"))["prose"]

FILES, TURNS, SERVED = 1000, 100, 6000


def cost_of(messages):
    """All that we add before a request is sent, from its bytes on."""
    body = json.dumps({"model": "m", "messages": messages}).encode()
    started = time.thread_time()
    exchange = exchange_for("/chat/completions", body)
    exchange.prepare()
    exchange.abandoned()
    return time.thread_time() - started


fr.instrument()
for number in range(FILES):
    Path(f"{number}.md").write_text(prose(number, 1250))
texts = [Path(f"{number}.md").read_text() for number in range(FILES)]

messages = [
    {"role": "user", "content": text[:1000] + prose(-turn, 165)} for turn, text in enumerate(texts[:TURNS], 1)
]
with fr.run():
    first = cost_of(messages)
    later = []
    for turn, text in enumerate(texts[TURNS : 2 * TURNS], TURNS + 1):
        messages = [*messages[1:], {"role": "user", "content": text[:1000] + prose(-turn, 165)}]
        later.append(cost_of(messages))

peaks = []
for number in range(SERVED):
    Path("task.md").write_text(f" {number} ".join(texts[number % FILES].splitlines()))
    task = Path("task.md").read_text()
    with fr.run(on_behalf_of=f"user_{number}"):
        Path(f"{number % FILES}.md").read_text()
        cost_of([{"role": "user", "content": task[:500]}])
    if number + 1 in (SERVED // 2, SERVED):
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
print(json.dumps({"first": first, "later": statistics.median(later), "peaks": peaks}))
