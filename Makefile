BIN := .venv/bin

# The distribution's Python comes first, as it is the one that its python3-dev fits.
PYTHON ?= $(shell for p in /usr/bin/python3 python3 python3.13 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$p && break; done)

.PHONY: demo test lint bench fuzz system-packages

demo: .venv/installed
	$(BIN)/python -m spawnfs.bench.demo

test: lint
	scripts/system-packages test
	$(BIN)/pytest -n 4 --dist loadgroup

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p spawnfs
	$(BIN)/mypy -p spawnfs --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/spawnfs bench

fuzz: .venv/installed-dev
	HYPOTHESIS_PROFILE=long $(BIN)/pytest --timeout 0 -m hypothesis

system-packages:
	@scripts/system-packages

.venv/installed: pyproject.toml | system-packages
	@test -n "$(PYTHON)" || { echo "spawnfs needs Python 3.11 or later: set PYTHON" >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	@# As any other install does. Compiling at each start would double the time of a small run.
	$(BIN)/python -m compileall -q spawnfs $(addprefix spawnfs/,vfs daemon staging execution bench)
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev,macos,remote]'
	touch $@
