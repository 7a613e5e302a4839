# make conformance   CPython's own regression suite, inside hutch and outside; ONLY=test_os picks modules
# make hosts         the containment suite on every kind of host, as root; ONLY=docker picks hosts

.PHONY: conformance hosts lint-hosts

conformance: setup
	scripts/install-packages requirements/hosts.apt
	PYTHONPATH=tests $(BIN)/python -m conformance.compare $(ONLY)

hosts: setup
	scripts/install-packages requirements/hosts.apt
	$(BIN)/python -m tests.hosts.suite $(ONLY)

lint-hosts: .venv/all
	shellcheck tests/hosts/*.sh

lint: lint-hosts
