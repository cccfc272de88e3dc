# Each target makes its own environment, from the pinned versions in constraints.txt.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
SITE ?= site
BIN = $(VENV)/bin
# Every worker process imports algofit, which is slow without cached bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs peers

demo: $(VENV)/.installed
	$(BIN)/algofit demo

# Two PyTorch trainings at once are several times slower if their idle threads spin.
test: $(VENV)/.installed-dev
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-docs
	$(BIN)/mkdocs build --site-dir $(SITE)

# SMAC3 needs scikit-learn 1.8, and neither that nor CVXPY has a build for Python 3.15.
peers:
	python3.14 -m venv --clear .venv-peers
	.venv-peers/bin/pip install --quiet --ignore-requires-python --editable . cvxpy smac 'scikit-learn<1.9'

$(VENV)/.installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(VENV)/.installed-docs: $(VENV)/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[docs]'
	touch $@
