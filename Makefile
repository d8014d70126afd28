PYTHON ?= python3
BIN := .venv/bin
# Each pytest process has a lab of its own, and mostly waits on it.
JOBS ?= 3

.PHONY: chart install demo lint test test-slow test-long test-node bench
install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@

demo: install
	$(BIN)/wherry demo $(STORY)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: install
	$(BIN)/pytest -n $(JOBS) --dist worksteal -m 'not slow'

# By group, which hands out one test at a time, so that no process is left with several long ones.
test-slow: install
	$(BIN)/pytest -n $(JOBS) --dist loadgroup -m 'slow and not long'

test-long: install
	$(BIN)/pytest -m long
	WHERRY_CRASH=long $(BIN)/pytest -n $(JOBS) -m 'not long' tests/crash

# Builds the image, and runs the chart on a real kubelet. Needs root: see docs/testing.md.
test-node: install
	$(BIN)/python -m tests.node

# After a change to a resource model or to wherry/features.py. A test fails until this is run.
chart: install
	$(BIN)/wherry crds > deploy/wherry/crds/crds.yaml
	WHERRY_SYSTEM_NAMESPACE= $(BIN)/wherry rbac --policy > deploy/wherry/rbac.yaml

bench: install
	$(BIN)/python -m benchmarks
