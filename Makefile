# The first of these that runs. pyenv's shims obey .python-version unless PYENV_VERSION overrules it,
# and fail where 3.14 is not installed.
find = $(shell PYENV_VERSION=$(1) python$(1) -c 'import sys; print(sys.executable)' 2>/dev/null)
ifeq ($(MAKECMDGOALS),bench)
PYTHON ?= $(or $(call find,3.14),$(error make bench needs Python 3.14, since CatBoost has no build \
for 3.15. Install it, or name it with PYTHON=))
endif
ifeq ($(MAKECMDGOALS),gpu)
PYTHON ?= python3
endif
PYTHON ?= $(or $(call find,3.15),$(call find,3.14),python3)
PYTHON := $(PYTHON)
VENV ?= .venv-$(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])')
VENV := $(VENV)
BIN := $(VENV)/bin

.PHONY: run test test-slow lint bench gpu

run: $(VENV)/.package
	$(BIN)/phuber reproduce $(ARGS)

# Two workers, so LAPACK's own threads would only spin.
PYTEST = OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile

test: $(VENV)/.dev
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/.dev
	$(PYTEST) -m slow $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python

bench: $(VENV)/.bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

# No environment is built: a GPU image brings its own JAX, to match its driver.
gpu:
	$(PYTHON) -m benchmarks.gpu $(ARGS)

$(VENV)/.package: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: $(VENV)/.package
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
