PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint reference

install: .venv/.installed

demo: .venv/.installed
	$(BIN)/square demo

# Two workers of one thread suit many small tests. Ray runs alone: it gives up on a slow start.
test: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q tests/store/test_cluster.py
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile --ignore tests/store/test_cluster.py

lint: .venv/.installed-dev node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	npm run --silent lint

reference: .venv/.installed
	$(BIN)/python docs/make_cli.py > docs/cli.md

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e '.[dev]'
	touch $@ .venv/.installed
