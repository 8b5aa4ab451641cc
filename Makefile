PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint oracles

demo: .venv/has-
	$(BIN)/autocnn train

test: .venv/has-test
	$(BIN)/pytest -q -n auto

lint: .venv/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# PyTorch, ONNX Runtime, MPI and a browser driver: without them the tests that need them skip.
oracles: .venv/has-oracles

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-: setup.cfg | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/has-%: setup.cfg | $(BIN)/pip
	$(BIN)/pip install -q -e '.[$*]'
	touch $@
