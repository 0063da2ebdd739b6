"""A deep agent as its manual builds one. Nothing here knows of the recorder."""

from deepagents import create_deep_agent
from deepagents.backends import LocalShellBackend
from langchain_openai import ChatOpenAI


def run(url, task):
    agent = create_deep_agent(
        model=ChatOpenAI(model="scripted", base_url=f"{url}/v1", api_key="none", use_responses_api=False),
        backend=LocalShellBackend(root_dir=".", virtual_mode=True),
        memory=["/AGENTS.md"],
        skills=["/skills/"],
    )
    return agent.invoke({"messages": [("user", task)]})["messages"][-1].content
