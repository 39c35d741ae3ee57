PYTHON ?= python3
# Python compiles what it imports, which is quicker than having pip compile every file of every package.
INSTALL = .venv/bin/pip install --no-compile --constraint constraints.txt --editable
IS_SUPPORTED = -c 'import sys; sys.exit(sys.version_info < (3, 11))'

# A .venv is made again if its Python is gone, too old, or not the one that PYTHON was set to.
WANTED = $(if $(filter file,$(origin PYTHON)),.venv/bin/python,$(PYTHON))
IS_USABLE := $(shell { .venv/bin/pip --version && .venv/bin/python $(IS_SUPPORTED) \
	&& test "$$(.venv/bin/python -VV)" = "$$($(WANTED) -VV)"; } >/dev/null 2>&1 && echo yes)
ifneq ($(IS_USABLE),yes)
.PHONY: .venv/pyvenv.cfg
endif

.PHONY: demo serve test lint docs benchmarks

demo: .venv/package
	@.venv/bin/zoo list
	@echo
	@.venv/bin/zoo run awd-lstm-ms "Perdana Menteri berkata" "Kerajaan negeri akan" "Pasukan bola sepak" --seed 0
	@echo
	@if .venv/bin/pip show gensim >/dev/null 2>&1; then .venv/bin/zoo run malay2vec sekolah kanak-kanak cantik --top-k 6; \
	else echo "malay2vec is left out: it needs gensim, which needs Python 3.11 to 3.13."; fi

serve: .venv/server
	.venv/bin/zoo serve $(ARGS)

test: .venv/development
	.venv/bin/pytest --numprocesses auto

lint: .venv/development
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

docs: .venv/development
	.venv/bin/python -m tools.renew_docs

benchmarks: .venv/peers
	.venv/bin/python -m benchmarks

.venv/pyvenv.cfg:
	@$(PYTHON) $(IS_SUPPORTED) || { echo "zoo needs Python 3.11 or later. Name one: make PYTHON=python3.13" >&2; exit 1; }
	@echo "Making .venv. This downloads about 3 GB on Linux, where torch brings CUDA, and under 0.5 GB elsewhere."
	@echo "The README says how to leave CUDA out."
	$(PYTHON) -m venv --clear .venv

.venv/package: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(INSTALL) .
	@touch $@

.venv/server: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(INSTALL) '.[encoders,serve]'
	@touch $@ .venv/package

.venv/development: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(INSTALL) '.[dev]'
	@touch $@ .venv/package .venv/server

# fastai brings torchvision, which nothing here uses, and which breaks transformers if it was built for another torch.
.venv/peers: .venv/development
	$(INSTALL) '.[bench]'
	.venv/bin/pip uninstall --quiet --yes torchvision
	@touch $@
