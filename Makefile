PYTHON ?= python3
VENV ?= .venv
# PostgreSQL will not run as root, and another user may be unable to enter this folder.
CLUSTER ?= $(if $(filter 0,$(shell id -u)),/opt/olvido-cluster,$(CURDIR)/.tools-cluster)
BIN := $(VENV)/bin

.PHONY: demo test test-stacks test-desk test-cluster test-verifiers bench-speed lint reference llama-server constraints

$(VENV)/.ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Olvido needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[all,dev]'
	@touch $@

demo: $(VENV)/.ready
	$(BIN)/olvido demo

test: $(VENV)/.ready llama-server
	PATH="$$PATH:$(CURDIR)/.tools/bin" $(BIN)/pytest -n 2 --ignore tests/stacks --ignore tests/console

# LangChain, langmem, the Agents SDK, MCP and the three chat protocols, each with its own client.
test-stacks: $(VENV)/.ready llama-server
	PATH="$$PATH:$(CURDIR)/.tools/bin" $(BIN)/pytest -n 2 --dist loadfile -m stacks

# The console in Chromium, with axe-core, and a verifier of proofs that is written in Go.
test-desk: $(VENV)/.ready .tools-axe/node_modules/axe-core
	$(BIN)/pytest -n 2 --dist loadfile -m desk tests/console tests/proof

.tools-axe/node_modules/axe-core:
	npm install --silent --no-save --ignore-scripts --prefix .tools-axe axe-core@4.14.1

# PostgreSQL, Vault and Ray on loopback. The tests start and stop them, and PgBouncer if it is installed.
test-cluster: $(VENV)/.ready $(CLUSTER)/bin/vault
	PATH="$(CLUSTER)/bin:$$PATH:/usr/sbin" $(BIN)/pytest -n 2 --dist loadfile -m cluster --ignore tests/stacks

$(CLUSTER)/bin/vault:
	@command -v micromamba >/dev/null || { echo "This needs micromamba, to install PostgreSQL and Vault from conda-forge."; exit 1; }
	umask 022 && micromamba create -y -q -p "$(CLUSTER)" -c conda-forge postgresql vault

# The peers get an environment of their own.
.venv-speed/.ready: pyproject.toml
	$(PYTHON) -m venv .venv-speed
	.venv-speed/bin/python -m pip install --quiet -e '.[peers]'
	@touch $@

bench-speed: .venv-speed/.ready
	.venv-speed/bin/olvido bench speed $(ARGS)

# verifiers pins other versions of mcp and openai, so its adapter gets an environment of its own.
test-verifiers:
	$(PYTHON) -m venv .venv-verifiers
	.venv-verifiers/bin/python -m pip install --quiet -e . -e adapters/verifiers 'verifiers==0.4.0' pytest
	.venv-verifiers/bin/pytest -c pyproject.toml adapters/verifiers/tests

# Some tests run against the real server. Without it they are skipped, except in CI, where they fail.
llama-server:
	@if command -v llama-server >/dev/null || [ -x .tools/bin/llama-server ]; then :; \
	elif command -v micromamba >/dev/null; then micromamba create -y -q -p "$(CURDIR)/.tools" -c conda-forge 'llama.cpp=*=cpu*'; \
	else echo "No llama-server, and no micromamba to install it with: its tests will be skipped."; fi

lint: $(VENV)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(VENV)/.ready
	$(BIN)/python docs/make_reference.py

# Pin what is installed now. A local suffix such as +cpu names one machine's build, so it is dropped.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable | sed -E 's/\+[a-z0-9.]+$$//' > constraints.txt
