"""What a request's path says about whether it goes to a model."""

import re
from enum import Enum


class Endpoint(Enum):
    MODEL = "only a model has this path"
    MAYBE_MODEL = "other services have this path too, so the body decides"
    UTILITY = "it may give vectors or a count, and nothing that an agent follows"
    REMOTE_AGENT = "the provider puts the prompt together, out of sight"


_PATHS = {
    Endpoint.UTILITY: r"/embeddings|/api/embed|/count[_-]tokens|/responses/input_tokens|:countTokens"
    r"|:(?:batchE|e)mbedContents?|/model/[^/]*embed[^/]*/invoke",
    Endpoint.MODEL: r"/chat/completions|:(?:streamG|g)enerateContent|:(?:streamR|r)awPredict"
    r"|/model/.+/(?:converse|converse-stream|invoke|invoke-with-response-stream)",
    Endpoint.MAYBE_MODEL: r"/(?:completions|responses|messages|chat|api/generate|interactions)",
    Endpoint.REMOTE_AGENT: r"/threads/thread_\w+/runs(?:/\w+/submit_tool_outputs)?|/v1/threads/runs"
    r"|/agentAliases/\w+/sessions/[^/]+/text|/retrieveAndGenerate(?:Stream)?",
}
_PATTERNS = [(endpoint, re.compile(f"(?:{paths})/?$")) for endpoint, paths in _PATHS.items()]
# Gemini and Vertex, xAI, and servers that speak Triton's or vLLM's protocol.
_GRPC_METHOD = re.compile(
    r"/google\.(?:ai\.generativelanguage|cloud\.aiplatform)\.[\w.]+/\w*Generate(?:Content|Text|Message|Answer)$"
    r"|/xai_api\.(?:Chat|Sample)/|/inference\.GRPCInferenceService/ModelStreamInfer$|/vllm\.[\w.]+/Generate$"
)
_WEBSOCKET_PATH = re.compile(r"(?:/(?:v1|openai)/(?:realtime|responses)|[./]BidiGenerateContent\w*)/?$")


def is_model_method(grpc_method: str) -> bool:
    return _GRPC_METHOD.match(grpc_method) is not None


def is_model_socket(path: str) -> bool:
    return _WEBSOCKET_PATH.search(path) is not None


def endpoint_of(path: str) -> Endpoint | None:
    return next((endpoint for endpoint, pattern in _PATTERNS if pattern.search(path)), None)
