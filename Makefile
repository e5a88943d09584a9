# Needs only Python 3.11 or later. Each target first sets up .venv, with the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
STORAGE_TESTS := $(addprefix tests/,disks formats objects snapshots stores upkeep)
RUNS := test-others test-ray test-servers test-hosts test-storage
export PHOTOS

.PHONY: demo test $(RUNS) collected quick check compiled bench constraints

# The main job, on drawn pictures or on PHOTOS=folder.
demo: .venv/for-use
	@$(BIN)/hybridray demo -- "$$PHOTOS"

# Three runs go side by side. Only two of them may start Ray or servers, or those would not start in time,
# so the longest of the light ones comes first.
test: .venv/for-test
	$(MAKE) --jobs=2 --output-sync check collected
	$(MAKE) --jobs=3 --output-sync --keep-going $(RUNS)

test-others: .venv/for-test compiled
	$(BIN)/pytest -m "not ray" $(addprefix --ignore=,tests/servers tests/hosts $(STORAGE_TESTS))

test-ray: .venv/for-test compiled
	$(BIN)/pytest -m ray --ignore=tests/servers --ignore=tests/hosts

test-servers: .venv/for-test compiled
	$(BIN)/pytest tests/servers

# They need root, `ip` and `tc`, and say so where they are skipped.
test-hosts: .venv/for-test compiled
	$(BIN)/pytest -ra tests/hosts

test-storage: .venv/for-test compiled
	$(BIN)/pytest -m "not ray" $(STORAGE_TESTS)

# Importing the tests compiles numba's kernels once for all runs, which then report any errors.
collected: .venv/for-test compiled
	$(BIN)/pytest --collect-only >/dev/null || true

# The first case of each test that is not slow, and in each module only five of those that write files.
quick: .venv/for-test
	$(MAKE) --jobs=2 --output-sync check collected
	$(BIN)/pytest --numprocesses=2 --dist=worksteal -m "not slow" --sample

check: .venv/for-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# As pip does for a wheel. Under PYTHONDONTWRITEBYTECODE, every worker would compile the package for itself.
compiled: | $(BIN)/python
	@$(BIN)/python -m compileall -q hybridray actors strategies

bench: .venv/for-bench compiled
	$(BIN)/python -m bench $(ARGS)

# Pins what is installed now.
constraints:
	$(BIN)/python -m pip list --format=freeze --exclude hybridray --exclude pip --exclude setuptools > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("hybridray needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/for-use: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

# uv unpacks PyTorch's gigabytes on every core. It reads UV_DEFAULT_INDEX, and not pip's settings.
# The packages' own tests need no compiling. Some other files are for other Pythons, and fail.
.venv/for-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) uv
	$(BIN)/python -m uv pip install --quiet --constraint constraints.txt --editable '.[$*]'
	@$(BIN)/python -W ignore -m compileall -qq -j 0 -x /tests/ .venv/lib || true
	@touch $@
