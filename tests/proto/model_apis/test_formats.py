"""Every provider's requests and replies."""

import json
import random

import pytest

from flight_recorder_proto.model_apis.framing import Framer
from flight_recorder_proto.model_apis.messages import RecentConversations
from flight_recorder_proto.model_apis.replies import Reply
from flight_recorder_proto.model_apis.requests import parse_request
from tests.support.scripted_providers import encode_reply

PATHS = ("/chat/completions", "/responses", "/messages", "/api/chat")
PATHS += (":generateContent", "/model/m/converse", "/model/m/invoke")
CALLS = [("write_file", {"path": "notes ✓.md", "content": "a\n\nb"}), ("list_files", {"path": "."})]
IMAGE = "https://example.com/cat.png"


def read(body, content_type, size):
    framer, reply, frames = Framer(content_type), Reply(), []
    for start in range(0, len(body), size):
        frames += framer.feed(body[start : start + size])
    frames.append(framer.finish())
    for _, event in frames:
        reply.add(event)
    assert b"".join(frame for frame, _ in frames) == body
    return reply


@pytest.mark.parametrize("size", [1, 7, 1 << 20])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", PATHS)
def test_a_replys_calls_are_found_however_it_is_cut(path, stream, size):
    reply = read(*encode_reply(path, {"stream": stream}, CALLS, "1"), size)
    assert [(call.name, json.loads(call.arguments)) for call in reply.calls] == CALLS
    assert reply.text == "One moment."
    assert reply.is_understood


def test_bare_words_and_mislabelled_json_lines_are_not_held_up():
    framer = Framer("text/event-stream")
    for word in (b"Once", b" upon", b" [a]", b" time"):
        assert [frame for frame, _ in framer.feed(word)] == [word]

    body, _ = encode_reply("/api/chat", {"stream": True}, CALLS, "1")
    assert [frame for frame, _ in Framer("application/json").feed(body)] == body.splitlines(keepends=True)
    assert len(read(body, "application/json", 7).calls) == len(CALLS)


@pytest.mark.parametrize(
    "change",
    [
        lambda body: b"\xef\xbb\xbf" + body,
        lambda body: body.replace(b"\n", b"\r"),
        lambda body: body.replace(b"data: ", b"unknown: field\ndata: "),
        lambda body: b": keep-alive\n\n" + body.replace(b"data: ", b"data:"),
        lambda body: body.replace(b', "choices"', b',\ndata: "choices"'),
        lambda body: body.replace(b'"index": 1', b'"index": 0'),
    ],
)
def test_a_stream_may_be_written_in_any_way_that_an_sdk_accepts(change):
    body, _ = encode_reply("/chat/completions", {"stream": True}, CALLS, "1")
    reply = read(change(body), "text/plain", 5)
    assert sorted((call.name, json.loads(call.arguments)) for call in reply.calls) == sorted(CALLS)


def test_a_call_that_the_provider_runs_is_not_the_applications():
    reply = Reply()
    reply.add({"type": "content_block_start", "index": 0, "content_block": {"type": "server_tool_use"}})
    reply.add({"type": "content_block_delta", "index": 0, "delta": {"partial_json": "{}"}})
    reply.add({"type": "response.output_item.done", "item": {"type": "web_search_call"}})
    assert not reply.has_calls


@pytest.mark.parametrize(
    "body",
    [
        {
            "messages": [
                {"role": "developer", "content": "rules"},
                {"role": "user", "content": ["task", {"type": "image_url", "image_url": {"url": IMAGE}}]},
                {"role": "tool", "tool_call_id": "c", "content": "result"},
            ]
        },
        {
            "instructions": "rules",
            "input": [
                {"role": "user", "content": [{"text": "task"}, {"type": "input_image", "image_url": IMAGE}]},
                {"type": "function_call_output", "call_id": "c", "output": "result"},
            ],
        },
        {
            "system": [{"type": "text", "text": "rules", "cache_control": {"type": "ephemeral"}}],
            "messages": [
                {"role": "user", "content": [{"text": "task"}, {"type": "image", "source": {"url": IMAGE}}]},
                {
                    "role": "user",
                    "content": [{"type": "tool_result", "tool_use_id": "c", "content": "result"}],
                },
            ],
        },
        {
            "system_instruction": {"role": "user", "parts": [{"text": "rules"}]},
            "contents": [
                {"parts": [{"text": "task"}, {"fileData": {"fileUri": IMAGE}}]},
                {"parts": [{"functionResponse": {"id": "c", "response": {"result": "result"}}}]},
            ],
        },
        {
            "system": [{"text": "rules"}, {"cachePoint": {"type": "default"}}],
            "messages": [
                {"role": "user", "content": [{"text": "task"}, {"image": {"source": {"bytes": IMAGE}}}]},
                {
                    "role": "user",
                    "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "result"}]}}],
                },
            ],
        },
    ],
)
def test_one_conversation_is_the_same_in_every_format(body):
    assert [message[:4] for message in parse_request(body).messages if message.texts] == [
        ("system", ("rules",), "", ()),
        ("user", ("task",), "", (IMAGE,)),
        ("tool", ("result",), "c", ()),
    ]


@pytest.mark.parametrize(
    "block",
    [
        {"type": "document", "source": {"type": "text", "data": "the marker"}},
        {"type": "invented_next_year", "body": ["the marker"]},
        {"guardContent": {"text": {"text": "the marker"}}},
    ],
)
def test_text_in_any_block_is_kept(block):
    (message,) = parse_request({"messages": [{"role": "user", "content": [block]}]}).messages
    assert "the marker" in message.texts[0]


@pytest.mark.parametrize(
    ("body", "held"),
    [
        ({"input": "go", "conversation": "conv_1"}, "conversation"),
        ({"prompt": {"id": "pmpt_1"}}, "prompt"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "item_reference"),
        ({"contents": [], "cachedContent": "cachedContents/1"}, "cachedContent"),
        ({"prompt": "go", "context": [1, 2]}, "context"),
    ],
)
def test_what_the_provider_adds_is_named(body, held):
    assert [message.held for message in parse_request(body).messages if message.held] == [held]


@pytest.mark.parametrize(
    ("body", "forced"),
    [
        ({"tool_choice": {"type": "function", "function": {"name": "A"}}}, "A"),
        ({"tool_choice": {"type": "tool", "name": "A"}}, "A"),
        ({"tool_choice": "required", "tools": [{"function": {"name": "A"}}]}, "A"),
        ({"toolConfig": {"toolChoice": {"any": {}}, "tools": [{"toolSpec": {"name": "A"}}]}}, "A"),
        ({"toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["A"]}}}, "A"),
        ({"tool_choice": {"type": "any"}, "tools": [{"name": "A"}, {"name": "B"}]}, ""),
        ({"tool_choice": "auto", "tools": [{"name": "A"}]}, ""),
    ],
)
def test_a_tool_is_forced_only_if_the_model_has_no_choice(body, forced):
    assert parse_request({"messages": [], **body}).forced_tool == forced


@pytest.mark.parametrize(
    ("body", "hosted"),
    [
        ({"tools": [{"type": "function", "name": "web_search"}, {"name": "mcp", "input_schema": {}}]}, ()),
        ({"tools": [{"type": "bash_20250124"}, {"functionDeclarations": []}], "mcp_servers": []}, ()),
        (
            {"tools": [{"type": "web_search_20250305"}, {"type": "file_search"}]},
            ("web_search", "file_search"),
        ),
        ({"tools": [{"googleSearch": {}, "urlContext": None}]}, ("googleSearch",)),
        ({"web_search_options": {}}, ("web_search_options",)),
        ({"model": "sonar-pro"}, ("web_search",)),
    ],
)
def test_hosted_tools_are_told_from_the_agents_own(body, hosted):
    assert parse_request({"messages": [], **body}).hosted == hosted


def test_a_conversation_that_was_read_before_gives_the_same_messages():
    recent, chance = RecentConversations(3), random.Random(15)
    for _ in range(200):
        texts = chance.choices("ab", weights=[5, 1], k=chance.randrange(6))
        body = {"messages": [{"role": "user", "content": text} for text in texts]}
        assert parse_request(body, recent) == parse_request(body)


def test_json_of_any_shape_is_read_without_a_fault():
    keys = "messages contents parts content role type text tools tool_calls function name choices delta index"
    keys += " output item response functionResponse toolResult source image candidates message done prompt"
    words, chance = [*keys.split(), "tool_use", "function_call", "tool_result"], random.Random(15)

    def value(depth):
        if not depth or chance.random() < 0.2:
            return chance.choice([None, 1, True, *words])
        if chance.random() < 0.3:
            return [value(depth - 1) for _ in range(2)]
        return {chance.choice(words): value(depth - 1) for _ in range(5)}

    parsed = []
    for document in (value(4) for _ in range(300)):
        Reply().add(document)
        parsed += filter(None, [parse_request(document)])
    assert len({hash(request) for request in parsed}) > 50


def test_a_trimmed_history_is_read_as_a_new_one_would_be():
    recent = RecentConversations(2)
    messages = [{"role": role, "content": text} for text in "abc" for role in ("user", "assistant")]
    for start in range(len(messages)):
        body = {"messages": messages[start:]}
        assert parse_request(body, recent) == parse_request(body)
