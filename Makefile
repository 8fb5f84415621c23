PYTHON ?= $(shell python$$(cat .python-version) -c "import sys; print(sys.executable)" 2>/dev/null || echo python3)
BIN := .venv/bin
WORKER_COUNT ?= 2

.PHONY: demo test lint platforms docs bench clean

demo: .venv/.product
	$(BIN)/ridgelight demo

# Each file runs in one worker, so its fixtures are built once. BLAS threads would compete with
# the workers for cores.
test: lint
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n $(WORKER_COUNT) --dist loadfile $(ARGS)

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Resolves the dependencies as wheels, through the package registry. Nothing is installed or run.
platforms: .venv/.tools
	@set -e; for platform in aarch64-manylinux_2_36 aarch64-apple-darwin x86_64-pc-windows-msvc; do \
	    echo "$$platform"; \
	    MACOSX_DEPLOYMENT_TARGET=15.0 $(BIN)/uv pip compile pyproject.toml --system-certs \
	        --extra postgres --extra dask \
	        --python $(BIN)/python --python-platform $$platform --only-binary :all: | grep '^genicam=='; \
	done

docs: .venv/.product
	$(BIN)/python docs/generate_reference.py

bench: .venv/.tools
	$(BIN)/python -m benchmarks.table $(ARGS)

clean:
	rm -rf .venv ridgelight-demo

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "Ridgelight needs Python 3.14 or later: set PYTHON")'
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.tools: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.product
