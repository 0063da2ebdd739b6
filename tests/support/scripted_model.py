"""A loopback Chat Completions server that makes the tool calls which the prompt spells out."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PAGE = b"CANARY-page"


def script(*calls, style="tools"):
    """A prompt for these (tool, arguments) calls. In hex, since each framework quotes text its own way."""
    return f"CANARY-prompt script{json.dumps([style, calls]).encode().hex()}."


class Loopback(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, handler, tls=None):
        super().__init__(("127.0.0.1", 0), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class QuietHandler(BaseHTTPRequestHandler):
    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def answer(self, body, content_type, status=200):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class ScriptedModel(Loopback):
    """Its last answer repeats what the tools returned, so an agent's result shows what the model saw."""

    def __init__(self):
        super().__init__(_Handler)
        self.received = []


class _Handler(QuietHandler):
    def do_GET(self):
        self.answer(PAGE, "text/plain")

    def do_POST(self):
        request = json.loads(self.body())
        self.server.received.append(request)
        message = _next_message(request)
        finish = "tool_calls" if "tool_calls" in message else "stop"
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        head = {"id": "completion", "created": 1, "model": "scripted"}
        if not request.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish}
            whole = {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
            self.answer(json.dumps(whole).encode(), "application/json")
            return
        chunks = [
            {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
            {"choices": [], "usage": usage},
        ]
        events = [json.dumps({**head, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
        self.answer(
            "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"]).encode(), "text/event-stream"
        )


def _next_message(request):
    texts = [(message["role"], _text(message.get("content"))) for message in request["messages"]]
    start, found = [
        (index, found)
        for index, (role, text) in enumerate(texts)
        if role == "user" and (found := re.search(r"script([0-9a-f]+)\.", text))
    ][-1]
    style, calls = json.loads(bytes.fromhex(found[1]))
    results = [text for role, text in texts[start + 1 :] if role == "tool"]
    # smolagents reports an error as the user, perhaps in the same message as the task.
    error = re.search(
        r"\nError:\n.*", "\n".join(text for role, text in texts[start:] if role == "user"), re.S
    )
    if error and style == "code":
        return {"role": "assistant", "content": f"<code>final_answer({error[0]!r})</code>"}
    if style == "code":
        lines = ", ".join(f"{tool}(**{arguments!r})" for tool, arguments in calls)
        return {"role": "assistant", "content": f"<code>final_answer(str([{lines}]))</code>"}
    # smolagents reports results as the user, and ends with a tool call.
    if any(tool["function"]["name"] == "final_answer" for tool in request.get("tools") or ()):
        results = [text for role, text in texts[start + 1 :] if role == "user"]
        last = ("final_answer", {"answer": error[0] if error else " | ".join(results)})
        calls = [last] * (len(results) + 1) if error else [*calls, last]
    if len(results) >= len(calls):
        return {"role": "assistant", "content": " | ".join(results) or "nothing to do"}
    tool, arguments = calls[len(results)]
    function = {"name": tool, "arguments": json.dumps(arguments)}
    call = {"index": 0, "id": f"call_{len(results)}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def _text(content):
    return "".join(part.get("text", "") for part in content) if isinstance(content, list) else content or ""
