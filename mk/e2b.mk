# E2B's SDKs, for tests/compat_e2b and bench/e2b.py: the current ones, those that the OpenAI Agents SDK pins, and
# those for JavaScript, which need Node.js 22.
E2B := $(CURDIR)/build/cache/e2b
E2B_PIP := $(BIN)/uv pip install --quiet --system-certs --compile-bytecode

setup-all: $(E2B)/installed

$(E2B)/installed: mk/e2b.mk | .venv/tools
	rm -rf $(E2B)
	$(PYTHON) -m venv --without-pip $(E2B)/current
	$(PYTHON) -m venv --without-pip $(E2B)/pinned
	$(E2B_PIP) --python $(E2B)/current/bin/python pytest e2b==2.68.0 e2b-code-interpreter==2.11.15
	$(E2B_PIP) --python $(E2B)/pinned/bin/python pytest trustme 'openai-agents[e2b]==0.30.0'
	micromamba create --quiet --yes --prefix $(E2B)/node --channel conda-forge nodejs=22
	PATH=$(E2B)/node/bin:$$PATH npm install --silent --no-audit --no-fund --prefix $(E2B) \
		e2b@2.62.1 @e2b/code-interpreter@2.9.1
	touch $@
