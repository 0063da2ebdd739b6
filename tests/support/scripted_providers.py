"""A loopback model that gives a list of replies in turn, in the format of whichever provider is asked."""

import base64
import gzip
import json
import struct
import zlib
from dataclasses import dataclass, field

from tests.support.scripted_model import Loopback, QuietHandler

USAGE = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}


@dataclass
class Script:
    url: str
    replies: list
    """Each is a text, or a list of (tool, arguments) calls."""
    requests: list = field(default_factory=list)


class ScriptedProviders(Loopback):
    def __init__(self, tls=None):
        super().__init__(_Handler, tls)
        self.scripts, self.pages = [], {}

    def script(self, *replies):
        self.scripts.append(Script(f"{self.url}/{len(self.scripts)}", list(replies)))
        return self.scripts[-1]

    def page(self, name, text):
        self.pages[f"/pages/{name}"] = text
        return f"{self.url}/pages/{name}"


class _Handler(QuietHandler):
    def do_GET(self):
        page = self.server.pages.get(self.path)
        self.answer((page or "").encode(), "text/plain", 200 if page else 404)

    def do_POST(self):
        if not any(part in self.path for part in _FORMATS):  # no question for the model, so no turn
            self.body()
            self.answer(b"", "text/plain", 404)
            return
        number, request = int(self.path.split("/")[1]), json.loads(self.body())
        script = self.server.scripts[number]
        script.requests.append(request)
        turn = len(script.requests)
        reply = script.replies[min(turn, len(script.replies)) - 1]
        body, content_type = encode_reply(self.path, request, reply, f"{number}_{turn}")
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        if "gzip" in self.headers.get("Accept-Encoding", ""):
            body = gzip.compress(body)
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def encode_reply(path, request, reply, mark):
    """The body and its type. Calls come after a few words."""
    text, asked = (reply, []) if isinstance(reply, str) else ("One moment.", reply)
    calls = [(f"call_{mark}_{place}", *call) for place, call in enumerate(asked)]
    speak = next(speak for part, speak in _FORMATS.items() if part in path)
    whole, events = speak(text, calls, mark)
    if not (request.get("stream") or "stream" in path):
        return json.dumps(whole, indent=1).encode(), "application/json"
    if "/api/chat" in path:
        return "".join(f"{json.dumps(event)}\n" for event in events).encode(), "application/x-ndjson"
    if "/model/" in path:
        if "/invoke" in path:
            events = [{"chunk": {"bytes": base64.b64encode(json.dumps(e).encode()).decode()}} for e in events]
        return b"".join(map(_aws_frame, events)), "application/vnd.amazon.eventstream"
    frames = [(f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events]
    body = "".join(frames) + ("data: [DONE]\n\n" if speak is _chat else "")
    return (body.replace("\n", "\r\n") if speak is _gemini else body).encode(), "text/event-stream"


def _halves(arguments):
    text = json.dumps(arguments)
    return text[:7], text[7:]


def _chat(text, calls, mark):
    head = {"id": mark, "created": 1, "model": "scripted"}
    message, deltas = {"role": "assistant", "content": text}, [{"role": "assistant", "content": text}]
    for index, (call_id, name, arguments) in enumerate(calls):
        call = {"id": call_id, "type": "function"}
        function = {"name": name, "arguments": json.dumps(arguments)}
        message.setdefault("tool_calls", []).append(call | {"function": function})
        parts = [call | {"function": {"name": name, "arguments": ""}}]
        parts += [{"function": {"arguments": half}} for half in _halves(arguments)]
        deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
    end = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    choices = [*({"index": 0, "delta": delta} for delta in deltas), end | {"delta": {}}]
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    whole = head | {"object": "chat.completion", "choices": [end | {"message": message}], "usage": usage}
    return whole, [head | {"object": "chat.completion.chunk", "choices": [choice]} for choice in choices]


def _responses(text, calls, mark):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    output = [{"type": "message", "id": f"msg_{mark}", "role": "assistant", "content": content}]
    head = {"id": f"resp_{mark}", "object": "response", "created_at": 1, "model": "scripted", "output": []}
    events = [{"type": "response.created", "response": head}]
    events.append({"type": "response.output_text.delta", "delta": text})
    for call_id, name, arguments in calls:
        item = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "name": name}
        if isinstance(name, tuple):
            item["namespace"], item["name"] = name
        if name == "apply_patch" and isinstance(arguments, str):
            output.append(item | {"type": "custom_tool_call", "input": arguments})
        else:
            output.append(item | {"arguments": json.dumps(arguments)})
            events.append({"type": "response.output_item.added", "item": item | {"arguments": ""}})
        events.append({"type": "response.output_item.done", "item": output[-1]})
    whole = head | {"status": "completed", "output": output, "usage": USAGE}
    return whole, [*events, {"type": "response.completed", "response": whole}]


def _anthropic(text, calls, mark):
    head = {"id": mark, "type": "message", "role": "assistant", "model": "scripted", "usage": USAGE}
    content = [{"type": "text", "text": text}]
    blocks = [({"type": "text", "text": ""}, [{"type": "text_delta", "text": text}])]
    for call_id, name, arguments in calls:
        block = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
        content.append(block | {"input": arguments})
        blocks.append((block, [{"type": "input_json_delta", "partial_json": h} for h in _halves(arguments)]))
    events = [{"type": "message_start", "message": head | {"content": []}}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    end = {"stop_reason": "tool_use" if calls else "end_turn"}
    events += [{"type": "message_delta", "delta": end, "usage": USAGE}, {"type": "message_stop"}]
    return head | end | {"content": content}, events


def _gemini(text, calls, mark):
    def answer(parts, **more):
        usage = {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, **more}],
            "usageMetadata": usage,
        }

    said, asked = [{"text": text}], [{"functionCall": {"name": n, "args": a}} for _, n, a in calls]
    events = [answer(said), answer(asked or [{"text": ""}], finishReason="STOP")]
    return answer(said + asked, finishReason="STOP"), events


def _converse(text, calls, mark):
    content = [{"text": text}]
    events = [{"messageStart": {"role": "assistant"}}]
    events.append({"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": text}}})
    for index, (call_id, name, arguments) in enumerate(calls, 1):
        use, place = {"toolUseId": call_id, "name": name}, {"contentBlockIndex": index}
        content.append({"toolUse": use | {"input": arguments}})
        events.append({"contentBlockStart": place | {"start": {"toolUse": use}}})
        events += [
            {"contentBlockDelta": place | {"delta": {"toolUse": {"input": h}}}} for h in _halves(arguments)
        ]
        events.append({"contentBlockStop": place})
    end = {"stopReason": "tool_use" if calls else "end_turn"}
    usage = {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2}
    whole = end | {"output": {"message": {"role": "assistant", "content": content}}, "usage": usage}
    return whole, [*events, {"messageStop": end}]


def _ollama(text, calls, mark):
    def answer(done, content, asked=()):
        message = {"role": "assistant", "content": content} | ({"tool_calls": asked} if asked else {})
        return {
            "model": "scripted",
            "message": message,
            "done": done,
            "done_reason": "stop" if done else None,
        }

    asked = [{"function": {"name": name, "arguments": arguments}} for _, name, arguments in calls]
    return answer(True, text, asked), [answer(False, text), answer(False, "", asked), answer(True, "")]


def _aws_frame(event):
    ((kind, value),) = event.items()
    named = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(text)) + text.encode()
        for name, text in named.items()
    )
    payload = json.dumps(value).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


_FORMATS = {
    "/chat/completions": _chat,
    "/responses": _responses,
    "/messages": _anthropic,
    "/invoke": _anthropic,
    "enerateContent": _gemini,
    "/converse": _converse,
    "/api/chat": _ollama,
}
