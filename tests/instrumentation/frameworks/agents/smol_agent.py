from smolagents import CodeAgent, OpenAIServerModel, ToolCallingAgent, tool
from toolbox import AGENT, MODEL_KEY, MODEL_URL, SYNC_TOOLS, read_file


@tool
def read_slowly(path: str) -> str:
    """Reads a file.

    Args:
        path: Which file.
    """
    return read_file(path)


def build(kind=ToolCallingAgent, **options):
    model = OpenAIServerModel("scripted", api_base=MODEL_URL, api_key=MODEL_KEY)
    return kind([*map(tool, SYNC_TOOLS), read_slowly], model, name=AGENT, verbosity_level=-1, **options)


def run_sync(prompt, conversation=None):
    return build().run(prompt)


def run_streaming(prompt, conversation=None):
    return list(build().run(prompt, stream=True))[-1].output


def run_code(prompt, conversation=None):
    return build(CodeAgent).run(prompt)


def run_code_with_imports(prompt):
    return build(CodeAgent, additional_authorized_imports=["pathlib"]).run(prompt)


def deny(prompt):
    def no_answers(answer, memory, agent):
        return agent.step_number > 1

    return build(final_answer_checks=[no_answers]).run(prompt)


def two_turns(first, second):
    agent = build()
    for prompt in (first, second):
        agent.run(prompt, reset=False)
