# The long runs: `make soak` and `make fuzz`. Short forms of both are in `make test-all`.

.PHONY: soak fuzz
RUNS ?= 100000
FORKS ?= 10000
SECONDS_EACH ?= 600

soak: setup-test
	PYTHONPATH=tests $(BIN)/python tests/soak/soak.py $(RUNS)
	PYTHONPATH=tests $(BIN)/python -m soak.forks $(FORKS)

fuzz: setup-all
	$(BIN)/python tests/fuzz/run.py $(SECONDS_EACH) $(ONLY)
