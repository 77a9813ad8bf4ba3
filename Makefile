PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-quick lint docs site bench torch pyodide

demo: $(VENV)/.kaiten
	$(BIN)/kaiten demo

test: $(VENV)/.kaiten-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist worksteal $(if $(KAITEN_TEST_ALL),,--sample)

test-quick: $(VENV)/.kaiten $(BIN)/pytest
	$(BIN)/python -m pytest --quick

lint: $(VENV)/.kaiten-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.kaiten-docs
	$(BIN)/python -m mkdocs build --strict

site: docs $(VENV)/.kaiten-site
	$(BIN)/python -m docs.build_course

bench: torch
	$(BIN)/python -m pip install --quiet jax autograd
	$(BIN)/python -m benchmarks --chart docs/benchmark.png
	$(BIN)/python -m benchmarks.mirror
	$(BIN)/python -m benchmarks.compiling
	$(BIN)/python -m benchmarks.transforms

# The peer for the benchmarks, and for the tests that compare with it.
torch: $(VENV)/.kaiten
	$(BIN)/python -m pip install --quiet torch==2.13.0

# Python for WebAssembly, for the tests in Node and in Chromium.
pyodide: $(VENV)/.kaiten-test
	$(BIN)/python -m tests.browser.distribution

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(BIN)/pytest: | $(BIN)/python
	$(BIN)/python -m pip install --quiet "pytest>=8"

$(VENV)/.kaiten: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.kaiten-%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@ $(VENV)/.kaiten
