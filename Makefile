PYTHON ?= python3
BIN := .venv/bin
# Where `make test-real` keeps the model servers and their model, about 2 GB.
export WRYME_REAL_DIR ?= $(HOME)/.cache/wryme-real

.PHONY: demo test test-real lint bench specs

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

demo: .venv/ready
	$(BIN)/python examples/demo.py

specs: .venv/ready
	@$(BIN)/python spec/pull || test -z "$$CI"

test: specs
	$(BIN)/pytest -q

test-real: specs
	tests/real/serve.sh install $(WRYME_REAL_DIR)
	$(BIN)/pytest -q -m real

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv-peers/ready:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --disable-pip-version-check \
		openai-agents 'pydantic-ai-slim[openai]' langgraph langchain-openai
	touch $@

bench: .venv/ready .venv-peers/ready
	$(BIN)/python -m tests.bench $(PARTS)
