PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench gpu

demo: .venv/.line
	$(BIN)/sortline demo

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q

# make bench MODEL=eggs.sortline PICTURES=eggs/test/good [STEREO=parts.sortline]
bench: .venv/.line .peers/.ready
	$(BIN)/python -m benchmarks.speed $(MODEL) $(PICTURES) --backend $(or $(BACKEND),cpu) --peers .peers/bin/python \
		--page docs/performance.md $(if $(STEREO),--stereo-model $(STEREO))
	$(BIN)/python -m benchmarks.footprint $(MODEL) $(PICTURES) --backend $(or $(BACKEND),cpu)

# On a PC with a GPU, and with bench's variables: every test, the kernels under compute-sanitizer, and the benchmarks.
gpu: .venv/.dev .peers/.ready
	for python in $(BIN)/python .peers/bin/python; do $$python -m pip install -q -e '.[cuda,tensorrt]' || exit; done
	$(BIN)/sortline export $(MODEL)
	$(BIN)/pytest -q
	compute-sanitizer --error-exitcode 1 --tool memcheck --report-api-errors no $(BIN)/pytest -q tests/vision -k cuda
	compute-sanitizer --error-exitcode 1 --tool racecheck $(BIN)/pytest -q tests/vision -k cuda
	$(MAKE) bench BACKEND=cuda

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
