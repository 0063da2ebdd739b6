from pydantic_ai import Agent, ApprovalRequired, DeferredToolRequests, DeferredToolResults, Tool
from pydantic_ai.capabilities import HandleDeferredToolCalls, Instrumentation
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from toolbox import AGENT, MODEL_KEY, MODEL_URL, TOOLS, USER, write_file


def build(*extra_tools, name=AGENT, **options):
    model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=MODEL_URL, api_key=MODEL_KEY))
    return Agent(model, name=name, tools=[*TOOLS, *extra_tools], **options)


def run_sync(prompt, conversation=None):
    return build().run_sync(prompt, conversation_id=conversation, user_id=USER).output


async def run_async(prompt, conversation=None):
    return (await build().run(prompt, conversation_id=conversation, user_id=USER)).output


async def run_streaming(prompt, conversation=None):
    async with build().run_stream(prompt, conversation_id=conversation, user_id=USER) as stream:
        return await stream.get_output()


async def with_own_spans(prompt):
    return (await build(capabilities=[Instrumentation()]).run(prompt)).output


async def inferred_name(prompt):
    named_after_me = build(name=None)
    async with named_after_me.iter(prompt) as run:
        async for _ in run:
            pass
    return named_after_me.name


async def two_turns(first, second):
    earlier = await build().run(first)
    await build().run(second, message_history=earlier.all_messages())


async def gate(prompt, approve):
    tool = Tool(write_file, name="save_file", requires_approval=True)
    agent = build(tool, output_type=[str, DeferredToolRequests])
    paused = await agent.run(prompt)
    call_id = paused.output.approvals[0].tool_call_id
    results = DeferredToolResults(approvals={call_id: approve}, answered_by={call_id: "usr_7"})
    return (await agent.run(message_history=paused.all_messages(), deferred_tool_results=results)).output


async def gate_inline(prompt, approve):
    def decide(context, requests):
        return DeferredToolResults(approvals={call.tool_call_id: approve for call in requests.approvals})

    tool = Tool(write_file, name="save_file", requires_approval=True)
    return (await build(tool, capabilities=[HandleDeferredToolCalls(decide)]).run(prompt)).output


async def pause(prompt):
    def save_file(path: str, content: str) -> str:
        raise ApprovalRequired

    await build(save_file, output_type=[str, DeferredToolRequests]).run(prompt)
