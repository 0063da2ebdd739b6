"""Destinations that tests control, on loopback, and a recorded run to send them."""

import gzip
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.export.forwarding.forwarder import Forwarder
from flight_recorder_processor.export.forwarding.interface import Hold
from flight_recorder_processor.export.forwarding.jobs import open_delivery
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_processor.sealing.sealer import Sealer
from flight_recorder_proto import record_pb2
from flight_recorder_proto.record_pb2 import Access, Erasable, Record
from tests.support import otlp
from tests.support.environment import wait_for

RUN = "run_release"
TRACE, ROOT_SPAN = b"\x7a" * 16, b"\x01" * 8
QUERY = "the erasable words of a search"
SEAL_AT_ONCE = "[manifests]\nsettle_seconds = 0\n"


@dataclass
class Received:
    path: str
    headers: Message
    body: bytes


class HttpStub:
    """`answer(request)` gives None for an empty 200, or a status, a body and headers."""

    def __init__(self, answer=None, port=0, tls=None, client_ca=None):
        self.answer = answer or (lambda request: None)
        self.taken, self.attempts = [], 0
        stub = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                zipped = self.headers.get("Content-Encoding") == "gzip"
                request = Received(self.path, self.headers, gzip.decompress(body) if zipped else body)
                status, reply, headers = stub.answer(request) or (200, b"", {})
                stub.attempts += 1
                if status == 200:
                    stub.taken.append(request)
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(reply)}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply)

            do_PUT = do_POST

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            if client_ca:
                context.load_verify_locations(client_ca)
                context.verify_mode = ssl.CERT_REQUIRED
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}"

    @property
    def spans(self):
        return spans_in(request.body for request in self.taken if request.path.endswith("/v1/traces"))

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()


class GrpcStub:
    """Takes traces and no logs, as Jaeger does. `answer(body, context)` may abort."""

    def __init__(self, answer=None, tls=None, client_ca=None, max_bytes=4 << 20):
        self.answer = answer or (lambda body, context: None)
        self.taken = []
        self._server = grpc.server(
            ThreadPoolExecutor(2), options=[("grpc.max_receive_message_length", max_bytes)]
        )
        service = "opentelemetry.proto.collector.trace.v1.TraceService"
        methods = {"Export": grpc.unary_unary_rpc_method_handler(self._export)}
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, methods)])
        if tls:
            identity, roots = (tls[1].read_bytes(), tls[0].read_bytes()), client_ca and client_ca.read_bytes()
            credentials = grpc.ssl_server_credentials([identity], roots, require_client_auth=bool(roots))
            self.url = f"grpcs://127.0.0.1:{self._server.add_secure_port('127.0.0.1:0', credentials)}"
        else:
            self.url = f"grpc://127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"

    def _export(self, body, context):
        self.answer(body, context)
        self.taken.append(body)
        return b""

    @property
    def spans(self):
        return spans_in(self.taken)

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *exception):
        self._server.stop(0).wait()


def spans_in(bodies):
    requests = map(ExportTraceServiceRequest.FromString, list(bodies))
    resources = (resource for request in requests for resource in request.resource_spans)
    return [span for resource in resources for scope in resource.scope_spans for span in scope.spans]


def seqs_of(spans):
    return [otlp.plain(span.attributes)["flight_recorder.seq"] for span in spans]


def configure(recorder, table):
    """Makes `table` the data folder's one [[destination]], and returns the configuration."""
    (recorder.config.data / "config.toml").write_text(f"[[destination]]\n{table}")
    return load_config(data=recorder.config.data)


@contextmanager
def forwarder_for(recorder, table):
    [settings] = configure(recorder, table).destinations
    store, log = recorder.store, recorder.writer.log
    with closing(open_delivery(store, log, settings, recorder.writer.checkpoint)) as delivery:
        yield Forwarder(store, log, settings, delivery)


def forward(recorder, table):
    """Delivers all that is waiting, or raises what holds the cursor. Returns the cursor."""
    with forwarder_for(recorder, table) as forwarder:
        while forwarder.deliver():
            pass
        return forwarder.cursor


def keep_trying(forwarder, attempts=40):
    """As the server does, without its waits. Returns the cursor, and the seqs that are set aside."""
    for _ in range(attempts):
        with suppress(Hold):
            forwarder.deliver()
    entries = forwarder.cursor.set_aside()
    aside = [seq for entry in entries for seq in range(entry.first_seq, entry.last_seq + 1)]
    return forwarder.cursor.position(), aside


@contextmanager
def recorded_run(data, **arguments):
    """An open log with one ended and sealed run."""
    data.mkdir(mode=0o700, exist_ok=True)
    (data / "config.toml").write_text(SEAL_AT_ONCE)
    with open_recorder(load_config(data=data)) as recorder:
        record_run(recorder, **arguments)
        sealer, before = Sealer(recorder), recorder.writer.size
        wait_for(lambda: (sealer.step(), recorder.writer.size > before)[1], "the manifest")
        yield recorder


def record_run(recorder, paths=("docs/plan.md",), purpose="Draft notes", start=otlp.START, owner="local"):
    """A root span and the facts of a search, reads, an approval, a denial and a write."""
    page = Access(path="https://example.com/page", external=True, origin=record_pb2.ORIGIN_INFERRED)
    reads = [Access(path=path, sha256=b"\x11" * 32, origin=record_pb2.ORIGIN_OBSERVED) for path in paths]
    call = {"tool": "write_file", "effect": "EFFECT_CONSEQUENTIAL"}
    facts = [
        {"kind": "KIND_RUN_START"},
        {"kind": "KIND_RETRIEVAL", "retrieval": {"source": "wiki", "result_count": 0}},
        {"kind": "KIND_READS", "reads": [page, *reads], "taint": {"external": True}},
        {"kind": "KIND_GATE_DECISION", "decision": {"gate": "g1", "effect": "allow", "by": "usr_42"}},
        {"kind": "KIND_POLICY_DENIAL", "decision": {"action": "delete_repo", "rule": "no-deletes"}},
        {"kind": "KIND_INTENT", "call": call, "writes": [Access(path="notes.md")]},
        {
            "kind": "KIND_OUTCOME",
            "call": call | {"result": "RESULT_OK"},
            "intent": {"stream": b"s" * 16, "counter": 5},
            "writes": [Access(path="notes.md", sha256=b"\x22" * 32)],
        },
        {"kind": "KIND_RUN_END", "ends_run": True},
    ]
    provenance = {
        "principal": "agt_release",
        "on_behalf_of": "usr_42",
        "purpose": purpose,
        "service": "tests",
    }
    entries = []
    for counter, fields in enumerate(facts):
        record = Record(
            run=RUN,
            trace_id=TRACE,
            span_id=ROOT_SPAN,
            fact_id={"stream": b"s" * 16, "counter": counter},
            start_time_unix_nano=start + counter * 1_000_000,
            provenance=provenance,
            **fields,
        )
        erasable = Erasable(query=QUERY) if "retrieval" in fields else None
        entries.append(NewRecord(record.SerializeToString(), owner, erasable))
    times = {"start_time_unix_nano": start, "end_time_unix_nano": start + 9_000_000}
    attributes = {"flight_recorder.run": RUN, "gen_ai.operation.name": "invoke_agent"}
    otlp.ingest(recorder, otlp.span("invoke_agent", attributes, trace_id=TRACE, span_id=ROOT_SPAN, **times))
    recorder.writer.append(entries)
