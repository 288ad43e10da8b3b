PYTHON ?= python3
# How many notebooks or test files run at once, on one thread each.
JOBS ?= 2

BIN := .venv/bin
READY := .venv/ready
PAGES := $(shell sed -n -E 's/.*(root|file): (.*)/\2.ipynb/p' _toc.yml)
ONE_THREAD := OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 NUMBA_NUM_THREADS=1
EXECUTE := $(ONE_THREAD) JOBS=$(JOBS) $(BIN)/python book/_ext/refresh.py
PYTEST := $(ONE_THREAD) $(BIN)/pytest -n $(JOBS)

.PHONY: book site test lint unit nbval browser gpu lab refresh picture clean
.NOTPARALLEL:

# Execute a copy of every page, and build the site from it. Any warning is an error.
# `make site` does not execute: it shows the stored outputs, which is enough to proofread.
book site: $(READY)
	rm -rf _build && mkdir -p _build/source
	cp -R _config.yml _toc.yml book _build/source
	@$(if $(filter book,$@),$(EXECUTE) $(addprefix _build/source/,$(PAGES)))
	$(BIN)/jupyter-book build _build/source --path-output . -q -W -n --keep-going
	@echo "The book is built. Open file://$(CURDIR)/_build/html/index.html in a browser."

# nbval executes the pages, so the site is then built from their stored outputs.
test: lint unit nbval site browser

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

unit: $(READY)
	$(PYTEST) --dist loadfile -m "not site"

# Execute a copy of every page in an empty folder, and compare its outputs with the stored ones.
nbval: $(READY)
	rm -rf _build/pages
	@for page in $(PAGES); do \
		folder=_build/pages/$${page%.ipynb}; mkdir -p $$folder && cp $$page $$folder || exit; done
	IPBOOK_DATA= TQDM_DISABLE=1 $(PYTEST) --dist loadfile \
		--nbval --nbval-current-env --nbval-sanitize-with tests/nbval.cfg _build/pages

browser: $(READY)
	$(PYTEST) -m site tests/site

# Time a short training of each network, and run the tests of CUDA. Fails without a working GPU.
gpu: $(READY)
	$(BIN)/python tests/training/time_networks.py cuda
	$(BIN)/pytest -m cuda

lab: $(READY)
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter lab --ServerApp.root_dir=. book/index.ipynb

# Re-execute the pages in place. For some of them: make refresh PAGES=book/index.ipynb
refresh: $(READY)
	@$(EXECUTE) $(PAGES)

picture: $(READY)
	$(BIN)/python book/_ext/readme_picture.py
	$(BIN)/python book/_ext/readme_chart.py

clean:
	rm -rf _build

$(READY): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else sys.argv[1])' \
		"This needs Python 3.11 or later. Name one, as in: make book PYTHON=python3.12"
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --disable-pip-version-check -r requirements.txt
	$(BIN)/pip install --disable-pip-version-check --no-deps --no-build-isolation -e .
	touch $@
