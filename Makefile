PYTHON ?= python3
BIN := .venv/bin
ALONE := tests/lab/test_leaves_nothing.py
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: setup demo lab-shell lab-down test stories lint
.NOTPARALLEL:

setup: .venv/.product

demo: .venv/.lab
	@$(BIN)/gpuyard-lab demo $(if $(filter-out 0,$(KEEP)),--keep) $(if $(OPERATOR_CHART),--operator-chart "$(OPERATOR_CHART)")

lab-shell: .venv/.lab
	@$(BIN)/gpuyard-lab run

lab-down: .venv/.lab
	@$(BIN)/gpuyard-lab down

test: lint
	$(BIN)/pytest tests/unit
	$(BIN)/gpuyard-lab tools
	$(BIN)/pytest tests/lab --verbose --numprocesses=2 --dist=loadfile --ignore=$(ALONE)
	$(BIN)/pytest $(ALONE) --verbose

stories: .venv/.dev
	@test -n "$(SITE)" -a -n "$(UPGRADE)" || { echo "Usage: make stories SITE=FILE UPGRADE=RELEASE. It wipes the hosts in FILE: see docs/lab.md."; exit 2; }
	GPUYARD_STORY_SITE="$(abspath $(SITE))" GPUYARD_STORY_UPGRADE="$(UPGRADE)" \
		$(BIN)/pytest tests/lab/test_day_two.py tests/lab/test_recovery.py --verbose --exitfirst

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	find components tests -name '*.sh' -exec $(BIN)/shellcheck .ci/run {} +

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("gpuyard needs Python 3.11 or later: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	@# Pulumi runs `pip list` in every preview, and an old pip takes a second for it.
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --upgrade pip

.venv/.product: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing gpuyard into .venv: about half a minute."
	@$(INSTALL) . && touch $@

.venv/.lab: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing gpuyard and its lab into .venv: about half a minute."
	@$(INSTALL) '.[lab]' && touch $@ .venv/.product

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing gpuyard, its lab and the linters into .venv: under a minute."
	@$(INSTALL) '.[lab,dev]' && touch $@ .venv/.lab .venv/.product
