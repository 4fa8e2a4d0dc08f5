PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PARALLEL ?= -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo install test test-slow test-hosts lint bench test-postgres test-lowest constraints

demo: install
	$(BIN)/capbench run quickstart

install: $(VENV)/.installed

test: $(VENV)/.installed-dev
	$(BIN)/pytest $(PARALLEL)

test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest $(PARALLEL) -m slow

test-hosts: $(VENV)/.installed-dev
	$(BIN)/pytest -m hosts -rs

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python benchmarks/run.py

test-postgres: $(VENV)/.installed-dev
	$(INSTALL) -e '.[postgres]'
	$(BIN)/pytest -m postgres

# The lower bounds are pinned by name: left to itself, a resolver raises one to keep another low.
# The newest capbench also submits to a cluster of these.
test-lowest: $(VENV)/.installed-dev
	$(PYTHON) -m venv .venv-lowest
	sed -nE '/^dependencies/,/^]/s/ *"([a-z0-9-]+).*>=(.*)",/\1==\2/p' pyproject.toml > .venv-lowest/pins
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv-lowest \
		--resolution lowest-direct --constraints .venv-lowest/pins -e '.[dev]'
	NEWEST_CAPBENCH=$(abspath $(BIN))/capbench .venv-lowest/bin/pytest $(PARALLEL) -m 'not hosts and not postgres'

# Pins the newest versions that fit pyproject.toml, for every platform. Run the tests afterwards.
constraints: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.11 --all-extras \
		--no-header --no-annotate pyproject.toml --output-file constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "capbench needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing capbench into $(VENV); the first time takes a few minutes."
	$(INSTALL) -e .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	@touch $@ $(VENV)/.installed
