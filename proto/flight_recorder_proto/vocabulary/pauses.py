"""Frameworks pause a tool for a person's answer by raising, or by returning what looks like an error."""

AWAITING_APPROVAL = "awaiting_approval"

_PAUSES = frozenset(
    {
        AWAITING_APPROVAL,
        "GraphInterrupt",  # LangGraph
        "NodeInterrupt",
        "ApprovalRequired",  # Pydantic AI
        "InterruptException",  # Strands
        "WaitingForEvent",  # LlamaIndex
        "HumanFeedbackPending",  # CrewAI
        "NodeInterruptedError",  # Google ADK
        "input_required",  # MCP
        "UrlElicitationRequiredError",
    }
)


def is_pause(error_type: str) -> bool:
    """Takes an exception's name, with or without its module."""
    return error_type.rpartition(".")[2] in _PAUSES
