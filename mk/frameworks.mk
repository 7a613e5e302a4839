# The agent frameworks, for tests/frameworks. They get an environment of their own, since they would change
# the versions that other tests use. hutch goes in as a user's would: as a wheel, with its extras.
FRAMEWORKS := $(CURDIR)/build/frameworks
ADAPTERS := python/hutch/deepagents.py python/hutch/inspect_ai.py python/hutch/pydantic_ai.py

.PHONY: lint-adapters
setup-all: $(FRAMEWORKS)/installed
lint: lint-adapters

$(FRAMEWORKS)/installed: .venv/installed mk/frameworks.mk tests/frameworks/requirements.txt
	rm -rf $(FRAMEWORKS)/wheel
	test -x $(FRAMEWORKS)/bin/python || $(BIN)/uv venv --quiet --python $(BIN)/python $(FRAMEWORKS)
	$(BIN)/uv build --quiet --wheel --no-build-isolation --python $(BIN)/python -C build-dir=build/wheel \
		--out-dir $(FRAMEWORKS)/wheel
	$(BIN)/uv pip install --quiet --system-certs --python $(FRAMEWORKS)/bin/python --reinstall-package hutch \
		"$$(echo $(FRAMEWORKS)/wheel/*.whl)[deepagents,inspect_ai,mcp,pydantic_ai]" -r tests/frameworks/requirements.txt
	@# Only verl's client of SandboxFusion is used, which needs none of its gigabytes of dependencies.
	$(BIN)/uv pip install --quiet --system-certs --python $(FRAMEWORKS)/bin/python --no-deps \
		--target $(FRAMEWORKS)/verl verl==0.9.1
	touch $@

lint-adapters: $(FRAMEWORKS)/installed .venv/all
	mypy --config-file tests/frameworks/mypy.ini --python-executable $(FRAMEWORKS)/bin/python $(ADAPTERS)
