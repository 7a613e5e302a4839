# The JavaScript module and the playground in web/, and the checks on all JavaScript.

.PHONY: web playground lint-js
PLAYGROUND_PORT ?= 8314

web: web/dist/playground.js

%/node_modules/.package-lock.json: %/package.json %/package-lock.json
	cd $* && npm ci --ignore-scripts --no-audit --no-fund

web/dist/playground.js: web/node_modules/.package-lock.json $(wildcard web/playground/*.js)
	cd web && npm run --silent build

playground: web
	python3 -m http.server --bind 127.0.0.1 --directory web $(PLAYGROUND_PORT)

lint-js: web
	cd web && npm run --silent lint

lint: lint-js
setup-all: web tests/web/node_modules/.package-lock.json
