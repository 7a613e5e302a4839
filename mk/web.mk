# The browser module in web/, and the checks on all JavaScript.

.PHONY: web playground lint-js
PLAYGROUND_PORT ?= 8314

web: web/node_modules/.package-lock.json

web/node_modules/.package-lock.json: web/package.json web/package-lock.json
	cd web && npm ci --ignore-scripts --no-audit --no-fund

playground: web
	python3 -m http.server --bind 127.0.0.1 --directory web $(PLAYGROUND_PORT)

lint-js: web
	cd web && npm run --silent lint

lint: lint-js
setup-all: web
