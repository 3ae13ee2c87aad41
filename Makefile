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

# The tests are small, so one process for each core is faster than threads.
test: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	FSL_SCALE=quick FSL_DATA= FSL_TARGET= FSL_STEPS= TQDM_DISABLE=1 OMP_NUM_THREADS=1 \
		$(BIN)/pytest --numprocesses auto --maxprocesses 6 --dist loadfile \
		--no-loadscope-reorder --nbval-lax --nbval-current-env book/*.ipynb tests

bench: install
	$(BIN)/python -m pip install --quiet easyfsl==1.5.0 higher==0.2.1 e2cnn==0.2.3
	$(BIN)/python benchmarks/speed.py
