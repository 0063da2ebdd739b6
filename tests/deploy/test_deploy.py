"""The files under deploy/, against the recorder itself and the validators that can be installed."""

import json
import re
import subprocess
import tomllib

import kubernetes_validate
import msgspec
import pytest
import yaml

from flight_recorder_processor.config.base import Secret
from flight_recorder_processor.config.loading import Config, load_config
from flight_recorder_processor.ledger.notes import ED25519_COSIGNATURE, Signer
from tests.support import backends, otlp, plain_http
from tests.support.environment import BIN, ROOT, clean_environment, require_program, wait_for
from tests.support.load import intent_batch
from tests.support.server import Server
from tests.support.tokens import bearer

DEPLOY = ROOT / "deploy"


def files(pattern):
    return pytest.mark.parametrize("file", sorted(DEPLOY.glob(pattern)), ids=lambda file: file.name)


def run(*command, **variables):
    done = subprocess.run(command, env=clean_environment(**variables), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def load_text(text, folder):
    (folder / "config.toml").write_text(text)
    return load_config(folder / "config.toml")


def keys_in(node):
    if isinstance(node, dict):
        return set(node).union(*map(keys_in, node.values()))
    return set().union(*map(keys_in, node)) if isinstance(node, list) else set()


def settings_under(kind):
    """The name of every key in a msgspec type."""
    if isinstance(kind, msgspec.inspect.StructType):
        fields = () if kind.cls is Secret else kind.fields
        return {field.encode_name for field in fields}.union(
            *(settings_under(field.type) for field in fields)
        )
    inner = [*getattr(kind, "types", ()), getattr(kind, "item_type", None), getattr(kind, "value_type", None)]
    return set().union(*map(settings_under, filter(None, inner)))


@files("**/*.toml")
def test_each_configuration_loads(file):
    assert load_config(file).http.endswith(":4318")


def test_the_example_loads_uncommented_and_shows_every_setting(tmp_path):
    text = re.sub(r"(?m)^#(?=\S)", "", (DEPLOY / "config.example.toml").read_text())
    assert len({destination.type for destination in load_text(text, tmp_path).destinations}) == 7
    assert settings_under(msgspec.inspect.type_info(Config)) - keys_in(tomllib.loads(text)) == {
        "(command line)"
    }


@files("kubernetes/*.yaml")
def test_kubernetes_manifests_pass_the_schema(file, tmp_path):
    for document in yaml.safe_load_all(file.read_text()):
        kubernetes_validate.validate(document, kubernetes_validate.latest_version(), strict=True)
        if document["kind"] == "ConfigMap":
            store = load_text(document["data"]["config.toml"], tmp_path).store
            assert store is None or f"name: {store.env}" in file.read_text()


@files("compose/compose*.yaml")
def test_compose_files_are_valid_build_their_image_once_and_publish_only_on_loopback(file):
    secrets = dict.fromkeys(("GRAFANA_PASSWORD", "POSTGRES_PASSWORD", "FLIGHT_RECORDER_ADMIN_TOKEN"), "x")
    resolved = run(require_program("docker-compose"), "-f", file, "config", "--format", "json", **secrets)
    services = json.loads(resolved.stdout)["services"].values()
    [built] = [service["image"] for service in services if "build" in service]
    assert all(service["pull_policy"] == "never" for service in services if service["image"] == built)
    for service in services:
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        mounts = [volume["source"] for volume in service.get("volumes", ()) if volume["type"] == "bind"]
        assert all((DEPLOY / source).exists() for source in mounts)


def test_the_systemd_unit_is_valid(tmp_path):
    unit = (DEPLOY / "systemd/flight-recorder.service").read_text()
    (file := tmp_path / "flight-recorder.service").write_text(
        unit.replace("/opt/flight-recorder/bin", str(BIN))
    )
    assert "flight-recorder.service" not in run(require_program("systemd-analyze"), "verify", file).stderr


def test_the_image_copies_files_that_exist_and_is_not_root():
    text, allowed = ((DEPLOY / name).read_text() for name in ("Dockerfile", "Dockerfile.dockerignore"))
    sources = [source for line in re.findall(r"(?m)^COPY (?!--)(.*)", text) for source in line.split()[:-1]]
    assert sources and all((ROOT / source).exists() and f"!{source}\n" in allowed for source in sources)
    assert re.findall(r"(?m)^USER (.*)", text) == ["10001:10001"]


@pytest.mark.parametrize("name", ["collector/flight-recorder.yaml", "compose/collector.yaml"])
def test_collectors_queue_on_disk_and_never_give_up(name):
    config = yaml.safe_load((DEPLOY / name).read_text())
    [(name, exporter)] = config["exporters"].items()
    assert exporter["sending_queue"]["storage"] in set(config["extensions"]) & set(
        config["service"]["extensions"]
    )
    assert exporter["retry_on_failure"]["max_elapsed_time"] == "0s"
    assert all(pipeline["exporters"] == [name] for pipeline in config["service"]["pipelines"].values())


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """The shipped configuration, scraping a recorder whose destination and anchor are down."""
    folder, nowhere, own = tmp_path_factory.mktemp("prometheus"), backends.address(), backends.address()
    program, key = require_program("prometheus"), Signer.generate("witness", ED25519_COSIGNATURE).verifier
    anchor = f'[[anchor]]\ntype = "witness"\nurl = "http://{nowhere}"\nkey = "{key}"\n'
    run("sh", DEPLOY / "compose/make-tokens.sh", folder, "--data", folder / "data")
    with Server(folder / "data", "--forward", f"http://{nowhere}", config=anchor) as server:
        headers = otlp.PROTOBUF | bearer((folder / "ingest").read_text())
        for path, body, status in (
            ("/v1/traces", otlp.request(otlp.span()).SerializeToString(), 200),
            ("/v1/traces", b"broken", 400),
            ("/api/v1/facts", intent_batch(b"s" * 16, 0), 200),
        ):
            assert plain_http.post(server.url + path, content=body, headers=headers).status_code == status
        text = (DEPLOY / "prometheus/prometheus.yml").read_text()
        for shipped, here in (
            ("15s", "1s"),
            ("/tokens", folder),
            ("recorder:4318", server.http_address),
            ("alerts.yml", DEPLOY / "prometheus/alerts.yml"),
        ):
            text = text.replace(shipped, str(here))
        (file := folder / "prometheus.yml").write_text(text)
        run(require_program("promtool"), "check", "config", "--lint-fatal", file)
        flags = [f"--config.file={file}", f"--storage.tsdb.path={folder}/tsdb", f"--web.listen-address={own}"]
        # Otherwise it waits five seconds before the first scrape.
        flags.append("--scrape.discovery-reload-interval=100ms")
        with (
            backends.process([program, *flags], lambda: backends.answers(f"http://{own}/-/ready")),
            plain_http.client(base_url=f"http://{own}/api/v1") as client,
        ):
            wait_for(lambda: query(client, "rate(flight_recorder_denials_total[5m])"), "two scrapes")
            yield client


def query(prometheus, expression):
    answer = prometheus.get("/query", params={"query": expression}).json()
    assert answer["status"] == "success", (expression, answer)
    return answer["data"]["result"]


@files("grafana/dashboards/*.json")
def test_every_dashboard_query_returns_data(file, prometheus):
    panels = [p for p in json.loads(file.read_text())["panels"] if p["datasource"]["type"] == "prometheus"]
    expressions = [target["expr"] for panel in panels for target in panel["targets"]]
    assert len(expressions) > 5
    assert [text for text in expressions if not query(prometheus, re.sub(r"\$__\w+", "5m", text))] == []


def test_every_alert_trips_when_all_is_wrong_and_none_when_all_is_well(tmp_path):
    rules = DEPLOY / "prometheus/alerts.yml"
    alerts = [
        rule["alert"] for group in yaml.safe_load(rules.read_text())["groups"] for rule in group["rules"]
    ]
    steady, rising = "0x30", "0+60x30"
    values = {
        'up{job="flight-recorder"}': ("1x30", "0x30"),
        "flight_recorder_store_up": ("1x30", "0x30"),
        'flight_recorder_intent_seconds_bucket{le="0.1"}': (rising, steady),
        'flight_recorder_intent_seconds_bucket{le="1"}': (rising, rising),
        'flight_recorder_intent_seconds_bucket{le="+Inf"}': (rising, rising),
    }
    for name in set(re.findall(r"flight_recorder_\w+", rules.read_text())):
        bad = rising if name.endswith("_total") else "9000x30" if name.endswith("_seconds") else "1x30"
        if not name.endswith(("_up", "_bucket")):
            values[name] = steady, bad
    cases = [
        {
            "interval": "1m",
            "input_series": [{"series": name, "values": pair[side]} for name, pair in values.items()],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "25m",
                    "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing],
                }
            ],
        }
        for side, firing in enumerate(([], alerts))
    ]
    (file := tmp_path / "cases.yml").write_text(yaml.safe_dump({"rule_files": [str(rules)], "tests": cases}))
    run(require_program("promtool"), "test", "rules", file)


def test_every_alert_runs_on_metrics_that_exist_and_only_the_right_ones_trip(prometheus):
    def evaluated():
        rules = [
            rule for group in prometheus.get("/rules").json()["data"]["groups"] for rule in group["rules"]
        ]
        tripped = {rule["name"] for rule in rules if rule["alerts"]}
        settled = tripped == {"FlightRecorderDestinationOnHold"} and all(r["health"] == "ok" for r in rules)
        return rules if settled else None

    for rule in wait_for(evaluated, "the rules to be evaluated"):
        names = re.findall(r"flight_recorder_\w+|\bup{[^}]*}", rule["query"])
        assert names and all(query(prometheus, name) for name in names), rule["name"]
