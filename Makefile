PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint oracles versions emulated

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

# These two make environments of their own. docs/platforms.md says what they need.
versions:
	tests/platforms/run lowest -n auto
	tests/platforms/run latest -n auto

emulated:
	tests/platforms/run windows
	tests/platforms/run arm
	tests/platforms/run apple

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-: setup.cfg | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/has-%: setup.cfg | $(BIN)/pip
	$(BIN)/pip install -q -e '.[$*]'
	touch $@
