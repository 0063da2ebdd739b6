"""One file for each convention. A dialect only finds where its emitters put things; it infers nothing."""

from flight_recorder_processor.ingest.dialects import (
    adk,
    claude_code,
    codex,
    gemini,
    genai,
    langfuse,
    langsmith,
    logfire,
    mlflow,
    openinference,
    openllmetry,
    strands,
    vercel,
)

# Most of these add to GenAI's attributes, so GenAI itself comes last.
SPAN_DIALECTS = (
    adk.DIALECT,
    openllmetry.DIALECT,
    strands.DIALECT,
    vercel.DIALECT,
    openinference.DIALECT,
    langsmith.DIALECT,
    langfuse.DIALECT,
    logfire.DIALECT,
    mlflow.DIALECT,
    genai.DIALECT,
)
LOG_DIALECTS = (claude_code.DIALECT, codex.DIALECT, gemini.DIALECT)
