PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint schemas constraints

demo: .venv/.demo
	$(BIN)/python scripts/demo_archive.py demo/archive
	$(BIN)/sslvnet screen demo/archive --out demo/out
	@echo
	$(BIN)/sslvnet results query demo/out

test: .venv/.dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(TESTS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: .venv/.dev
	$(BIN)/python -m scripts.schemas

constraints: .venv/.dev
	sed -i.old '2,$$d' constraints.txt && rm constraints.txt.old
	$(BIN)/pip list --format freeze --exclude-editable --exclude pip >> constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed.")'
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[demo]'
	touch $@

# grad-cam asks for the OpenCV build that would overwrite the headless one.
.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[dev]'
	$(PIP) --no-deps grad-cam
	touch $@
