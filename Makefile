PYTHON ?= python3
BIN := .venv/bin

# Tests on the real corpora skip unless LMEDR_DATA names their directory.
ifneq ($(wildcard ../shared/data),)
export LMEDR_DATA ?= $(abspath ../shared/data)
endif

.PHONY: demo test lint check

demo: .venv/.package
	$(BIN)/lmedr train character --train_file sample:keeper --output_dir runs/demo
	$(BIN)/lmedr evaluate runs/demo scripts/demo_questions.jsonl --protocol interview --output_dir runs/demo-interview
	$(BIN)/python scripts/demo_conversation.py runs/demo

# The tests that run transformers.js skip without npm.
test: .venv/.extras $(if $(shell command -v npm),node_modules/.package-lock.json)
	$(BIN)/pytest -n auto --maxprocesses 4

# mypy must see the repository's root under the package's name.
lint: .venv/.extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .venv/typed && ln -sfn $(CURDIR) .venv/typed/lmedr
	cd .venv/typed && ../bin/mypy --config-file lmedr/setup.cfg -p lmedr

check: lint test

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.package: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/.extras: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet -e ".[avsd,demo,dev,onnx]"
	touch $@ .venv/.package

node_modules/.package-lock.json: package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund
