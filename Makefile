PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-thorough test-real lint wheel-check bench results

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,optuna,slurm,tensorboard]"
	touch $@

# ctgan has a licence of its own, so only the targets that need it install it.
.venv/ctgan: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[ctgan]"
	touch $@

demo: install
	$(BIN)/python run.py experiment=demo

test: install
	$(BIN)/pytest -q -n 2

test-thorough: install
	$(BIN)/pytest -q -n 2 -m thorough

test-real: install
	$(BIN)/pytest -q -n 2 -m real_data

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel-check: install
	.ci/check-wheel

bench: .venv/ctgan
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[bench]"
	$(BIN)/python -m benchmarks $(SUITES)

results: .venv/ctgan
	$(BIN)/python -m benchmarks.results $(SWEEPS)
