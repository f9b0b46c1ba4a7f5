PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
GATE := 480,110,480,370

.PHONY: demo test lint kernels gpu-check

demo: .venv/installed
	$(BIN)/plsdet track demo/campus.mp4 --out out/demo --draw
	$(BIN)/plsdet count out/demo --line gate=$(GATE) --out out/demo
	$(BIN)/python demo/animate.py out/demo/campus.mp4.jsonl $(GATE) out/demo/demo.webp

test: .venv/installed-dev
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

kernels: .venv/installed-dev
	$(BIN)/python tests/kernels/compile_for_gpus.py

gpu-check: .venv/installed-dev
	$(BIN)/python benchmarks/gpu_check.py
	$(BIN)/pytest -m cuda
	$(BIN)/python benchmarks/gpu.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable ".[dev]"
	touch $@ .venv/installed
