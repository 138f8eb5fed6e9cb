PYTHON ?= python3

SOURCES := CMakeLists.txt pyproject.toml $(shell find csrc src -type f ! -name '*.pyc' ! -name '*.so')
C_FILES := $(filter %.c %.h,$(SOURCES))
CYTHON_FILES := $(filter %.pyx %.pxi,$(SOURCES))

.PHONY: demo test lint bench clean

demo: .venv-demo/installed
	.venv-demo/bin/python examples/demo.py

test: .venv-test/installed
	.venv-test/bin/python -m pytest $(ARGS)

lint: .venv-test/installed
	.venv-test/bin/ruff check
	.venv-test/bin/ruff format --check
	.venv-test/bin/mypy
	PATH="$(CURDIR)/.venv-test/bin:$$PATH" cython-lint $(CYTHON_FILES)
	.venv-test/bin/clang-format --dry-run --Werror $(C_FILES)

bench: .venv-bench/installed
	.venv-bench/bin/python -m pytest benchmarks $(ARGS)

clean:
	rm -rf build .venv-demo .venv-test .venv-bench

# Each job has an environment of its own, so the peers never reach the tests.
GROUPS_test := --group test --group lint
GROUPS_bench := --group bench
OPTIONS_test := -Ccmake.define.FASTREG_WERROR=ON -Ccmake.define.FASTREG_WIDE=ON

.PRECIOUS: .venv-%/created
.venv-%/created: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --upgrade 'pip>=25.1'
	.venv-$*/bin/python -m pip install --quiet --group build $(GROUPS_$*)
	touch $@

.venv-%/installed: .venv-%/created $(SOURCES)
	PATH="$(CURDIR)/.venv-$*/bin:$$PATH" python -m pip install --quiet --no-build-isolation \
		-Cbuild-dir=build/$* $(OPTIONS_$*) .
	touch $@
