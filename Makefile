# make run       set up, and show hutch at work
# make test      set up, and run the quick tests; `make test-all` adds the slow ones
# make lint      the formatters, linters and the type checker; `make format` mends what they can
# make bench     measure against plain Python, bubblewrap and peers; `make bench ONLY=programs` picks a part
# make install   the program, libhutch and its header, under PREFIX

PYTHON ?= python3
PREFIX ?= /usr/local
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
PIP := $(BIN)/uv pip install --quiet --system-certs --compile-bytecode --python $(BIN)/python
PYTEST := $(BIN)/python -m pytest -q tests $(if $(SLOWEST),--durations=$(SLOWEST))
IN_TWO_PROCESSES := -n 2 --dist=loadgroup --no-loadscope-reorder --max-worker-restart=0

ALL_LISTS := $(wildcard requirements/*.all.txt)
TEST_LISTS := $(filter-out $(ALL_LISTS),$(wildcard requirements/*.txt))
PACKAGE_FILES := $(shell find guest include python src -type f -not -name '*.pyc') meson.build pyproject.toml
C_FILES = $(shell git ls-files '*.c' '*.h')

.PHONY: run setup setup-test setup-all test test-all lint lint-c lint-python format bench install clean
.PHONY: system-packages python-packages
.NOTPARALLEL:

run: setup
	$(BIN)/python examples/tour.py

setup: .venv/installed

.venv/tools: requirements/build.apt requirements/build.txt
	scripts/install-packages requirements/build.apt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(PIP) -r requirements/build.txt
	touch $@

.venv/installed: .venv/tools $(PACKAGE_FILES)
	$(PIP) --no-build-isolation --no-cache --reinstall-package hutch -C build-dir=build/wheel .
	touch $@

.venv/test: .venv/tools requirements/test.apt $(TEST_LISTS)
	scripts/install-packages requirements/test.apt
	$(PIP) $(addprefix -r ,$(TEST_LISTS))
	touch $@

.venv/all: .venv/test $(wildcard requirements/*.apt) $(ALL_LISTS)
	scripts/install-packages requirements/*.apt
	$(PIP) $(addprefix -r ,$(TEST_LISTS) $(ALL_LISTS))
	touch $@

# The two halves of .venv/all, which .ci/run starts at the same time.
system-packages:
	scripts/install-packages requirements/*.apt

python-packages: .venv/tools
	$(PIP) $(addprefix -r ,$(TEST_LISTS) $(ALL_LISTS))

setup-test: setup .venv/test
setup-all: setup-test .venv/all

test: setup-test
	$(PYTEST) -m 'not slow' --save-counts=build/counts

test-all: setup-all test
	$(PYTEST) -m 'slow and not alone' $(IN_TWO_PROCESSES) --no-skips --add-counts=build/counts --save-counts=build/counts
	$(PYTEST) -m 'slow and alone' --no-skips --add-counts=build/counts

build/lint/build.ninja: .venv/all
	meson setup --reconfigure build/lint -Dwerror=true -Dtests=true >/dev/null

lint: lint-python lint-c
	shellcheck .ci/run scripts/*

lint-c: build/lint/build.ninja
	scripts/check-includes
	clang-format --dry-run --Werror $(C_FILES)
	ninja --quiet -C build/lint
	echo $(filter %.c,$(C_FILES)) | xargs -n 4 -P "$$(nproc)" clang-tidy --quiet -p build/lint 2>/dev/null

lint-python: setup .venv/all
	ruff format --check .
	ruff check .
	mypy python/hutch bench $(addprefix --exclude ,$(ADAPTERS))
	mypy guest
	mypy examples

format:
	clang-format -i $(C_FILES)
	ruff format .
	ruff check --fix .

bench: setup-all
	$(BIN)/python -m bench $(ONLY)

install: .venv/tools
	meson setup --reconfigure build/install --prefix $(PREFIX) >/dev/null
	meson install -C build/install

clean:
	rm -rf build .venv

include $(wildcard mk/*.mk)
