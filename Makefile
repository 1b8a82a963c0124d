# Each target first makes the virtual environment that it needs. For example: make test PYTEST_ARGS="-k kaldi"
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
PYTEST_ARGS ?=

BIN := $(VENV)/bin
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: help demo test test-quick lint docs

help: ## Lists the targets.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-11s %s\n", $$1, $$2 }' Makefile

demo: $(VENV)/.installed ## Anonymizes the example into out/. The first run downloads the weights.
	$(BIN)/vpjax anonymize --input=examples/synthetic.flac --output=out/anonymized.wav

test: $(VENV)/.installed-test ## Runs all tests. The first run downloads the weights.
	$(BIN)/pytest $(PYTEST_ARGS)

# With an empty Hugging Face cache and no access to the hub, a test that lacks its `weights` marker fails.
test-quick: $(VENV)/.installed-test ## Runs the tests that are quick and need no weights.
	HF_HUB_OFFLINE=1 HF_HUB_CACHE=$(VENV)/empty-hub-cache $(BIN)/pytest -m "not slow and not weights" $(PYTEST_ARGS)

lint: $(VENV)/.installed-dev ## Checks style, formatting and types, and that docs/reference matches the code.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python tools/generate_reference.py --check

docs: $(VENV)/.installed-dev ## Regenerates docs/reference, and builds the site into site/. A broken link fails.
	$(BIN)/python tools/generate_reference.py
	$(BIN)/mkdocs build --strict

$(BIN)/pip:
	@command -v $(PYTHON) > /dev/null || { echo "$(PYTHON) is not on PATH. Install it, or pass PYTHON=PATH." >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

# The stem names an extra in pyproject.toml.
$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	@touch $@
