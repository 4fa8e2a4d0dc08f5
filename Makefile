PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PARALLEL ?= -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo install test lint bench test-postgres test-lowest

demo: install
	$(BIN)/capbench run quickstart

install: $(VENV)/.installed

test: $(VENV)/.installed-dev
	$(BIN)/pytest $(PARALLEL)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python benchmarks/run.py

test-postgres: $(VENV)/.installed-dev
	$(BIN)/python -m pip install --quiet -e '.[postgres]'
	$(BIN)/pytest -m postgres

test-lowest:
	$(PYTHON) -m venv .venv-lowest
	.venv-lowest/bin/python -m pip install --quiet uv
	.venv-lowest/bin/uv pip install --quiet --compile-bytecode --python .venv-lowest --resolution lowest-direct -e '.[dev]'
	.venv-lowest/bin/pytest $(PARALLEL)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "capbench needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	@echo "Installing capbench into $(VENV); the first time takes a few minutes."
	$(BIN)/python -m pip install --quiet -e .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e '.[dev]'
	@touch $@ $(VENV)/.installed
