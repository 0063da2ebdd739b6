"""The official OpenTelemetry Collector and Jaeger v2, each on loopback for the length of a `with`."""

import re
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.support import backends, plain_http
from tests.support.environment import require_tool

# By default Jaeger looks back two days, and finds 100 traces.
_EVERYTHING = {"start": 1, "end": 4 * 10**15, "limit": 10_000}


class Collector(NamedTuple):
    urls: dict
    """Of its OTLP receiver, under "http" and "grpc"."""
    metrics_address: str
    log: Path
    process: object

    def count(self, metric):
        """The sum of one of its own metrics, such as `exporter_sent_spans`."""
        text = plain_http.get(f"http://{self.metrics_address}/metrics").text
        return sum(map(float, re.findall(rf"(?m)^otelcol_{metric}(?:_total)?(?:{{.*}})? (\S+)$", text)))


def exporting_to(url, signals=("traces", "logs"), **settings):
    """A configuration with one exporter, to `http(s)://` or `grpc://`."""
    scheme, _, address = url.partition("://")
    name, exporter = "otlp_http", {"endpoint": url}
    if scheme == "grpc":
        name, exporter = "otlp_grpc", {"endpoint": address, "tls": {"insecure": True}}
    pipelines = {signal: {"receivers": ["otlp"], "exporters": [name]} for signal in signals}
    return {"exporters": {name: exporter | settings}, "service": {"pipelines": pipelines}}


@contextmanager
def collector(*configs, program="otelcol/bin/otelcol", **environment):
    """Merges the configurations, each a file or a dictionary, and moves the `otlp` receiver to free ports."""
    http, grpc, metrics = backends.address(), backends.address(), backends.address()
    host, port = metrics.split(":")
    reader = {"pull": {"exporter": {"prometheus": {"host": host, "port": int(port)}}}}
    listeners = {
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": http}, "grpc": {"endpoint": grpc}}}},
        "service": {"telemetry": {"metrics": {"readers": [reader]}}},
    }
    command = [require_tool(program)]
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("wb") as output:
        for number, config in enumerate((*configs, listeners)):
            if isinstance(config, dict):
                (file := Path(folder, f"{number}.yaml")).write_text(yaml.safe_dump(config))
            command.append(f"--config={file if isinstance(config, dict) else config}")

        def is_ready():
            text = log.read_text()
            assert not re.search("(?m)^Error: ", text), text
            return "Everything is ready" in text

        variables = {"HOME": folder} | {name: str(value) for name, value in environment.items()}
        with backends.process(command, is_ready, env=variables, stderr=output) as process:
            yield Collector({"http": f"http://{http}", "grpc": f"grpc://{grpc}"}, metrics, log, process)


@contextmanager
def jaeger():
    """Jaeger v2, in memory. Yields it, and the URL of its query API."""
    query = backends.address()
    config = {
        "extensions": {
            "jaeger_storage": {"backends": {"memory": {"memory": {"max_traces": 100_000}}}},
            "jaeger_query": {
                "storage": {"traces": "memory"},
                "http": {"endpoint": query},
                "grpc": {"endpoint": backends.address()},
            },
        },
        "exporters": {"jaeger_storage_exporter": {"trace_storage": "memory"}},
        "service": {
            "extensions": ["jaeger_storage", "jaeger_query"],
            "pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["jaeger_storage_exporter"]}},
        },
    }
    # Its own traces would go to a fixed port.
    with collector(config, program="jaeger2/bin/jaeger", OTEL_TRACES_SAMPLER="always_off") as started:
        yield started, f"http://{query}"


class JaegerSpan(NamedTuple):
    id: str
    parent: str
    name: str
    service: str
    tags: dict


def search(query_url, **parameters):
    """The traces that Jaeger finds, by id, each as its spans in the order of their starts."""
    found = plain_http.get(f"{query_url}/api/traces", params=_EVERYTHING | parameters).json()["data"]
    return {
        trace["traceID"]: [
            JaegerSpan(
                span["spanID"],
                next((reference["spanID"] for reference in span["references"]), ""),
                span["operationName"],
                trace["processes"][span["processID"]]["serviceName"],
                {tag["key"]: tag["value"] for tag in span["tags"]},
            )
            for span in sorted(trace["spans"], key=lambda span: span["startTime"])
        ]
        for trace in found or ()
    }


def paths(spans):
    """Each span as the names from its root down, such as "run > tool". A parent that is missing is "?"."""
    by_id = {span.id: span for span in spans}

    def path(span):
        if not span.parent:
            return span.name
        return f"{path(by_id[span.parent]) if span.parent in by_id else '?'} > {span.name}"

    return [path(span) for span in spans]
