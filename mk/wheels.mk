# make wheels   the wheels for PyPI, in dist/: x86-64, aarch64, and the client for other systems.
#               It needs Debian on x86-64, and micromamba. docs/install.md says how they are built.
# make aarch64  the quick containment tests, from the aarch64 wheel on an emulated machine; ONLY picks tests

.PHONY: wheels aarch64 lint-wheels

VERSION := $(shell sed -n "s/^  version: '\(.*\)',$$/\1/p" meson.build)
WHEEL_PARTS := $(CURDIR)/build/cache/wheels
WHEEL_PYTHONS := $(foreach minor,10 11 12 13 14,$(CURDIR)/build/cache/python-3.$(minor)/bin/python)
WHEEL_INPUTS := $(PACKAGE_FILES) meson.options README.md LICENSE mk/wheels.mk packaging/wheels/finish.py
CLIENT_WHEEL := dist/hutch-$(VERSION)-py3-none-any.whl
LINUX_WHEEL = dist/hutch-$(VERSION)-py3-none-manylinux_2_28_$(1).whl
CONDA_CREATE := micromamba create --quiet --yes --channel conda-forge --prefix
COMMA := ,

# Usage: $(call BUILD_WHEEL,NAME,MESON_ARGUMENTS). It leaves one wheel in build/wheels/NAME.out.
BUILD_WHEEL = mkdir -p build/wheels && $(BIN)/uv build --wheel --no-build-isolation --python $(BIN)/python --clear \
	--out-dir build/wheels/$(1).out -C build-dir=build/wheels/$(1) $(addprefix -C setup-args=,$(2)) \
	>build/wheels/$(1).log 2>&1 || { cat build/wheels/$(1).log >&2; exit 1; }

wheels: $(CLIENT_WHEEL) $(call LINUX_WHEEL,x86_64) $(call LINUX_WHEEL,aarch64)

setup-all: .venv/wheels

.venv/wheels: .venv/tools requirements/wheels.apt requirements/wheels.all.txt
	scripts/install-packages requirements/wheels.apt
	$(PIP) -r requirements/wheels.all.txt
	touch $@

$(CURDIR)/build/cache/python-%/bin/python:
	$(CONDA_CREATE) $(CURDIR)/build/cache/python-$* python=$*

# Two prefixes, because conda-forge pairs this glibc with the headers of Linux 4.18.
$(WHEEL_PARTS)/system/done:
	rm -rf $(@D)
	$(CONDA_CREATE) $(@D)/glibc sysroot_linux-64=2.28 sysroot_linux-aarch64=2.28
	$(CONDA_CREATE) $(@D)/kernel kernel-headers_linux-64=6.12 kernel-headers_linux-aarch64=6.12
	touch $@

$(WHEEL_PARTS)/sources/done: packaging/wheels/get-sources.sh | .venv/wheels
	packaging/wheels/get-sources.sh $(@D)
	touch $@

.PRECIOUS: $(WHEEL_PARTS)/for-%/done $(CURDIR)/build/cache/python-%/bin/python
$(WHEEL_PARTS)/for-%/done: $(WHEEL_PARTS)/system/done $(WHEEL_PARTS)/sources/done \
		packaging/wheels/make-compiler.sh packaging/wheels/build-libraries.sh
	rm -rf $(@D) build/wheels/$*
	packaging/wheels/make-compiler.sh $* $(WHEEL_PARTS)/system/glibc $(WHEEL_PARTS)/system/kernel $(@D)
	packaging/wheels/build-libraries.sh $(WHEEL_PARTS)/sources $(@D)
	touch $@

$(call LINUX_WHEEL,%): $(WHEEL_PARTS)/for-%/done $(WHEEL_INPUTS) | $(WHEEL_PYTHONS)
	$(call BUILD_WHEEL,$*,--cross-file=$(<D)/meson.ini -Dwerror=true \
		-Dbytecode_pythons=$(subst $() ,$(COMMA),$(WHEEL_PYTHONS)) \
		-Dnative_program=$(CURDIR)/build/wheels/x86_64/hutch)
	$(BIN)/python packaging/wheels/finish.py build/wheels/$*.out/*.whl $@ --sources $(WHEEL_PARTS)/sources

# Its manual page and completions are written by the x86-64 program.
$(call LINUX_WHEEL,aarch64): $(call LINUX_WHEEL,x86_64)

$(CLIENT_WHEEL): $(WHEEL_INPUTS) | .venv/wheels
	$(call BUILD_WHEEL,client,-Dprogram=false)
	$(BIN)/python packaging/wheels/finish.py build/wheels/client.out/*.whl $@

aarch64: setup-test $(call LINUX_WHEEL,aarch64)
	scripts/install-packages requirements/aarch64.apt
	PYTHONPATH=tests $(BIN)/python -m hosts.aarch64 $(ONLY)

lint-wheels: .venv/all
	shellcheck packaging/wheels/*.sh
	mypy packaging/wheels

lint: lint-wheels
