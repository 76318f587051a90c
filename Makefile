PYTHON ?= python3
BIN := .venv/bin
# How many processes run the tests. With 0, they run one after another in pytest's own.
WORKERS ?= auto
PARALLEL := --numprocesses $(WORKERS) --dist worksteal
# Where `make test-real` keeps the model servers and their model, about 2 GB.
export WRYME_REAL_DIR ?= $(HOME)/.cache/wryme-real

.PHONY: console test-console lint-console real-servers
.PHONY: demo check docs test test-postgres test-real test-lowest lint bench specs

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

# The demo needs the library alone, with no extras and no development tools.
.venv/demo-ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

demo: .venv/demo-ready
	$(BIN)/python examples/demo.py

.venv/console-ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[serve]'
	touch $@

# With STORE=demo.db, the store is kept between runs.
console: .venv/console-ready
	$(BIN)/python examples/console/demo.py $(if $(STORE),--store $(STORE))

# Only the console's checks need Node. The console itself is served as it is written.
node_modules/ready: package.json
	npm install --no-audit --no-fund --ignore-scripts
	touch $@

lint-console: node_modules/ready
	npm run --silent lint

# These run in one process, since Chromium starts several of its own.
test-console: specs node_modules/ready
	$(BIN)/pytest -q -m browser tests/console

specs: .venv/ready
	@$(BIN)/python spec/pull || test -z "$$CI"

test: specs
	$(BIN)/pytest -q $(PARALLEL)

# The checks to run while working, in about two minutes on two cores. They cover the promises, each
# protocol and each way in, and leave out kills, fuzzing, model servers and most subprocesses.
QUICK := tests/actors/test_calls.py tests/actors/test_cancel.py tests/actors/test_deliveries.py \
	tests/actors/test_recovery.py tests/actors/test_turns.py tests/actors/test_writer.py \
	tests/book tests/config tests/history tests/wire tests/test_exports.py \
	tests/channels/test_chats.py tests/compatible/test_named.py \
	tests/daemon/test_access.py tests/daemon/test_parity.py tests/portal/test_blocking.py \
	tests/recovery/test_refusals.py tests/recovery/test_withholding.py \
	tests/shaping/test_editing.py tests/shaping/test_hooks.py tests/shaping/test_people.py \
	tests/shaping/test_settings.py tests/store/test_erasing.py tests/store/test_format.py \
	tests/store/test_migration.py tests/store/test_row.py \
	tests/tools/test_definition.py tests/tracing/test_money.py

check: lint specs
	$(BIN)/pytest -q $(PARALLEL) $(QUICK)

# The manual, as a site in build/site. A broken link or anchor fails the build.
docs: .venv/ready
	$(BIN)/mkdocs build --strict

test-postgres: specs
	$(BIN)/pytest -q $(PARALLEL) -m postgres

real-servers: .venv/ready
	tests/real/serve.sh install $(WRYME_REAL_DIR)
	$(BIN)/python -m tests.real.synapse
	$(BIN)/python -m tests.real.whisper
	$(BIN)/python -m tests.real.clients

# These run in one process, since each worker would start model servers of its own.
test-real: specs real-servers
	$(BIN)/pytest -q -m real

# The oldest release of each dependency that pyproject.toml allows, on the tests that lean on them.
LOWEST := tests/cli/test_commands.py tests/cli/test_prompt.py tests/cli/test_book.py tests/config \
	tests/daemon/test_http.py tests/portal tests/store tests/tools/test_definition.py \
	tests/tools/test_mcp_config.py tests/actors/test_turns.py tests/actors/test_deliveries.py

.venv-lowest/ready: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) tests/lowest.py > .venv-lowest/bounds.txt
	.venv-lowest/bin/pip install --quiet --disable-pip-version-check --no-compile \
		--constraint .venv-lowest/bounds.txt --editable '.[import,mcp,otel,postgres,serve]' \
		hypothesis pytest pytest-timeout pytest-trio pytest-xdist trustme
	touch $@

test-lowest: .venv-lowest/ready
	.venv-lowest/bin/pytest -q $(PARALLEL) $(LOWEST) --ignore tests/portal/test_fastapi.py

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy docs/generate.py
	$(BIN)/lint-imports

.venv-peers/ready:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --disable-pip-version-check \
		openai-agents 'pydantic-ai-slim[openai]' langgraph langchain-openai
	touch $@

bench: .venv/ready .venv-peers/ready
	$(BIN)/python -m tests.bench $(PARTS)
