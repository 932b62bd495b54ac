PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv --quiet
LOWEST := build/lowest
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
TORCH := $(shell grep -o 'torch==[0-9.]*' pyproject.toml)

# The readers, the solver, stored files, and a path through the commands and each server.
LOWEST_TESTS := tests/tables tests/logs tests/trials/data tests/solvers/test_solver.py \
	tests/worlds/test_formats.py tests/cli/test_fit.py tests/cli/test_trial.py \
	tests/cli/test_worlds_and_maps.py tests/server/test_api.py \
	tests/server/studio/test_studio_api.py "tests/test_docs.py::test_examples_run[guide.md]"

# Packages are installed without bytecode, which every process would otherwise compile again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint test-latest test-lowest system-packages

demo: .venv/installed
	$(BIN)/traitmap map examples/ankle-rehab.toml --out demo

test:
	$(MAKE) --jobs 4 --no-print-directory lint test-latest test-lowest

lint: .venv/installed-for-tests
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The solver's tests run first and alone, so that its kernels compile once and not in each worker.
test-latest: .venv/installed-for-tests system-packages
	$(BIN)/pytest --quiet tests/solvers
	$(BIN)/pytest --ignore tests/solvers --numprocesses 2 --dist worksteal

# Test the built wheel on the lower bounds in pyproject.toml, without PyTorch because of its size.
# Old releases call deprecated functions of their newer dependencies, hence the pytest options.
test-lowest: $(BIN)/uv system-packages
	rm -rf $(LOWEST)
	$(UV) venv --python $(BIN)/python $(LOWEST)
	$(UV) build --python $(LOWEST) --out-dir $(LOWEST)/dist
	$(UV) pip compile pyproject.toml --python $(LOWEST) --output-file $(LOWEST)/versions.txt \
		--resolution lowest-direct --only-binary :all: \
		--extra server --extra gym --extra cluster --extra formats
	echo torch | $(UV) pip install --python $(LOWEST) --constraints $(LOWEST)/versions.txt \
		--excludes - "$$(ls $(LOWEST)/dist/*.whl)[test]"
	diff --recursive --exclude __pycache__ --exclude '.*' \
		src/traitmap $(LOWEST)/lib/*/site-packages/traitmap
	$(LOWEST)/bin/pytest -p no:anyio -W ignore::DeprecationWarning $(LOWEST_TESTS) \
		> $(LOWEST)/pytest.log || (cat $(LOWEST)/pytest.log && false)
	tail -n 1 $(LOWEST)/pytest.log

# CI needs Chromium and PostgreSQL, since their tests fail there without them. Elsewhere those are
# skipped. The tests start a throwaway cluster of their own on loopback.
system-packages:
ifdef CI
	(command -v chromium || command -v chromium-browser) && \
		(command -v initdb || ls /usr/lib/postgresql/*/bin/initdb) || \
		($(SUDO) apt-get update && $(SUDO) env DEBIAN_FRONTEND=noninteractive \
		apt-get install --yes --no-install-recommends chromium postgresql)
endif

$(BIN)/pip:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

# uv is faster, but only pip reads the configuration that may select a CPU build of PyTorch.
.venv/installed-for-tests: pyproject.toml | $(BIN)/uv
	$(BIN)/pip install --quiet --no-deps --no-compile $(TORCH)
	$(UV) pip install --python .venv --editable ".[test]"
	touch $@
