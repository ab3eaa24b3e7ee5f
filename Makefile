PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BACKEND ?= paddle
DEMO_VENV := .venv-demo-$(BACKEND)

.PHONY: setup demo docs site test test-quick test-all test-install lint

# Makes the environment of the target's folder, with these extras.
define install
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 10) <= sys.version_info < (3, 14) and "twinzoo needs Python 3.10 to 3.13. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -e ".[$(1)]"
	touch $@
endef

setup: $(VENV)/.ready

$(VENV)/.ready: setup.py
	$(call install,dev)

$(DEMO_VENV)/.ready: EXTRAS := $(BACKEND),demo
$(DEMO_VENV)/.ready: setup.py
	$(call install,$(EXTRAS))

demo: $(DEMO_VENV)/.ready
	$(DEMO_VENV)/bin/python examples/demo.py build/demo --backend $(BACKEND)

docs: setup
	$(BIN)/python -m scripts.reference

site: setup
	$(BIN)/mkdocs build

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
	tests/install.sh $(BIN)/python $(or $(PYTHONS),$(PYTHON))

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
