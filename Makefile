BIN := .venv/bin
PYTHON ?= python3

.PHONY: demo test prove quick lint setup servers soak bench bench-scale lock

## Run the kill-primary scenario.
demo: servers
	$(BIN)/cachelab run kill-primary

## Lint, check types, and run every test. Most of them wait on servers, so they run side by side.
test: servers lint
	$(BIN)/pytest -m "not alone" --numprocesses 3 --dist loadgroup
	$(BIN)/pytest -m alone

## Every shipped scenario passes, and its control is caught.
prove: servers
	$(BIN)/cachelab prove --runtime process

## The tests that need no servers.
quick: setup
	$(BIN)/pytest -q -m "not servers"

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed

servers: setup
	$(BIN)/cachelab doctor --install

## 100 random faults and heals on one lab.
soak: servers
	$(BIN)/python -m benchmarks.soak

## The speeds and the accuracy in docs/performance.md.
bench: servers
	$(BIN)/python -m benchmarks.checker 1000000
	$(BIN)/python -m benchmarks.generator
	$(BIN)/python -m benchmarks.service
	$(BIN)/python -m benchmarks.throughput
	$(BIN)/python -m benchmarks.up
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.calibration

## Time and memory at ten times the usual size, an idle lab, and ten minutes of the generator.
bench-scale: servers
	$(BIN)/python -m benchmarks.scale

## After changing dependencies in pyproject.toml.
lock: setup
	$(BIN)/uv pip compile -q pyproject.toml --group dev --universal --python-version 3.11 \
		--no-header --no-annotate -o requirements.lock

.venv/installed: pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "cachelab needs Python 3.11 or later: try make PYTHON=python3.11")'
	@echo "Installing cachelab and its locked Python dependencies into .venv"
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install -q -c requirements.lock uv; }
	$(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode -r requirements.lock -e .
	$(BIN)/python -m compileall -q harness
	touch $@
