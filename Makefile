PYTHON ?= python3
TOOLS ?= $(CURDIR)/.tools
BIN := .venv/bin
PIP := -m pip install --quiet --disable-pip-version-check
OLDEST_TESTS ?= tests/proto tests/client tests/processor tests/instrumentation/agent tests/instrumentation/git
# httpx2 needs a later anyio than we do, and this file makes its input with a later SDK.
NEEDS_NEWER := -k "not (async and httpx2)" --ignore tests/processor/ingest/test_import_downloads.py
PROTO := proto/flight_recorder_proto/record.proto

.PHONY: demo test bench soak oldest lint proto pins compiled

demo: .venv-demo/installed
	@.venv-demo/bin/flight-recorder demo

test: compiled
	$(BIN)/pytest -q -n auto --dist loadfile $(TESTS)

bench: compiled $(TOOLS)/tracekit/installed
	$(BIN)/python -m tests.benchmarks $(PARTS)

soak: compiled
	SOAK=1 SOAK_KILLS=$(KILLS) $(BIN)/pytest -q --timeout 3600 tests/faults tests/processor/store/test_nodes.py

# Where Python may not save bytecode, every process that a test starts would compile the source again.
compiled: .venv/installed
	@$(BIN)/python -m compileall -q proto instrumentation processor tests/support

# Our own dependencies at their floors; the test tools as they come.
oldest: $(TOOLS)/uv/bin/uv
	$< venv --quiet --clear --seed --python $(PYTHON) .venv-oldest
	$< pip compile --quiet --resolution lowest-direct --all-extras --python .venv-oldest \
		pyproject.toml -o .venv-oldest/floors.txt
	$< pip install --quiet --compile-bytecode --python .venv-oldest -r .venv-oldest/floors.txt -e . \
		pytest pytest-xdist pytest-timeout hypothesis psutil requests aiohttp httpx2 gunicorn pyyaml \
		jsonschema ocsf-json-schema playwright uvloop ruff gevent eventlet cachetools diskcache requests-cache \
		websockets
	.venv-oldest/bin/pytest -q -n auto --dist loadfile $(NEEDS_NEWER) $(OLDEST_TESTS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

PROTO_OUT ?= proto
proto: $(TOOLS)/protoc/installed
	$(TOOLS)/protoc/bin/python -m grpc_tools.protoc -Iproto --python_out=$(PROTO_OUT) --pyi_out=$(PROTO_OUT) $(PROTO)

pins: $(TOOLS)/uv/bin/uv
	$< pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml requirements/dev.in -o requirements/dev.txt

.venv/installed: pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(PIP) -r requirements/dev.txt
	$(BIN)/python $(PIP) --no-deps --no-build-isolation -e .
	@touch $@

.venv-demo/installed: pyproject.toml
	@echo "Installing into .venv-demo (only this once)"
	@$(PYTHON) -m venv .venv-demo
	@.venv-demo/bin/python $(PIP) -e .
	@touch $@

# This release's output loads on protobuf 5 to 7; a later one's would not.
$(TOOLS)/protoc/installed:
	$(PYTHON) -m venv $(TOOLS)/protoc
	$(TOOLS)/protoc/bin/python $(PIP) grpcio-tools==1.64.3
	@touch $@

$(TOOLS)/tracekit/installed:
	$(PYTHON) -m venv $(TOOLS)/tracekit
	$(TOOLS)/tracekit/bin/python $(PIP) tracekit-ai==1.4.2
	@touch $@

$(TOOLS)/uv/bin/uv:
	$(PYTHON) -m venv $(TOOLS)/uv
	$(TOOLS)/uv/bin/python $(PIP) uv==0.13.15
