PYTHON ?= python$(file < .python-version)
BIN := .venv/bin
# Most of the libraries' modules are never imported, and compiling them is a third of the wait.
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt

.PHONY: demo test test-long bench bench-all lint stubs

demo: .venv/demo.installed
	$(BIN)/rarefed demo

# Sorted by their number of tests, the slowest files would come last and leave a core idle.
test: .venv/dev.installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-long: .venv/dev.installed
	$(BIN)/pytest -rP --show-capture=stdout -m long tests

bench: .venv/bench.installed
	$(BIN)/python benchmarks/secure_sum.py
	$(BIN)/python benchmarks/rounds/compare.py

bench-all: bench
	$(BIN)/python benchmarks/rounds/compare.py --jobs big-100mbit
	$(BIN)/python benchmarks/rounds/scaling.py
	$(BIN)/python benchmarks/commands.py

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

STUBS_OUT ?= proto
stubs: .venv/dev.installed
	$(BIN)/python -m grpc_tools.protoc -Iproto --python_out=$(STUBS_OUT) --pyi_out=$(STUBS_OUT) \
		proto/rarefed_proto/*.proto
	$(BIN)/python -m grpc_tools.protoc -Iproto --grpc_python_out=$(STUBS_OUT) \
		proto/rarefed_proto/coordinator.proto

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	touch $@
