PYTHON ?= python3
BIN := .venv/bin
# Beyond `quick`, the chapters are executed and built in a copy.
SOURCE := $(if $(filter-out quick,$(SCALE)),_build/$(SCALE),.)

.PHONY: install book tables test bench

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[book,test]"
	touch $@

book: install
ifdef SCALE
	$(BIN)/python tools/execute_chapters.py $(SCALE) $(CHAPTERS)
endif
	$(BIN)/jupyter-book build --all --warningiserror --keep-going $(SOURCE)

tables: install
	$(BIN)/python tools/refresh_tables.py

test: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest
	FSL_SCALE=quick FSL_DATA= FSL_TARGET= FSL_STEPS= TQDM_DISABLE=1 \
		$(BIN)/pytest --nbval-lax --nbval-current-env book/*.ipynb

bench: install
	$(BIN)/python -m pip install --quiet easyfsl==1.5.0
	$(BIN)/python benchmarks/versus_easyfsl.py
