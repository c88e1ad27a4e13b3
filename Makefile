PYTHON ?= python3
BIN := .venv/bin
DEMO := $(if $(filter 0,$(shell id -u)),local,tests/lab/rootless_site.yaml)
IN_FOLDER := $(if $(LAB_FOLDER),--folder "$(LAB_FOLDER)")
ALONE := tests/lab/test_leaves_nothing.py
STORIES := tests/lab/test_day_two.py tests/lab/test_recovery.py
SLOW := $(patsubst %,tests/lab/test_%.py,install libvirt machines others_cluster plan reference_site rehearsed_changes hardened_site karpenter_join readme)
LONGEST_FIRST := $(patsubst %,tests/lab/test_%.py,day_two demo gpu_pools shared_gpus services existing_cluster hosts)
PREVIEWS := $(wildcard tests/lab/test_*preview.py)
GUARDS := $(patsubst %,tests/lab/test_%.py,policy_pack existing_cluster) \
	tests/lab/test_demo.py::test_what_would_hurt_is_refused_even_without_a_preview \
	tests/lab/test_demo.py::test_destroy_leaves_the_cluster_running
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: setup demo lab-shell lab-down test test-newer-engine stories bench lint generated
.NOTPARALLEL:

# EXTRAS names the VM platforms that your sites use, as in EXTRAS=vsphere,openstack.
setup: .venv/.product
	$(if $(EXTRAS),@$(INSTALL) '.[$(EXTRAS)]')

demo: .venv/.lab
	@test $(DEMO) = local || echo "Without root there are no hosts, so this is an existing-cluster site."
	@$(BIN)/gpuyard rehearse $(DEMO) $(IN_FOLDER) $(if $(filter-out 0,$(KEEP)),--keep) $(if $(OPERATOR_CHART),--operator-chart "$(OPERATOR_CHART)")

lab-shell: .venv/.lab
	@$(BIN)/gpuyard-lab $(IN_FOLDER) run

lab-down: .venv/.lab
	@$(BIN)/gpuyard-lab $(IN_FOLDER) down

test: lint
	$(BIN)/pytest tests/unit
	$(BIN)/gpuyard-lab tools
	$(BIN)/pytest $(LONGEST_FIRST) $(filter-out $(LONGEST_FIRST) $(STORIES) $(SLOW) $(ALONE),$(wildcard tests/lab/test_*.py)) \
		--verbose --numprocesses=3 --dist=loadfile --no-loadscope-reorder
	$(BIN)/pytest $(ALONE) --verbose

# It builds that engine once. TESTS may name any other tests of the lab.
test-newer-engine: export GPUYARD_NEWER_ENGINE = 1
test-newer-engine: .venv/.dev
	$(BIN)/gpuyard-lab tools
	$(BIN)/pytest $(or $(TESTS),$(PREVIEWS) $(GUARDS)) --verbose

# In the lab; or, with SITE and UPGRADE, on hosts of your own, which it wipes.
stories: .venv/.dev
	@test -z "$(SITE)" || test -n "$(UPGRADE)" || { echo "With SITE, name a later RKE2 patch release as UPGRADE."; exit 2; }
	GPUYARD_STORY_SITE="$(abspath $(SITE))" GPUYARD_STORY_UPGRADE="$(UPGRADE)" \
		$(BIN)/pytest $(STORIES) --verbose --exitfirst $(if $(SITE),,$(SLOW) --numprocesses=2 --dist=loadfile)

bench: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m bench $(PART)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	find .github components tests -name '*.sh' -exec $(BIN)/shellcheck .ci/run {} +
	$(BIN)/python -m gpuyard.lab.actionlint -shellcheck $(BIN)/shellcheck .github/workflows/*.yml

generated: .venv/.product
	$(BIN)/python -m gpuyard.cli.reference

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
	@# Apart, for mypy and the tests: Pulumi wants the plugin of every SDK in .venv, whether or not a site uses it.
	@$(filter-out --editable,$(INSTALL)) --no-deps --upgrade --target .venv/sdks pulumi-openstack pulumi-vcd pulumi-vsphere pulumi-yandex
	@$(INSTALL) '.[lab,dev]' && touch $@ .venv/.lab .venv/.product
