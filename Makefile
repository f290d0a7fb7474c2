# Each target sets up what it needs in .venv. `make` alone lists them.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/requirements.installed
# For `chapter` and `look`, which use .venv as it is.
BUILD ?= _build
SET_UP_ONCE := $(if $(wildcard $(READY)),,$(READY))

# Some images set this, and then each kernel and test compiles the package again.
unexport PYTHONDONTWRITEBYTECODE

# Sphinx warns only when it reads a page, so after a failure it must read them all again.
SPHINX = $(BIN)/jupyter-book build . --warningiserror --keep-going --quiet $(1) \
	|| { rm -rf _build/.doctrees; exit 1; }
PYTEST = PATH="$(CURDIR)/$(BIN):$$PATH" OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
	MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=134217728 \
	$(BIN)/python -m pytest -q --numprocesses auto --maxprocesses 4

.PHONY: help book chapter look pdf test test-all test-release lint assignments bench clean
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | awk -F: '{ printf "make %-12s %s\n", $$1, $$2 }'

book: $(READY) ## Execute every chapter and build the site in _build/html
	@$(call SPHINX)

chapter: $(SET_UP_ONCE) ## Execute and build the chapter NAME=lda alone
	@$(BIN)/python -m booktools.preview "$(NAME)" --build "$(BUILD)" $(if $(KEEP),--keep)

look: $(SET_UP_ONCE) ## Check the built page NAME=lda in Chromium, and take screenshots
	@$(BIN)/python -m booktools.look "$(NAME)" --build "$(BUILD)" \
		$(if $(VIEWS),--views $(filter-out none,$(VIEWS)))

pdf: $(READY) ## Build the whole book as _build/latex/book.pdf (needs TeX)
	@$(call SPHINX,--builder latex)
	@$(BIN)/python -m booktools.pdf _build/latex

test: $(READY) ## Run the package's tests
	$(PYTEST) -m "not slow" --dist worksteal

test-all: test book ## Also test the site, the notebooks, the claims and the course
	ICCL_CLAIMS_CACHE="$$($(BIN)/python -m booktools.execution _build)" $(PYTEST) \
		-m "slow and not release" --dist loadfile --no-loadscope-reorder --durations 10

test-release: book ## Check that the command finds every chapter's numbers again
	$(PYTEST) -m release --dist load

lint: $(READY) ## Run ruff and mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python -m booktools.lint
	$(BIN)/mypy iccl chapters booktools course benchmarks install.py

assignments: $(READY) ## Write the assignments to _build/assignments (MASTERS=dir, COURSE_SEED=text)
	$(BIN)/python -m course build $(if $(MASTERS),--masters "$(MASTERS)")

bench: $(READY) ## Measure the package's speed
	$(BIN)/python -m benchmarks

clean: ## Remove what was built, but not .venv, nor the assignments with their seed
	test ! -d _build || find _build/ -mindepth 1 -maxdepth 1 ! -name assignments -exec rm -rf {} +

$(READY): requirements.txt course/requirements.txt pyproject.toml
	$(PYTHON) install.py
	@$(BIN)/iccl claims --list > /dev/null # compiles the libraries once, if pip has not
