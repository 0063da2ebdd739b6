"""Real backends, each a process on loopback for the length of a `with`."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support import plain_http
from tests.support.environment import clean_environment, free_port, require_program, require_tool, wait_for


def address():
    return f"127.0.0.1:{free_port()}"


def listens(host_port):
    host, port = host_port.split(":")
    with suppress(OSError), socket.create_connection((host, int(port)), 5):
        return True
    return False


def answers(url):
    with suppress(httpx.TransportError):
        return plain_http.get(url).status_code == 200
    return False


@contextmanager
def process(command, ready, seconds=60, **options):
    with tempfile.TemporaryFile() as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        started = subprocess.Popen(command, **streams | options)

        def is_ready():
            if started.poll() is not None:
                output.seek(0)
                raise AssertionError(
                    f"{command[0]} exited:\n{output.read()[-4000:].decode(errors='replace')}"
                )
            return ready()

        try:
            wait_for(is_ready, f"{command[0]} to start", seconds)
            yield started
        finally:
            started.kill()
            started.wait()


@contextmanager
def jaeger():
    """Yields its Zipkin URL and its query URL."""
    zipkin, query, collector = address(), address(), address()
    others = ["admin.http.", "collector.http-server.", "http-server.", "query.grpc-server."]
    others += [f"processor.{name}.server-" for name in ("jaeger-binary", "jaeger-compact", "zipkin-compact")]
    command = [require_program("jaeger-all-in-one"), *(f"--{name}host-port={address()}" for name in others)]
    command += [f"--collector.zipkin.host-port={zipkin}", f"--query.http-server.host-port={query}"]
    command += [f"--collector.grpc-server.host-port={collector}", f"--reporter.grpc.host-port={collector}"]
    with process(
        command,
        lambda: listens(zipkin) and answers(f"http://{query}/api/services"),
        # Its own traces would go to a fixed UDP port.
        env=clean_environment(JAEGER_DISABLED="true"),
    ):
        yield f"http://{zipkin}", f"http://{query}"


@contextmanager
def rotel(exporting_to):
    http, grpc = address(), address()
    command = [
        require_program("rotel-agent"),
        "start",
        "--otlp-http-endpoint",
        http,
        "--otlp-grpc-endpoint",
        grpc,
    ]
    command += ["--otlp-exporter-endpoint", exporting_to, "--otlp-exporter-protocol", "http"]
    with process(command, lambda: listens(http) and listens(grpc)):
        yield {"http": f"http://{http}", "grpc": f"grpc://{grpc}"}


@contextmanager
def rsyslog(folder, tls=None):
    """With its default size limit. Yields its URL, and the file where it writes `app|msgid|text` lines."""
    port, file = free_port(), folder / "syslog"
    settings, driver = f'workDirectory="{folder}"', ""
    if tls:
        for name, path in (("CA", tls[0]), ("Cert", tls[0]), ("Key", tls[1])):
            settings += f' defaultNetstreamDriver{name}File="{path}"'
        driver = 'StreamDriver.Name="gtls" StreamDriver.Mode="1" StreamDriver.AuthMode="anon"'
    (folder / "rsyslog.conf").write_text(f"""
        global({settings} processInternalMessages="on")
        module(load="imtcp" {driver})
        template(name="fields" type="string" string="%app-name%|%msgid%|%msg%\\n")
        ruleset(name="remote") {{ action(type="omfile" file="{file}" template="fields") }}
        input(type="imtcp" address="127.0.0.1" port="{port}" ruleset="remote")
        action(type="omfile" file="{folder}/own.log")
    """)
    file.touch()
    command = [require_program("rsyslogd"), "-n", "-iNONE", "-f", folder / "rsyslog.conf"]
    with process(command, lambda: listens(f"127.0.0.1:{port}")):
        yield f"{'tls' if tls else 'tcp'}://127.0.0.1:{port}", file


@contextmanager
def opensearch():
    installed, port = require_tool("opensearch"), free_port()
    # It refuses root, and another user cannot enter pytest's temporary folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="opensearch-") as name:
        home, source = Path(name), installed / "libexec/opensearch"
        # A home of its own, with only the module that serves HTTP, starts much sooner.
        for part in ("config", "lib", "agent", "modules/transport-netty4"):
            shutil.copytree(source / part, home / part)
        for part in ("bin", "logs", "plugins", "tmp"):
            (home / part).mkdir()
        for path in [home, *home.rglob("*")] if user else []:
            shutil.chown(path, user)
        # Its own script would start five more JVMs to work these out.
        java = [installed / "lib/jvm/bin/java", "-Xms256m", "-Xmx256m", "-Xss1m", "-XX:+UseSerialGC"]
        java += ["-XX:TieredStopAtLevel=1", "-Dlog4j2.disable.jmx=true"]
        java += ["-javaagent:agent/opensearch-agent.jar", "--add-opens=java.base/java.nio=ALL-UNNAMED"]
        java += [f"-Djava.io.tmpdir={home}/tmp", f"-Dopensearch.path.home={home}"]
        java += [f"-Dopensearch.path.conf={home}/config", "-Dopensearch.distribution.type=tar"]
        java += ["-cp", f"{home}/lib/*", "org.opensearch.bootstrap.OpenSearch"]
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": port,
            "transport.port": free_port(),
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        with process(
            [*java, *(f"-E{key}={value}" for key, value in settings.items())],
            lambda: answers(f"http://127.0.0.1:{port}/_cluster/health?wait_for_status=yellow"),
            seconds=280,
            env={"PATH": "/usr/bin:/bin", "TMPDIR": name},
            user=user,
            cwd=home,
        ):
            yield f"http://127.0.0.1:{port}"
