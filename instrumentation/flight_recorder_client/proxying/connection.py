"""Follows one connection's messages, in any revision of the protocol, and records what they show."""

import hashlib
import json
import os
import threading
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from flight_recorder_client.base.errors import IntentNotRecorded
from flight_recorder_client.base.harmless import harmless, report_fault
from flight_recorder_client.base.text import content_bytes
from flight_recorder_client.calls.profile import annotated_effect, tool_profile
from flight_recorder_client.proxying.callers import Callers
from flight_recorder_client.proxying.messages import Message, Params, object_at, parse, refusal, without
from flight_recorder_client.proxying.proxied_call import ProxiedCall
from flight_recorder_client.resources.accesses import Read, named_access
from flight_recorder_client.resources.mcp_servers import (
    definition_reads,
    instruction_reads,
    offer_read,
    resource_reads,
    set_server,
)
from flight_recorder_client.runs import announced_calls
from flight_recorder_client.runs.run import Run
from flight_recorder_proto.record_pb2 import ORIGIN_DECLARED, Gap
from flight_recorder_proto.tools.server_items import server_address
from flight_recorder_proto.tools.values import text_of
from flight_recorder_proto.vocabulary import attributes

_META = "io.modelcontextprotocol/"
_CALL_IDS = ("claudecode/toolUseId", "callId")
_LISTINGS = ("prompts/list", "resources/list", "resources/templates/list")


@dataclass(slots=True)
class _Request:
    method: str
    params: Params
    began: int
    call: ProxiedCall | None = None


class Connection:
    """Its two `from_…` methods are called by a thread each, and never raise."""

    def __init__(self, command: list[str], name: str) -> None:
        self._given_name, self._own_name = name, ""
        self._program = os.path.basename(command[0])
        self._folders = [*map(os.path.abspath, filter(os.path.isdir, command[1:])), os.getcwd()]
        self._callers, self._lock = Callers(), threading.RLock()
        self._requests: dict[str, _Request] = {}
        """By the JSON of their ids, since 1 is not "1"."""
        self._tasks: dict[str, ProxiedCall] = {}
        self._annotations: dict[str, object] = {}
        self._offered: dict[Read, int] = {}
        """What the server has said about itself, which every run on this connection has read."""
        self._told: dict[Run, int] = {}
        self._latest: Run | None = None

    def from_client(self, line: bytes) -> tuple[bytes, bytes]:
        """What goes on to the server, and what the client is answered in its place."""
        document, messages = parse(line)
        refused = [(each, reason) for each in messages if (reason := self._request(each))]
        if not refused:
            return line, b""
        answers = [refusal(each, reason) for each, reason in refused if "id" in each]
        return without(document, [each for each, _ in refused], answers)

    def from_server(self, line: bytes) -> None:
        for message in parse(line)[1]:
            try:
                self._answer(message)
            except Exception as fault:
                report_fault("reading a server's answer", fault)
                self._lose_facts()

    @harmless
    def close(self) -> None:
        with self._lock:
            for call in [*(each.call for each in self._requests.values()), *self._tasks.values()]:
                if call:
                    call.give_up()
            if self._offered and not self._callers.has_runs:
                self._run_of({})
            self._callers.close()

    @property
    def _name(self) -> str:
        return self._given_name or self._own_name or self._program

    def _request(self, message: Message) -> str:
        """Why it may not go on, if so."""
        method, params = text_of(message.get("method")), object_at(message, "params")
        if not method:
            return ""
        request, meta = _Request(method, params, time.time_ns()), object_at(params, "_meta")
        client = object_at(params, "clientInfo") or object_at(meta, _META + "clientInfo")
        self._callers.client = text_of(client.get("name")) or self._callers.client
        try:
            request.call = self._begin(params, meta) if method == "tools/call" else None
        except IntentNotRecorded as error:
            return str(error)
        except Exception as fault:
            report_fault("recording a call", fault)
            self._lose_facts()
            if not self._only_reads(text_of(params.get("name"))):
                return "The tool did not run, because Flight Recorder could not record it."
        with self._lock:
            earlier = self._requests.get(key := json.dumps(message.get("id")))
            self._requests[key] = request
        if earlier and earlier.call:
            earlier.call.give_up()
        return ""

    def _begin(self, params: Params, meta: Params) -> ProxiedCall | None:
        """None for a call that the client's hooks, or its own instrumentation, have recorded."""
        tool = text_of(params.get("name"))
        call_id = next(filter(None, (text_of(meta.get(key)) for key in _CALL_IDS)), "")
        announced = announced_calls.claim(call_id, tool, params.get("arguments") or {})
        with self._lock:
            run = self._tell(self._callers.hooked(announced.run)) if announced else self._run_of(params)
        # A hook has only the tool's name to go by, and the server may say that it writes.
        if (announced and (announced.has_intent or not self._declares_writes(tool))) or (
            attributes.FACTS in meta and attributes.RUN in meta
        ):
            return None
        server = server_address(self._name)
        call = ProxiedCall(params, call_id, self._annotations.get(tool), server, self._folders)
        call.start(run)
        return call

    def _declares_writes(self, tool: str) -> bool:
        return annotated_effect(self._annotations.get(tool)) == "consequential"

    @harmless
    def _only_reads(self, tool: str) -> bool:
        return tool_profile(tool, annotated_effect(self._annotations.get(tool))).effect == "read"

    def _answer(self, message: Message) -> None:
        if "method" in message:
            if message["method"] == "sampling/createMessage":
                self._note(
                    "sampling", message.get("params"), self._latest or self._run_of({}), time.time_ns()
                )
            return
        with self._lock:
            request = self._requests.pop(json.dumps(message.get("id")), None)
        if request is None:
            return
        result = object_at(message, "result")
        info = object_at(result, "serverInfo") or object_at(object_at(result, "_meta"), _META + "serverInfo")
        self._own_name = self._own_name or text_of(info.get("name"))
        if request.call:
            self._conclude(request.call, message)
        elif request.method in ("tasks/result", "tasks/get", "tasks/cancel"):
            self._follow_task(request, message)
        elif result:
            self._note_result(request, result)

    def _conclude(self, call: ProxiedCall, answer: Message) -> None:
        result = object_at(answer, "result")
        task = object_at(result, "task") or (result if result.get("resultType") == "task" else {})
        if task_id := text_of(task.get("taskId")):
            self._tasks[task_id] = call
        elif "result" not in answer:
            call.finish({}, "protocol_error")
        elif result.get("resultType") == "input_required":
            call.finish({}, "input_required")
        else:
            call.finish(result, "tool_error" if result.get("isError") else "")

    def _follow_task(self, request: _Request, answer: Message) -> None:
        task_id, result = text_of(request.params.get("taskId")), object_at(answer, "result")
        if request.method != "tasks/result":
            # A task of the newer revision has its result, or its error, in its state.
            answer = result if result.keys() & {"result", "error"} else {}
        if answer and (call := self._tasks.pop(task_id, None)):
            self._conclude(call, answer)
        elif "result" in answer:  # it was started over another connection, or is asked for again
            self._note(
                f"tasks/{quote(task_id, safe='')}",
                answer["result"],
                self._run_of(request.params),
                request.began,
            )

    def _note_result(self, request: _Request, result: Params) -> None:
        method, params = request.method, request.params
        if method in ("initialize", "server/discover"):
            self._offer(instruction_reads(self._name, result.get("instructions")), request.began)
        elif method == "tools/list":
            tools = _objects(result.get("tools"))
            self._annotations |= {text_of(tool.get("name")): tool.get("annotations") for tool in tools}
            self._offer(definition_reads(self._name, tools), request.began)
        elif method in _LISTINGS:
            listed = [each for value in result.values() for each in _objects(value)]
            self._offer([offer_read(self._name, method, listed)] if listed else [], request.began)
        elif method == "resources/read":
            run = self._run_of(params)
            for read in resource_reads(self._name, _objects(result.get("contents"))):
                run.note_read(read, request.began)
        elif method == "prompts/get":
            name = quote(text_of(params.get("name")), safe="")
            self._note(f"prompts/{name}", result.get("messages"), self._run_of(params), request.began)

    def _note(self, part: str, content: object, run: Run, began: int) -> None:
        server = server_address(self._name)
        access = named_access(f"{server}/{part}", ORIGIN_DECLARED, external=True)
        access.sha256 = hashlib.sha256(content_bytes(content) or b"").digest()
        run.note_read(Read.of(set_server(access, server)), began)

    def _offer(self, reads: list[Read], began: int) -> None:
        """Held back until a request says whose run this is, so that a session leaves no second run."""
        with self._lock:
            self._offered |= {read: began for read in reads if read not in self._offered}
            if reads and (self._latest or self._callers.is_known):
                self._tell(self._latest or self._callers.run_of({}))

    def _run_of(self, params: Params) -> Run:
        with self._lock:
            return self._tell(self._callers.run_of(object_at(params, "_meta")))

    def _tell(self, run: Run) -> Run:
        for read, began in [*self._offered.items()][self._told.get(run, 0) :]:
            run.note_read(read, began)
        self._told[run], self._latest = len(self._offered), run
        return run

    @harmless
    def _lose_facts(self) -> None:
        (self._latest or self._run_of({})).note_gap(Gap.REASON_LOST_FACTS, self._name)


def _objects(value: Any) -> list[Params]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
