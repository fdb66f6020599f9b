PYTHON ?= python3
PYTHONS ?= python3.11 python3.12 python3.13 python3.14
BIN := .venv/bin

# A test goes to whichever core is free, since a few files hold most of the slow ones.
ON_ALL_CORES := -n auto --dist worksteal

# Without bytecode, each process that a test starts would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lint docs bench bench-all test-clients test-packaging test-versions

demo: .venv/.required
	$(BIN)/python examples/robot_link.py

quick: .venv/.dev
	$(BIN)/pytest -q $(ON_ALL_CORES) -m "not slow" --hypothesis-profile=quick

test: lint
	$(BIN)/pytest -q $(ON_ALL_CORES)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/import_circles.py fehu_py
	$(BIN)/python tools/private_names.py fehu_py

# The manual and the API reference, as a site. Open build/docs/tutorial.html.
docs: .venv/.docs
	$(BIN)/mkdocs build -q

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

# With the heavy peers too: Stable-Baselines3, EnvPool, SuperSuit, torch, JAX and Minari's collector.
bench-all: .venv-clients/.installed
	.venv-clients/bin/pip install -q -e ".[test]" "minari[arrow,create]"
	.venv-clients/bin/python -m benchmarks $(ARGS)

# Trainers, simulators and Ray are heavy, so they get an environment of their own.
test-clients: .venv-clients/.installed
	.venv-clients/bin/pytest -q -rs tests/clients/test_*.py

# Installs a wheel, an sdist and a git URL of the last commit, each outside the checkout.
test-packaging: .venv/.dev
	$(BIN)/pytest -q tests/packaging/test_*.py

# Runs the tests on each of PYTHONS, then on the first with every `>=` of pyproject.toml as `==`.
# Last come a server on that oldest NumPy with today's client, and three more type checkers.
test-versions: .venv/.dev
	for python in $(PYTHONS); do $(call test_with,$$python,) || exit 1; done
	mkdir -p build
	sed -nE '/^\[project\]/,/^\[project.scripts\]/p' pyproject.toml \
		| grep -oE '"[a-z0-9_-]+(\[[a-z,-]+\])?>=[0-9.]+"' \
		| sed -E 's/"//g; s/\[.*\]//; s/>=/==/' > build/lowest.txt
	$(call test_with,$(firstword $(PYTHONS)),-c build/lowest.txt)
	FEHU_OLD_PYTHON=$(CURDIR)/.venv-versions/bin/python $(BIN)/pytest -q tests/remote -k oldest_numpy
	$(BIN)/pip install -q basedpyright pyrefly ty
	$(BIN)/pytest -q tests/typing/other_checkers.py

test_with = $(1) -m venv --clear .venv-versions \
	&& .venv-versions/bin/pip install -q -e ".[test]" $(2) \
	&& .venv-versions/bin/pytest -q $(ON_ALL_CORES)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.required: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.docs: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[docs]"
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[dev]"
	touch $@

.venv-clients/.installed: pyproject.toml tests/clients/requirements.txt
	$(PYTHON) -m venv .venv-clients
	.venv-clients/bin/pip install -q -e . -r tests/clients/requirements.txt
	touch $@
