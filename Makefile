# Every target sets up what it needs. PYTHON picks the interpreter: make test PYTHON=3.12
UV := $(shell command -v uv 2>/dev/null || echo .cache/uv/bin/uv)
BIN := .venv/bin
# The tests start hundreds of processes, and each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test lint docs chaos fuzz kafka bench bench-quick

install: $(UV)
	@test -x $(BIN)/python || $(UV) venv --quiet $(if $(PYTHON),--python $(PYTHON)) .venv
	@$(UV) pip install --quiet --python .venv --constraints constraints.txt --editable '.[all]' --group dev

.cache/uv/bin/uv:
	python3 -m pip install --quiet --target .cache/uv uv

demo: install
	@$(BIN)/beliefwax demo

# The tests of faults mostly wait, so a third process keeps two cores busy.
test: install
	$(BIN)/pytest --numprocesses=3 --dist=loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

fuzz: install
	$(BIN)/python -m tests.fuzz $(FUZZ_SECONDS)

chaos: install
	CHAOS_KILLS=200 $(BIN)/pytest tests/faults --capture=no

docs: install
	$(BIN)/python -m beliefwax.schemas.json_schema
	$(BIN)/python -m docs.generate

kafka: install
	$(BIN)/python -m deploy.local.broker

bench: install
	UV=$(UV) $(BIN)/python -m benchmarks

bench-quick: install
	UV=$(UV) $(BIN)/python -m benchmarks --quick
