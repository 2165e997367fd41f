# The targets install what they need first: harness/setup.sh lists it. docs/commands.md and
# docs/contributing.md describe them.

CARGO = PATH="$$HOME/.cargo/bin:$$PATH" cargo
BENCH = target/release/bench
ARGS ?= world-model --batch 1..8192 $(if $(ROUTES),--engines $(USUAL_ENGINES)$(ROUTES))
USUAL_ENGINES = evaluator,ndarray,blas,opencl
MINUTES ?= 15

# For `make suite`, `make regress` and `make nightly`. Scripts read them from the environment, so no shell does.
DEVICE ?= auto
export BASE DEVICE MACHINE THRESHOLD SUMMARY RECORDS POCL

# Not every system packages Oclgrind. The recipe's shell asks, since setup may just have installed it.
WITHOUT = $$(command -v oclgrind >/dev/null || echo --skip oclgrind)

MLX = target/mlx
MLX_PACKAGE = 'mlx[cpu]==0.32.*'

# It holds Mojo 1.2.0 and the libraries for GPUs.
MOJO = target/mojo
MOJO_PACKAGE = max-core==26.7.0

# `make bench` and `make suite` measure Mojo too, once `make mojo` has installed it.
ROUTES :=
ifneq ($(wildcard $(MOJO)/ready),)
bench suite: export OVERTAKE_MOJO ?= $(CURDIR)/$(MOJO)/bin/mojo
ROUTES := ,mojo
endif

# On Apple silicon, `make bench` and `make suite` measure MLX too, once `make mlx` has installed it.
ifeq ($(shell uname -sm),Darwin arm64)
ifneq ($(wildcard $(MLX)/ready),)
bench suite: export OVERTAKE_PYTHON ?= $(CURDIR)/$(MLX)/bin/python
ROUTES := $(ROUTES),mlx
else
MLX_HINT = echo "A Mac's OpenCL is slow to call. To measure Metal too, run 'make mlx', and then this again." >&2
endif
endif

# A hosted Mac has no OpenCL device. With POCL=1, Homebrew's PoCL stands in for one.
ifeq ($(POCL)-$(shell uname),1-Darwin)
BREW := $(shell brew --prefix)
export OPENCL_DYLIB_PATH := $(BREW)/opt/opencl-icd-loader/lib/libOpenCL.dylib
export OCL_ICD_VENDORS := $(BREW)/etc/OpenCL/vendors
endif

LINTERS = target/linters
TORCH = target/torch
EXPORTERS = target/exporters
LLAMA_CPP = target/llama
BROWSER_TOOLS = target/browser
PYTHON_SOURCE = baselines/peers baselines/by_hand .ci/calibrate_gate.py
PYTHON_TESTS = harness/cli/tests/support

.PHONY: bench suite build quick test test-torch test-site test-onnx test-onnx-models test-llama report regress counts counts-update nightly accept publish
.PHONY: mojo test-mojo mlx test-mlx test-profiles check-profiles test-arm calibrate lint check-workflows check-macos check-install

bench: build
	$(BENCH) $(ARGS)
	@$(MLX_HINT)

suite: build
	$(BENCH) suite --minutes "$(MINUTES)" --device "$$DEVICE" $${MACHINE:+--machine "$$MACHINE"}

build:
	@sh harness/setup.sh bench
	$(CARGO) build --release --locked --bin bench --target-dir target

mlx: $(MLX)/ready

# A Mac's own Python is too old for it.
$(MLX)/ready:
	@sh harness/setup.sh lint
	PATH="/opt/homebrew/bin:$$PATH" python3 -m venv --system-site-packages $(MLX)
	$(MLX)/bin/pip install --quiet --disable-pip-version-check $(MLX_PACKAGE) numpy
	touch $@

mojo: $(MOJO)/ready

$(MOJO)/ready:
	@sh harness/setup.sh lint
	PATH="/opt/homebrew/bin:$$PATH" python3 -m venv $(MOJO)
	$(MOJO)/bin/pip install --quiet --disable-pip-version-check $(MOJO_PACKAGE)
	touch $@

# The unit tests, and the cheapest tests of each other area. Most of the rest compile many kernels.
QUICK_ENGINES = every_product_template models:: gradients:: released::
QUICK_CPU = blas_however ndarray_under
QUICK_RUNS = freshness:: phases::
QUICK_CLI = comparing:: exports:: help:: imports:: records:: refusals:: report_pages:: reports:: verbs::

quick:
	@sh harness/setup.sh test
	$(CARGO) test --workspace --locked --quiet --lib --bins --test builder --test plan -- --skip fuzz --skip opencl
	$(CARGO) test --workspace --locked --quiet --test agreement --test engines --test runs --test cli -- \
		$(QUICK_CPU) $(QUICK_ENGINES) $(QUICK_RUNS) $(QUICK_CLI)

test:
	@sh harness/setup.sh test
	$(CARGO) test --workspace --locked --no-fail-fast -- $(WITHOUT)

test-torch: $(TORCH)/onnx
	@sh harness/setup.sh test
	OVERTAKE_PYTHON="$(CURDIR)/$(TORCH)/bin/python" $(CARGO) test --workspace --locked -- --ignored torch

test-mlx: $(MLX)/ready
	@sh harness/setup.sh test
	OVERTAKE_PYTHON="$(CURDIR)/$(MLX)/bin/python" $(CARGO) test --workspace --locked -- --ignored mlx

test-mojo: export OVERTAKE_MOJO = $(CURDIR)/$(MOJO)/bin/mojo
test-mojo: $(MOJO)/ready
	@sh harness/setup.sh test
	$(CARGO) test --workspace --locked --test mojo --test cli -- --ignored mojo
	$(CARGO) test --workspace --locked --test engines semantics::

test-profiles:
	@sh harness/setup.sh test
	@sh harness/setup.sh profiles
	PATH="$$HOME/.cargo/bin:$$PATH" sh .ci/test-profiles

check-profiles:
	@sh harness/setup.sh test
	@sh harness/setup.sh profiles
	$(CARGO) test --workspace --locked --test cli -- --ignored profiles::every_workload

test-arm:
	@sh harness/setup.sh arm
	sh .ci/test-arm

test-site: $(BROWSER_TOOLS)/bin/playwright
	@sh harness/setup.sh site
	OVERTAKE_PYTHON="$(CURDIR)/$(BROWSER_TOOLS)/bin/python" $(CARGO) test --workspace --locked -- --ignored browser

$(BROWSER_TOOLS)/bin/playwright:
	@sh harness/setup.sh site
	python3 -m venv $(BROWSER_TOOLS)
	$(BROWSER_TOOLS)/bin/pip install --quiet --disable-pip-version-check 'playwright==1.66.*'

# It takes the tests' own binary, which CI has built already.
test-onnx: ENGINES = evaluator,blas,opencl
test-onnx: $(TORCH)/onnx
	@sh harness/setup.sh test
	$(CARGO) test --workspace --locked --no-run --target-dir target
	$(TORCH)/bin/python -B $(PYTHON_TESTS)/onnx_cases.py target/debug/bench \
		--engines "$(ENGINES)" --device "$$DEVICE" $(if $(UPDATE),--update)

test-onnx-models: build $(EXPORTERS)/ready
	$(EXPORTERS)/bin/python -B $(PYTHON_TESTS)/onnx_real.py $(BENCH) target/models --device "$$DEVICE"

# It needs llama.cpp's quantiser: one on the PATH, or else conda-forge's.
test-llama: $(EXPORTERS)/ready
	@sh harness/setup.sh test
	$(EXPORTERS)/bin/pip install --quiet --disable-pip-version-check 'gguf==0.19.*'
	command -v llama-quantize >/dev/null || test -d $(LLAMA_CPP) || \
		micromamba create -y -q -p "$(CURDIR)/$(LLAMA_CPP)" -c conda-forge 'llama.cpp=*=cpu*'
	$(EXPORTERS)/bin/python -B $(PYTHON_TESTS)/llama_real.py target/llama-models \
		"$$(command -v llama-quantize || echo $(LLAMA_CPP)/bin/llama-quantize)"
	$(CARGO) test --workspace --locked --test engines -- --ignored --nocapture llama::real

$(EXPORTERS)/ready: $(TORCH)/onnx
	$(TORCH)/bin/python -m venv --system-site-packages $(EXPORTERS)
	$(EXPORTERS)/bin/pip install --quiet --disable-pip-version-check \
		'optimum-onnx==0.1.*' 'transformers==4.57.*' 'skl2onnx==1.20.*' 'scikit-learn==1.7.*'
	touch $@

$(TORCH)/onnx: $(TORCH)/ready
	$(TORCH)/bin/python -m pip install --quiet --disable-pip-version-check --root-user-action ignore \
		'onnx==1.24.*' onnxruntime onnxscript
	touch $@

# conda-forge has a build of PyTorch without CUDA, which is far smaller.
$(TORCH)/ready:
	rm -rf $(TORCH)
	if command -v micromamba >/dev/null; then \
		micromamba create -y -q -p "$(CURDIR)/$(TORCH)" -c conda-forge python=3.12 pip 'pytorch-cpu=2.13.*' 'numpy=2.*'; \
	else \
		sh harness/setup.sh lint && python3 -m venv $(TORCH) && $(TORCH)/bin/pip install --quiet 'torch>=2.5' numpy; \
	fi
	touch $@

report: build
	$(BENCH) report

# Earlier records go first, or CI would take them for those of a build that failed.
regress:
	@rm -rf target/regress/records
	@$(MAKE) --no-print-directory build
	@sh .ci/regress.sh $(BENCH)

counts: build
	$(BENCH) counts --against .ci/counts.csv

counts-update: build
	$(BENCH) counts --format csv >target/counts.csv
	mv target/counts.csv .ci/counts.csv

nightly: MINUTES = 60
nightly:
	@rm -rf target/nightly
	@$(MAKE) --no-print-directory build
	@sh .ci/nightly.sh $(BENCH) "$(MINUTES)"

accept: build
	@rm -rf target/accept && mkdir -p target/accept
	git fetch --quiet origin results
	git archive FETCH_HEAD results | tar -x -C target/accept
	$(BENCH) accept target/accept --machine "$${MACHINE:?name the machine, as in MACHINE=m1-max}"

publish: build
	@sh .ci/publish.sh $(BENCH) "$${RECORDS:?name the folder of new records, as in RECORDS=target/nightly/results}"

calibrate: build
	$(CARGO) build --release --locked --example slowed --target-dir target
	python3 .ci/calibrate_gate.py target/release --slowdown 0
	python3 .ci/calibrate_gate.py target/release --slowdown 10
	python3 .ci/calibrate_gate.py target/release --slowdown 15

lint: $(LINTERS)/bin/mypy $(TORCH)/onnx $(MLX)/ready
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings
	$(LINTERS)/bin/ruff check $(PYTHON_SOURCE) $(PYTHON_TESTS)
	$(LINTERS)/bin/ruff format --check $(PYTHON_SOURCE) $(PYTHON_TESTS)
	$(LINTERS)/bin/mypy --strict --python-executable $(TORCH)/bin/python $(PYTHON_SOURCE)
	$(LINTERS)/bin/mypy --strict --python-executable $(MLX)/bin/python baselines/peers/mlx_engine.py

$(LINTERS)/bin/mypy:
	@sh harness/setup.sh lint
	python3 -m venv $(LINTERS)
	$(LINTERS)/bin/pip install --quiet --disable-pip-version-check 'mypy==2.5.*'  'ruff==0.17.*'

check-workflows:
	sh .ci/check-workflows

# Type-checks the macOS build from Linux. It links and runs nothing.
check-macos:
	sh .ci/check-macos

# Installs the committed sources from a git URL and from packaged crates, and runs each result.
check-install:
	@sh harness/setup.sh bench
	sh .ci/check-install
