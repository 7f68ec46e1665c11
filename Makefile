# Every target sets up what it needs in .venv. It takes Rust 1.95, Python 3.11 or later, and for
# the tests g++, which is their oracle for C snippets.

PYTHON ?= python3
VENV := $(CURDIR)/.venv
RUN := $(VENV)/bin/python
DEVELOP = VIRTUAL_ENV=$(VENV) $(VENV)/bin/maturin develop --quiet --profile

.PHONY: demo test test-rust test-python test-arm lint lint-rust lint-python
.PHONY: develop release bench conformance accuracy random fuzz memcheck pythons dist gpu-kit

demo: develop
	$(RUN) examples/demo.py

# The two halves run side by side, since neither keeps every core busy.
test: $(VENV)/test.installed $(VENV)/build.installed
	$(MAKE) --jobs=2 --output-sync=line test-python test-rust

lint: lint-rust lint-python

test-rust: $(VENV)/test.installed lint-rust
	cargo test --workspace --exclude hotloop-py
	cargo test -p hotloop-rt --features loom --lib pool::model

# Files start in their own order, which puts the longest test, on the GPU's double, first.
test-python: lint-python
	$(RUN) -m pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

# OPTIONS go to the script, as in `make test-arm OPTIONS="python tests/snippets"`.
test-arm: $(RUN)
	PYTHON=$(RUN) tools/test_arm.sh $(OPTIONS)

lint-rust: $(VENV)/build.installed
	cargo fmt --all --check
	rustfmt --check --edition 2024 fuzz/src/*.rs fuzz/targets/*.rs
	PYO3_PYTHON=$(RUN) cargo clippy --workspace --all-targets -- -D warnings
	cp Cargo.lock fuzz
	cargo clippy --manifest-path fuzz/Cargo.toml --target-dir target --no-default-features -- -D warnings

lint-python: $(VENV)/test.installed develop
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy $(wildcard python bench conformance examples tools)
	$(RUN) -m mypy.stubtest hotloop._hotloop --ignore-disjoint-bases --allowlist tools/stubtest_allowlist.txt

# Installs the package in .venv, optimised and quick to rebuild.
develop: $(VENV)/build.installed
	$(DEVELOP) quick

# Installs it as it is shipped.
release: $(VENV)/build.installed
	$(DEVELOP) release

# It rewrites the tables of docs/benchmarks.md. SUITES only prints some, and takes options,
# as in `make bench SUITES="launch formulas --one-thread"`.
bench: $(VENV)/bench.installed release
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(RUN) -m bench $(or $(SUITES),--write)

# The peers' own tests come last, and both run even if one is under its target.
conformance: $(VENV)/test.installed $(VENV)/conformance.installed develop
	$(RUN) -m conformance
	$(RUN) -m conformance.numba_libraries
	$(RUN) -m conformance.decompiling
	$(RUN) -m conformance.cython_compiler
	$(RUN) -m conformance.cython_projects
	status=0; for suite in meson_projects pyarrow_modules numba_own_tests cython_suite "cython_suite --cpp" cython_declarations; do $(RUN) -m conformance.$$suite || status=1; done; exit $$status

accuracy: $(VENV)/test.installed develop
	$(RUN) tools/accuracy.py

# OPTIONS go to the script, as in `make random OPTIONS="--minutes 5 --seed 7"`.
random: $(VENV)/test.installed develop
	$(RUN) tools/random_programs.py $(OPTIONS)

fuzz: $(VENV)/bin/cargo-fuzz develop
	PATH="$(VENV)/bin:$$PATH" $(RUN) tools/fuzz.py $(OPTIONS)

$(VENV)/bin/cargo-fuzz: | $(RUN)
	cargo install --quiet --locked --root $(VENV) cargo-fuzz

memcheck: $(VENV)/test.installed develop
	PYTHON=$(RUN) tools/check_memory.sh $(OPTIONS)

# VERSIONS picks some, as in `make pythons VERSIONS="3.13 3.14t"`.
pythons:
	tools/test_pythons.sh $(VERSIONS)

dist:
	PYTHON=$(PYTHON) tools/check_release.sh

# All that tools/check_gpu.sh needs on a GPU's machine that has no Rust and no network.
gpu-kit:
	PYTHON=$(PYTHON) tools/build_gpu_kit.sh

$(RUN):
	$(PYTHON) -m venv $(VENV)

.PRECIOUS: $(VENV)/%.installed
$(VENV)/%.installed: requirements/%.txt | $(RUN)
	$(RUN) -m pip install --quiet --disable-pip-version-check -r $<
	touch $@
