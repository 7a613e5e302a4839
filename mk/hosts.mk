# make conformance   CPython's own regression suite, inside hutch and outside; ONLY=test_os picks modules
# make hosts         the containment suite on every kind of host, as root; ONLY=docker picks hosts
# make kvm           the microvm tier's tests with real KVM, in an emulated machine; see docs/microvm.md

.PHONY: conformance hosts kvm lint-hosts debian-systems

conformance: setup
	scripts/install-packages requirements/hosts.apt
	PYTHONPATH=tests $(BIN)/python -m conformance.compare $(ONLY)

hosts: setup
	scripts/install-packages requirements/hosts.apt
	$(BIN)/python -m tests.hosts.suite $(ONLY)

kvm: setup
	scripts/install-packages requirements/hosts.apt requirements/microvm.apt
	$(BIN)/python -m tests.hosts.kvm $(addprefix --emulator=,$(EMULATOR)) $(ONLY)

# The slow tests build these on first use. .ci/run builds them earlier, while the linters run.
debian-systems:
	$(PYTHON) -m tests.hosts.machine
	$(PYTHON) -m tests.image.rootfs

lint-hosts: .venv/all
	shellcheck tests/hosts/*.sh

lint: lint-hosts
