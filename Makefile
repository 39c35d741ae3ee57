PYTHON ?= python3
# Python compiles what it imports, which is quicker than having pip compile every file of every package.
INSTALL = .venv/bin/pip install --quiet --no-compile --constraint constraints.txt --editable

.PHONY: demo test lint benchmarks

demo: .venv/package
	@.venv/bin/zoo list
	@echo
	@.venv/bin/zoo run awd-lstm-ms "Durian ialah buah" "Kerajaan negeri akan" "Pasukan bola sepak" --seed 0
	@echo
	@.venv/bin/zoo run malay2vec sekolah kanak-kanak cantik --top-k 6

test: .venv/development
	.venv/bin/pytest --numprocesses auto

lint: .venv/development
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

benchmarks: .venv/peers
	.venv/bin/python -m benchmarks

.venv/bin/pip:
	$(PYTHON) -m venv .venv

.venv/package: pyproject.toml constraints.txt | .venv/bin/pip
	$(INSTALL) .
	@touch $@

.venv/development: pyproject.toml constraints.txt | .venv/bin/pip
	$(INSTALL) '.[dev]'
	@touch $@ .venv/package

# fastai brings torchvision, which nothing here uses, and which breaks transformers if it was built for another torch.
.venv/peers: .venv/development
	$(INSTALL) '.[bench]'
	.venv/bin/pip uninstall --quiet --yes torchvision
	@touch $@
