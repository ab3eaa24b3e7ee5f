PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: setup demo docs test test-quick test-all test-install lint

setup: $(VENV)/.ready

$(VENV)/.ready: setup.py
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 10) <= sys.version_info < (3, 14) and "twinzoo needs Python 3.10 to 3.13. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@

demo: setup
	$(BIN)/python examples/demo.py

docs: setup
	$(BIN)/python -m scripts.models_page

test: setup
	$(BIN)/python -m pytest -n 2

# Between commits: the tests that train, export or build a full-size model are left to `make test`.
QUICK := test_api.py test_fuzz.py test_registry.py test_stored.py test_surface.py conversion data graph paddle tasks weights

test-quick: setup
	$(BIN)/python -m pytest -n 2 $(addprefix tests/,$(QUICK))

# Every model at full size, with TensorFlow's oneDNN off and then on.
test-all: setup
	TF_ENABLE_ONEDNN_OPTS=0 $(BIN)/python -m pytest -m ""
	TF_ENABLE_ONEDNN_OPTS=1 $(BIN)/python -m pytest -m exhaustive tests/models

test-install: setup
	PYTHON=$(BIN)/python tests/install.sh

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
