# The sources that are generated from src/protocol/schema.toml and src/options/table.toml.

.PHONY: generate lint-generated

# It does not depend on `setup`, which may not build until this has run.
generate: .venv/tools
	$(BIN)/python -m codegen

lint-generated: .venv/all
	$(BIN)/python -m codegen --check
	$(BIN)/mypy codegen

lint: lint-generated
