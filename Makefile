PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test bench constraints

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	$(BIN)/pip install --no-deps pyrender==0.1.45
	touch $@

demo: install
	$(BIN)/activeview demo

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

bench: install
	$(BIN)/activeview prepare
	$(BIN)/activeview prepare --env orbit
	$(BIN)/python -m benchmarks.speed

# Resolve the latest releases, for every platform and every supported Python.
constraints:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --upgrade uv
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.14 --upgrade \
		--no-header --no-annotate --quiet --output-file constraints.txt
