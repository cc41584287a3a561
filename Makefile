# Each target sets up what it needs in .venv. The README gives the same steps as plain pip commands.
PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin
WINE := .venv/windows
LLAMA_CPP := .venv/llama-cpp
# Each small host takes seconds under Wine, so CI has time for only a part of tests/agent.
WINDOWS_TESTS ?= tests/windows tests/core tests/agent/hosts/test_install.py tests/agent/evidence/test_machine.py \
	$(patsubst %,tests/agent/test_%.py,attach commands consent destinations diagnose fault_dump phases run)
# A part of each room, in about half a minute: no torch, browser or PostgreSQL.
QUICK_TESTS := tests/core tests/product/test_docs.py \
	$(patsubst %,tests/agent/%.py,installs/test_reading privacy/test_what_leaves test_diagnose test_guest test_phases) \
	$(patsubst %,tests/collector/%.py,store/test_triage test_payloads test_routes) \
	$(patsubst %,tests/dashboard/test_%.py,access counts fixes)
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: run demo quick test test-windows lint format

run: .venv/server.stamp
	$(BIN)/tensortriage serve $(ARGS)

demo: .venv/dev.stamp
	$(BIN)/python examples/demo.py $(ARGS)

quick: .venv/dev.stamp
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile -m "not torch and not shared_samples" \
		-k "not postgresql and not test_logs_samples" $(QUICK_TESTS) $(ARGS)

test: lint .venv/clients.stamp $(if $(shell command -v micromamba),$(LLAMA_CPP)/stamp)
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)
	@if [ -n "$(ARGS)" ]; then :; \
	elif command -v wine >/dev/null && command -v micromamba >/dev/null; then $(MAKE) test-windows; \
	else echo "The Windows tests were left out, because they need wine and micromamba."; fi

test-windows: $(WINE)/stamp
	$(WINE)/python -m pytest -n 2 -p no:cacheprovider -m "not torch and not gpu and not shared_samples" \
		$(WINDOWS_TESTS) $(ARGS); status=$$?; $(WINE)/stop; exit $$status

lint: .venv/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

format: .venv/dev.stamp
	$(BIN)/ruff check --fix --exit-zero
	$(BIN)/ruff format

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/server.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[server]"
	touch $@

.venv/dev.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check "$(TORCH)"
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[dev]"
	touch $@ .venv/server.stamp

.venv/clients.stamp: tests/clients/package.json tests/support/clients.py .venv/dev.stamp
	$(BIN)/python -m tests.support.clients
	touch $@

# PyPI has llama-cpp-python only as source.
$(LLAMA_CPP)/stamp:
	rm -rf $(LLAMA_CPP)
	micromamba create -q -y --no-pyc -p $(CURDIR)/$(LLAMA_CPP) -c conda-forge python=3.12 llama-cpp-python 'llama.cpp=*=cpu*' >/dev/null
	touch $@

$(WINE)/stamp: pyproject.toml tests/windows/set-up | $(BIN)/pip
	rm -rf $(WINE)
	tests/windows/set-up $(WINE)
	touch $@
