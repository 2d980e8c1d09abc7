PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench

demo: .venv/.line
	$(BIN)/sortline demo

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q

# make bench MODEL=eggs.sortline PICTURES=eggs/test/good [STEREO=parts.sortline] [BACKEND=cuda]
bench: .venv/.line .peers/.ready
	$(BIN)/python -m benchmarks.speed $(MODEL) $(PICTURES) --backend $(or $(BACKEND),cpu) --peers .peers/bin/python \
		$(if $(STEREO),--stereo-model $(STEREO))
	$(BIN)/python -m benchmarks.footprint $(MODEL) $(PICTURES) --backend $(or $(BACKEND),cpu)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.line: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[dev]'
	touch $@

.peers/.ready: benchmarks/peers.txt
	$(PYTHON) -m venv .peers
	.peers/bin/pip install -q -r $<
	touch $@
