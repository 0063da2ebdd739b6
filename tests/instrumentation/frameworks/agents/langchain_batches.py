"""A chain's batch. Each user's input reads that user's file, and then writes a copy of it."""

import json

from langchain_core.runnables import (
    ConfigurableField,
    RouterRunnable,
    Runnable,
    RunnableLambda,
    RunnablePassthrough,
)
from langchain_core.tools import tool
from toolbox import read_file, write_file

read, write = tool(read_file), tool(write_file)


def copy_of(text, config):
    """What it returns shows all that it was configured with."""
    return {"path": f"{text}.copy", "content": str(sorted(config["configurable"]))}


class Count(Runnable):
    """It tells how many inputs came at once."""

    def invoke(self, input, config=None):
        return 1

    def batch(self, inputs, config=None, **options):
        json.dumps([each["configurable"] for each in config])  # as a remote step would
        return [len(inputs)] * len(inputs)

    async def abatch(self, inputs, config=None, **options):
        return self.batch(inputs, config)


class Relay(Count):
    def batch(self, inputs, config=None, **options):
        json.dumps([each["configurable"] for each in config])
        return inputs


READERS = {
    "plain": lambda: read,
    "retried": lambda: (RunnableLambda(dict) | read).with_retry(stop_after_attempt=1),
    "routed": lambda: (lambda given: {"key": "file", "input": given}) | RouterRunnable({"file": read}),
    "chosen": lambda: RunnablePassthrough().configurable_alternatives(ConfigurableField("reader"), file=read),
}


async def copy(users, style, reader="plain", **options):
    last = Relay().with_config(tags=["last"]).with_fallbacks([RunnableLambda(lambda count: "fell back")])
    chain = READERS[reader]() | copy_of | write | Count() | last
    inputs = [{"path": f"{user}.md"} for user in users]
    configs = [{"configurable": {"user_id": user, "thread_id": user, "reader": "file"}} for user in users]
    if style == "sync":
        results = chain.batch(inputs, configs, **options)
    else:
        results = await chain.abatch(inputs, config=configs, **options)
    return [str(result) for result in results]


def copy_each(users):
    chain = (read | RunnableLambda(copy_of) | write).map()
    return chain.invoke([{"path": f"{user}.md"} for user in users], {"configurable": {"user_id": "usr_42"}})
