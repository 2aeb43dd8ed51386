# Each target first sets up .venv with the versions in constraints.txt.
PYTHON ?= python$(shell cat .python-version)
FOUNDATION_PYTHON ?= python3.13
DATASET ?= sklearn:breast_cancer
METHODS ?= trained
BUDGET ?= default
STEPS ?= all
JOBS ?= 2

BIN := $(CURDIR)/.venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check
PIP := "$(BIN)/python" $(INSTALL) -c constraints.txt
PARALLEL := -q -n auto --maxprocesses 4
SETTINGS := settings.ini setup.py pyproject.toml
export PATH := $(BIN):$(PATH)
export DATASET METHODS BUDGET STEPS JOBS

.PHONY: run study lab docs foundation export test lint notebooks pytest pytest-foundation pytest-gpu gpu

run: .venv/base.ok
	"$(BIN)/tango" run "$$DATASET" --methods "$$METHODS" --budget "$$BUDGET"

# Run or resume the cross-validated study, then rewrite the published report.
study: .venv/base.ok
	"$(BIN)/tango" run --study "$$STEPS" --output-dir outputs --jobs "$$JOBS"
	"$(BIN)/tango" report --publish

lab: .venv/lab.ok
	"$(BIN)/jupyter" lab nbs/index.ipynb --notebook-dir .

foundation: .venv-foundation/ok

# Rewrite tango_nb/ from the notebooks. Old modules go first, in case one was renamed.
export: .venv/dev.ok
	find tango_nb -name '*.py' -delete
	"$(BIN)/nbdev-export"
	"$(BIN)/python" -c 'from tango_nb.docs import colab; colab.update_standalone_notebooks()'

# Render the documentation site from the stored outputs. nbdev's cache would miss a changed docstring.
docs: .venv/dev.ok
	@command -v quarto > /dev/null || { echo "make docs needs Quarto on PATH. Install it from" \
	    "https://quarto.org/docs/get-started/ or with: conda install -c conda-forge quarto"; exit 1; }
	rm -rf _proc
	"$(BIN)/nbdev-docs" --skip-folder-re '^[_.]|^outputs$$'
	@echo "To read it with search, run: python3 -m http.server --bind 127.0.0.1 --directory _docs"

test: lint notebooks pytest-gpu pytest pytest-foundation

# Checks run one thread to a process, and never ask the model hub for weights.
notebooks pytest pytest-foundation pytest-gpu: export OMP_NUM_THREADS := 1
notebooks pytest pytest-foundation pytest-gpu: export HF_HUB_OFFLINE := 1
# Many expect a fit to repeat exactly, which on a GPU it does not.
notebooks pytest pytest-foundation: export CUDA_VISIBLE_DEVICES :=

lint: .venv/dev.ok
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"

# The experiments are run by pytest, through papermill.
notebooks: .venv/dev.ok
	MPLBACKEND=agg "$(BIN)/nbdev-test" --skip-folder-re experiments

pytest: .venv/dev.ok
	"$(BIN)/pytest" $(PARALLEL) --ignore tests/training/test_gpu.py -m 'not foundation'

# AutoGluon brings pandas 2, so whatever reads a frame runs again beside it.
pytest-foundation:
	@if $(FOUNDATION_PYTHON) --version; then \
	    $(MAKE) foundation && \
	    .venv-foundation/bin/pytest $(PARALLEL) -m 'frames or foundation'; \
	else echo "Skipped the foundation models and pandas 2: they need $(FOUNDATION_PYTHON)."; fi

pytest-gpu: .venv/dev.ok
	"$(BIN)/pytest" $(PARALLEL) tests/training/test_gpu.py

# The GPU tests, then the speed benchmark, which writes to outputs/speed/.
gpu: pytest-gpu
	mkdir -p outputs/local
	"$(BIN)/papermill" nbs/experiments/gpu_speed.ipynb outputs/local/gpu_speed.ipynb \
	    -p output_dir outputs --log-output --no-progress-bar

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

.venv/base.ok: .venv/pyvenv.cfg constraints.txt $(SETTINGS)
	$(PIP) torch
	$(PIP) -e .
	touch $@

# Some notebooks show the reference implementation or use nbdev's test helpers.
.venv/lab.ok: .venv/base.ok
	$(PIP) -e '.[lab,dev]'
	touch $@

.venv/dev.ok: .venv/base.ok
	$(PIP) -e '.[dev,cluster]'
	touch $@

# AutoGluon needs an older Python, torch and pandas than .venv has.
.venv-foundation/ok: constraints-foundation.txt $(SETTINGS)
	$(FOUNDATION_PYTHON) -m venv .venv-foundation
	.venv-foundation/bin/python $(INSTALL) -c constraints-foundation.txt -e '.[dev,foundation]'
	touch $@
