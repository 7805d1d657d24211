PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# A build of torch from PyTorch's own index, such as cpu or cu126. Without one, torch comes from PyPI.
TORCH ?=

.PHONY: install demo ui test integration lint docs pins

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
ifneq ($(TORCH),)
	$(BIN)/pip install --no-deps --constraint constraints.txt --index-url https://download.pytorch.org/whl/$(TORCH) torch
else ifeq ($(shell uname),Linux)
	@echo "On Linux, PyPI's torch brings about 3 GB of CUDA libraries. To do without them, add TORCH=cpu (docs/install.md)."
endif
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/recsys run

ui: install
	$(BIN)/recsys ui

# The tests' models are tiny, so a process for each core beats threads.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m "not slow"

# Dagster's daemon and UI in a browser, a home on PostgreSQL and a bucket, and longer training on Ray.
# It needs chromium and initdb.
integration: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[integration]"
	OMP_NUM_THREADS=1 $(BIN)/pytest recsys_assets_tests/integration
	OMP_NUM_THREADS=1 $(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python -m recsys_assets.settings.manual > docs/settings.md

# Pin what is installed now. A build's local suffix, such as torch's +cpu, is not on every index.
pins:
	$(BIN)/pip freeze --exclude-editable | sed 's/+[a-z0-9.]*$$//' > constraints.txt
