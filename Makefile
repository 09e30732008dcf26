PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: bench bench-json demo test test-studies test-containers lint stubs

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(INSTALLED)-syft: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[syft]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/flpadpm demo

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-studies: $(INSTALLED)-syft
	FLPADPM_TEST_STUDIES=1 $(BIN)/pytest --numprocesses 2 --dist loadfile tests/flpadpm/studies

test-containers: $(INSTALLED)
	tests/containers/with-engine.sh $(BIN)/pytest --verbose tests/containers

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

stubs: $(INSTALLED)
	$(BIN)/python proto/generate.py

# For example: make bench BENCH='--rows dp_step ingest --repeats 3'
bench: $(INSTALLED) build/flower/installed
	$(BIN)/python -m benchmarks.speed $(or $(BENCH),--extras)

bench-json:
	@$(MAKE) --no-print-directory $(INSTALLED) build/flower/installed >&2
	@$(BIN)/python -m benchmarks.speed --json $(BENCH)

build/flower/installed: benchmarks/speed/flower-requirements.txt
	$(PYTHON) -m venv build/flower
	build/flower/bin/pip install --quiet --requirement $<
	touch $@
