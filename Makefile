# Each target sets up what it needs in a virtual environment of its own.
PYTHON ?= python$(shell cat .python-version)
BASE := .venv
DEV := .venv-dev

.PHONY: demo test lint docs bench

demo: $(BASE)/installed
	$(BASE)/bin/skysift demo

test: $(DEV)/installed
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(DEV)/bin/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: $(DEV)/installed
	$(DEV)/bin/ruff check
	$(DEV)/bin/ruff format --check
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports

docs: $(DEV)/installed
	$(DEV)/bin/zensical build --clean --strict

bench: $(BASE)/installed
	$(BASE)/bin/python -m benchmarks

$(BASE)/installed: pyproject.toml
	$(PYTHON) -m venv $(BASE)
	$(BASE)/bin/pip install -q -e .
	touch $@

$(DEV)/installed: pyproject.toml
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/pip install -q uv # It unpacks PyTorch four times as fast.
	$(DEV)/bin/uv pip install -q --python $(DEV) -e '.[torch,ray,dev]'
	touch $@
