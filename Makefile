PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-containers lint stubs

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/flpadpm demo

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-containers: $(INSTALLED)
	tests/containers/with-engine.sh $(BIN)/pytest --verbose tests/containers

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

stubs: $(INSTALLED)
	$(BIN)/python proto/generate.py
