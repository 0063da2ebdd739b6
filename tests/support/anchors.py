"""Real anchors on loopback: another witness, MinIO, and `openssl ts`."""

import socket
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from flight_recorder_processor.anchors import jobs
from flight_recorder_processor.anchors.status import anchor_statuses
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.store.opening import open_store
from tests.support.environment import clean_environment, require_program, wait_for

_AUTHORITY = """
[tsa]
default_tsa = test
[test]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
certs = root.pem
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
"""


def configure(data, *tables):
    """Each table is an anchor's settings, with values as TOML has them."""
    text = "".join("[[anchor]]\n" + "".join(f"{k} = {v}\n" for k, v in table.items()) for table in tables)
    data.mkdir(exist_ok=True)
    (data / "config.toml").write_text(text)


def witness_table(url, key):
    return {"type": '"witness"', "url": f'"{url}"', "key": f'"{key}"', "timeout_seconds": 60}


def anchor_now(data, **flags):
    """One round of what the server does in the background."""
    with open_recorder(load_config(data=data, **flags)) as recorder:
        for job in jobs.jobs(recorder):
            job.step()


def statuses(data, **flags):
    config = load_config(data=data, **flags)
    with open_store(config) as store:
        return anchor_statuses(config, store)


@contextmanager
def listening(command, port, cwd, **variables):
    def answers():
        assert process.poll() is None, (cwd / "output").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (cwd / "output").open("wb") as output:
        environment = clean_environment(HOME=cwd, **variables)
        process = subprocess.Popen(command, cwd=cwd, env=environment, stdout=output, stderr=output)
    try:
        wait_for(answers, f"{command[0]} to listen")
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def openssl(folder, arguments, **options):
    command = [require_program("openssl"), *arguments.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, check=True, **options).stdout


def make_root(folder, name):
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    openssl(folder, f"req -x509 {new_key} -subj /CN={name} -keyout {name}.key -out {name}.pem")
    return new_key


@contextmanager
def timestamp_authority(folder):
    """Its tokens carry two certificates, the signer's and root.pem."""
    new_key = make_root(folder, "root")
    openssl(
        folder,
        f"req -x509 {new_key} -subj /CN=a-signer-with-a-longer-name -keyout signer.key -out signer.pem "
        "-CA root.pem -CAkey root.key -addext extendedKeyUsage=critical,timeStamping "
        "-addext basicConstraints=critical,CA:FALSE",
    )
    (folder / "tsa.cnf").write_text(_AUTHORITY)
    (folder / "serial").write_text("01\n")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            (folder / "query").write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
            reply = openssl(folder, "ts -reply -config tsa.cnf -queryfile query")
            self.send_response(200)
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
