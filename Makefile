# Everything is installed into .venv, at the versions in requirements.lock.
PYTHON ?= python3
VENV := .venv
# `make PYTHON=... test` gets an environment of its own if .venv has another version of Python.
ifneq ($(origin PYTHON),file)
VERSION := $(shell $(PYTHON) --version)
ifneq ($(VERSION),$(shell .venv/bin/python --version 2>/dev/null || echo '$(VERSION)'))
VENV := .venv/$(word 2,$(VERSION))
endif
endif
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock
UV_INSTALL := $(BIN)/uv pip install --quiet --python $(VENV) --constraint requirements.lock
LOWEST := $(VENV)/lowest
LOWEST_PYTHON ?= /usr/bin/python3
LOWEST_TESTS := $(wildcard $(addprefix tests/, \
	recording masking storage model formats index cli server mcp))

.PHONY: demo replay-demo test test-lowest lint bench docs lock

demo: $(VENV)/core
	@store=$$(mktemp -d) && trap 'rm -rf "$$store"' EXIT && export AFTERLOG_DIR="$$store" && \
	$(BIN)/python examples/demo_agent.py && $(BIN)/afterlog show

replay-demo: $(VENV)/core
	$(INSTALL) --editable '.[capture]' openai
	@store=$$(mktemp -d) && trap 'rm -rf "$$store"' EXIT && export AFTERLOG_DIR="$$store" && \
	$(BIN)/afterlog replay examples/refund/bad-run.ndjson -- $(BIN)/python examples/refund/agent.py

test: $(VENV)/dev
	$(BIN)/pytest --numprocesses auto

# The system's Python, with the lowest versions that pyproject.toml allows.
test-lowest: $(VENV)/dev
	$(BIN)/uv venv --quiet --clear --python $(LOWEST_PYTHON) $(LOWEST)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(LOWEST) \
		--resolution lowest-direct --editable '.[all]' --group test
	$(LOWEST)/bin/pytest --numprocesses auto $(LOWEST_TESTS) \
		--ignore tests/server/test_mounted_viewer.py

lint: $(VENV)/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench SESSIONS=$HOME` also measures on the coding agents' sessions in that home folder.
bench: $(VENV)/dev
	$(UV_INSTALL) --group bench
	$(BIN)/python benchmarks/all.py $(if $(SESSIONS),--sessions $(SESSIONS))

docs: $(VENV)/dev
	$(BIN)/python docs/generate.py

lock: $(VENV)/dev
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra all --group dev --group bench pyproject.toml --output-file requirements.lock

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/core: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

$(VENV)/dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) uv
	$(UV_INSTALL) --editable '.[all]' --group dev
	@touch $@
