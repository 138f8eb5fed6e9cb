PYTHON ?= python3

SOURCES := CMakeLists.txt pyproject.toml $(shell find csrc src -type f ! -name '*.pyc' ! -name '*.so')
C_FILES := $(filter %.c %.h,$(SOURCES))
CYTHON_FILES := $(filter %.pyx %.pxi,$(SOURCES))
KERNEL_TESTS := $(wildcard tests/engine/test_*kernels.py) tests/engine/test_elementary.py \
	tests/engine/test_runtime.py tests/test_stored.py
# Where fastreg meets other libraries. Most other tests compare it with the latest scikit-learn.
INTERFACE_TESTS := tests/data tests/formula tests/inference tests/engine/test_limits.py \
	tests/meta/test_multiclass.py $(addprefix tests/models/test_,predict.py ranks.py scaler.py) \
	$(addprefix tests/test_,ecosystem.py onnx.py plot.py scikit_learn.py stored.py)

.PHONY: demo test test-clang test-floors sanitize lint docs bench wheel cross clean

demo: .venv-demo/installed
	.venv-demo/bin/python examples/demo.py

# The workers already fill the cores, so more BLAS threads would only wait for each other.
test test-floors sanitize: export OPENBLAS_NUM_THREADS := 1

test: .venv-test/installed
	.venv-test/bin/python -m pytest -n auto $(ARGS)

# macOS and Windows build with Clang.
test-clang: build/clang/installed
	PYTHONPATH=$(CURDIR)/build/clang/site .venv-test/bin/python -m pytest \
		$(or $(ARGS),$(KERNEL_TESTS))

# Python is not instrumented, so the runtime is preloaded, with libstdc++ for the C++ exceptions of
# other packages. Reports go to files, where one from a worker process cannot pass unseen.
REPORT := $(CURDIR)/build/sanitize/report
sanitize: build/sanitize/installed
	rm -f $(REPORT).*
	PYTHONPATH=$(CURDIR)/build/sanitize/site \
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=log_path=$(REPORT):detect_leaks=0:allocator_may_return_null=1:malloc_context_size=2 \
	UBSAN_OPTIONS=log_path=$(REPORT):print_stacktrace=1 \
		.venv-test/bin/python -m pytest -n auto --capture=sys -m 'not process_memory' $(ARGS); \
	status=$$?; ! grep -shv 'WARNING: .* failed to allocate' $(REPORT).* | grep . && exit $$status

lint: .venv-test/installed
	.venv-test/bin/ruff check
	.venv-test/bin/ruff format --check
	.venv-test/bin/mypy
	PYTHONPATH=src .venv-test/bin/lint-imports --no-cache
	.venv-test/bin/python .ci/check_includes.py
	PATH="$(CURDIR)/.venv-test/bin:$$PATH" cython-lint $(CYTHON_FILES)
	.venv-test/bin/clang-format --dry-run --Werror $(C_FILES)

# The site is in build/docs. Warnings are errors.
docs: .venv-test/installed
	.venv-test/bin/python -m pip install --quiet --group docs
	rm -rf build/docs docs/generated docs/examples
	.venv-test/bin/python -m sphinx --quiet --fail-on-warning docs build/docs

bench: .venv-bench/installed .venv-adelie/tried
	ADELIE_PYTHON=$(CURDIR)/.venv-adelie/bin/python .venv-bench/bin/python -m pytest benchmarks $(ARGS)

# adelie's requirements conflict with the other peers'. If it does not install, the results say so.
.venv-adelie/tried:
	$(PYTHON) -m venv .venv-adelie
	-.venv-adelie/bin/python -m pip install --quiet adelie
	touch $@

# The wheel is built from the sdist, and tried with no compiler on PATH. Linux only.
wheel: build/wheel/checked
build/wheel/checked: .venv-wheel/created .ci/check_wheel.py $(SOURCES)
	rm -rf build/wheel dist
	.venv-wheel/bin/python -m build --outdir build/wheel
	PATH="$(CURDIR)/.venv-wheel/bin:$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl
	mv build/wheel/*.tar.gz dist
	.venv-wheel/bin/abi3audit --strict dist/*.whl
	$(PYTHON) -m venv build/wheel/env
	build/wheel/env/bin/python -m pip install --quiet --only-binary :all: dist/*.whl
	env -i PATH="$(CURDIR)/build/wheel/env/bin" OMP_NUM_THREADS=2 python .ci/check_wheel.py
	touch $@

# The wheel with its extras, and every dependency at the floor that pyproject.toml declares.
# Three tests fail in the old libraries themselves: scikit-learn's newton-cg on float32, its
# "balanced" classes, which ignore weights, and Dask's delayed() of a scattered array.
OLD_FAULTS := (newton-cg and float32) or (attributes_match and balanced) or workers_can_hold
test-floors: .venv-floors/pinned build/wheel/checked
	.venv-floors/bin/python -m pip install --quiet --no-deps --force-reinstall dist/*.whl
	.venv-floors/bin/python .ci/check_wheel.py
	.venv-floors/bin/python -m pytest -n auto -W ignore::DeprecationWarning -k "not ($(OLD_FAULTS))" \
		$(or $(ARGS),$(INTERFACE_TESTS))

.venv-floors/pinned: .venv-floors/created .ci/floors.py
	.venv-floors/bin/python .ci/floors.py > .venv-floors/floors.txt
	.venv-floors/bin/python -m pip install --quiet --no-compile --group test -r .venv-floors/floors.txt
	touch $@

# Compiles and links the engine for other systems with Zig's Clang, warnings as errors. Then runs
# the thread pool's test here, under Wine and under qemu-user. `make cross-TARGET` builds one.
TARGETS := x86_64-windows-gnu aarch64-macos x86_64-macos x86_64-linux-musl aarch64-linux-musl
CROSS_FLAGS ?= -O1
cross: $(addprefix cross-,$(TARGETS))
	build/cross/x86_64-linux-musl/test_team
	qemu-aarch64 build/cross/aarch64-linux-musl/test_team
	WINEPREFIX=$(CURDIR)/build/cross/wine WINEDEBUG=-all wine build/cross/x86_64-windows-gnu/test_team.exe

SYSTEM_windows := Windows
SYSTEM_macos := Darwin
SYSTEM_linux := Linux
cross-%: export PATH := $(CURDIR)/.venv-cross/bin:$(PATH)
cross-%: .venv-cross/created
	CC="python-zig cc -target $*" cmake -S . -B build/cross/$* -G Ninja \
		-DCMAKE_SYSTEM_NAME=$(SYSTEM_$(word 2,$(subst -, ,$*))) -DCMAKE_C_FLAGS="$(CROSS_FLAGS) -g0" \
		-DFASTREG_PYTHON=OFF -DFASTREG_WERROR=ON
	cmake --build build/cross/$*

clean:
	rm -rf build dist .venv-* docs/generated docs/examples

# Each job has an environment of its own, so the peers never reach the tests.
GROUPS_test := --group test --group lint
GROUPS_bench := --group bench
GROUPS_cross := --group cross
GROUPS_wheel := --group wheel
EXTRAS_demo := [formula]
OPTIONS_test := -Ccmake.define.FASTREG_WERROR=ON -Ccmake.define.FASTREG_WIDE=ON

.PRECIOUS: .venv-%/created
.venv-%/created: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --upgrade 'pip>=25.1'
	.venv-$*/bin/python -m pip install --quiet --group build $(GROUPS_$*)
	touch $@

.venv-%/installed: .venv-%/created $(SOURCES)
	PATH="$(CURDIR)/.venv-$*/bin:$$PATH" python -m pip install --quiet --no-build-isolation \
		-Cbuild-dir=build/$* $(OPTIONS_$*) ".$(EXTRAS_$*)"
	touch $@

# Other builds of the package, which run in the tests' environment.
OPTIONS_clang := -Ccmake.define.FASTREG_WERROR=ON -Ccmake.define.CMAKE_C_COMPILER=clang
OPTIONS_sanitize := -Ccmake.define.CMAKE_C_COMPILER=gcc -Ccmake.define.FASTREG_SANITIZE=ON \
	-Ccmake.define.FASTREG_ISAS='baseline;avx2' -Cinstall.strip=false

build/%/installed: $(SOURCES) | .venv-test/installed
	PATH="$(CURDIR)/.venv-test/bin:$$PATH" python -m pip install --quiet --no-build-isolation \
		--no-deps --upgrade --target build/$*/site -Cbuild-dir=build/$*/cmake $(OPTIONS_$*) .
	touch $@
