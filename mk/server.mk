# Dify's client, for tests/server. It needs Python 3.12, and only the few packages below: the rest of what it
# asks for is gigabytes of document parsers.
GRAPHON := $(CURDIR)/build/cache/graphon

setup-all: $(GRAPHON)/installed

$(GRAPHON)/installed: mk/server.mk
	rm -rf $(GRAPHON)
	micromamba create --quiet --yes --prefix $(GRAPHON) --channel conda-forge python=3.12 pip
	$(GRAPHON)/bin/python -m pip install --quiet --root-user-action=ignore charset-normalizer defusedxml httpx \
		json-repair jsonschema orjson pydantic pydantic-extra-types pyyaml
	$(GRAPHON)/bin/python -m pip install --quiet --root-user-action=ignore --no-deps graphon==0.8.0
	touch $@
