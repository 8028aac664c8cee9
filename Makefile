# Every target does its own set-up. All it needs is Python 3.11 or later, with its headers.
# `make help` lists them.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PINS := .ci/constraints.txt
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint $(PINS)
COMPILE := $(BIN)/python deploy/compile.py --installer '$(INSTALL)'
# Broker tests mostly wait, so four workers pay even on two cores. More only fight for memory.
WORKERS ?= --numprocesses 4
# Each file goes whole to the next free worker, in the order that tests/conftest.py gives.
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder

.PHONY: wheel installs help demo cluster test quick lint format bench chaos fuzz setup compiled pins

help:
	@sed -n 's/^\([a-z]*\):.* ## \(.*\)/make \1\t\2/p' Makefile | expand -t 14

demo: compiled ## the relay on an in-memory cluster (ARGS="--bootstrap HOST:PORT" for a real one)
	@$(BIN)/enforcer demo $(ARGS)

cluster: setup ## a real Kafka and schema registry until Ctrl-C; needs Java 17 and Maven, not Docker
	@$(BIN)/python -m tests.support.local_cluster $(ARGS)

test: setup ## all the tests, on a real Kafka (ARGS go to pytest)
	$(PYTEST) $(WORKERS) $(ARGS)

quick: setup ## the tests that need no broker
	$(PYTEST) --numprocesses auto --maxprocesses 8 --no-broker $(ARGS)

lint: setup ## style, types, layers and the example contracts
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $$(find enforcer -name '*.pyx' -o -name '*.pxd')
	$(BIN)/mypy --strict
	$(BIN)/lint-imports
	$(BIN)/enforcer lint contracts
	$(BIN)/enforcer test contracts
	$(BIN)/enforcer verify contracts

format: $(VENV)/.develop ## mend what ruff can
	$(BIN)/ruff check --fix --exit-zero .
	$(BIN)/ruff format .

bench: $(VENV)/.bench setup ## the figures in the docs
	$(BIN)/python -m benchmarks $(ARGS)

chaos: setup ## a long run of faults, on brokers of its own
	$(BIN)/python -m benchmarks.chaos $(ARGS)

fuzz: $(VENV)/.fuzz setup ## a long run of damaged input
	$(BIN)/python -m tests.fuzz $(ARGS)

setup: $(VENV)/.develop compiled ## install the package and its tools into .venv

compiled: $(VENV)/.run
	@$(COMPILE)

wheel: ## install the wheel and the git URL, with and without extras, and run the demo
	deploy/check-install.sh

installs: ## the same for wheel, sdist and git URL, on each of PYTHONS, and with the compiler that the build brings
	deploy/check-install.sh --matrix

pins: ## upgrade every pinned version
	$(PYTHON) .ci/pin.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"enforcer needs Python 3.11 or later: try `make PYTHON=python3.11 ...`")'
	$(PYTHON) -m venv $(VENV) || { rm -f $(BIN)/python; exit 1; }

$(VENV)/.run: pyproject.toml $(PINS) | $(BIN)/python
	@echo "Installing enforcer into $(VENV) ..."
	@$(INSTALL) hatchling editables cython setuptools
	@$(COMPILE) # pip would compile too, but without showing progress
	@$(INSTALL) --no-build-isolation --editable .
	@touch $@

$(VENV)/.develop: $(VENV)/.run
	@echo "Installing the development tools ..."
	@$(INSTALL) --no-build-isolation --editable '.[dev]'
	@touch $@

$(VENV)/.bench $(VENV)/.fuzz: $(VENV)/.%: $(VENV)/.develop
	@$(INSTALL) --no-build-isolation --editable '.[$*]'
	@touch $@
