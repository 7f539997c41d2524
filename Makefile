PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint venv

demo: venv
	$(BIN)/mmdet-da demo

test: venv
	$(BIN)/pytest -n 2

lint: venv
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

venv: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
