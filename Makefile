PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench test-clients test-versions

demo: .venv/.required
	$(BIN)/python examples/robot_link.py

test: lint
	$(BIN)/pytest -q

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

# Stable-Baselines3 and Ray are heavy, so they get an environment of their own.
test-clients: .venv-clients/.installed
	.venv-clients/bin/pytest -q -rs tests/clients/test_*.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.required: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[dev]"
	touch $@

.venv-clients/.installed: pyproject.toml tests/clients/requirements.txt
	$(PYTHON) -m venv .venv-clients
	.venv-clients/bin/pip install -q -e . -r tests/clients/requirements.txt
	touch $@
