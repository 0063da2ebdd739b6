"""One file for each coding agent: where its hooks go, and what its payloads mean."""

from flight_recorder_client.hooks.agents import claude_code, codex, gemini

AGENTS = {module.AGENT.name: module.AGENT for module in (claude_code, codex, gemini)}
