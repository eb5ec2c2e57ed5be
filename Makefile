# The front of the CMake build. Each target first installs what it is missing.

BUILD ?= build
PREFIX ?= /usr/local
TENSORFLOW_ROOT ?= .deps/tensorflow
REPEAT ?= 200
JOBS ?= $(shell nproc)
PYTHON := .deps/venv/bin/python
FRAMEWORKS_PYTHON ?= .deps/frameworks/bin/python
PACKAGES := scripts/install-packages.sh
CONDA := .deps/libtensorflow-2.19
FASHION := /usr/share/datasets/fashion-mnist

# $(call build,DIRECTORY,CMAKE OPTIONS)
build = @JOBS=$(JOBS) scripts/build.sh $(1) $(2)
install = DESTDIR="$(DESTDIR)" cmake --install $(1) --prefix "$(PREFIX)"
with_tensorflow = -DTENSORFLOW_ROOT="$(abspath $(TENSORFLOW_ROOT))"
ctest = ctest --test-dir $(1) -j $(JOBS) --output-on-failure --no-tests=error
pytest = STEWARD_BUILD=$(BUILD) $(PYTHON) -m pytest -q
pytest_frameworks = STEWARD_BUILD=$(BUILD)-core $(FRAMEWORKS_PYTHON) -m pytest -q tests/frameworks \
  --numprocesses 2 --dist worksteal
pytest_storage = FRAMEWORKS_PYTHON=$(FRAMEWORKS_PYTHON) $(pytest) tests/remote \
  --numprocesses 2 --dist worksteal

.PHONY: all core demo test test-asan test-tsan test-repeat soak bench fuzz lint api clean
.PHONY: install install-core package test-c test-package test-clang test-conda test-mpich
.PHONY: test-gpu
.PHONY: test-frameworks soak-frameworks frameworks-setup test-storage soak-storage storage-setup
.PHONY: setup venv test-setup bench-setup test-build asan-build tsan-build
.NOTPARALLEL:

all: setup
	$(call build,$(BUILD),$(with_tensorflow))

# Only libsteward, with no TensorFlow and no Python.
core:
	@$(PACKAGES) core
	$(call build,$(BUILD)-core,-DTENSORFLOW_ROOT=)

install: all
	$(call install,$(BUILD))

install-core: core
	$(call install,$(BUILD)-core)

package: all
	@$(PACKAGES) package
	@scripts/package.sh $(BUILD) $(BUILD)/packages
	@scripts/build-wheel.sh $(BUILD)/packages

demo: all $(BUILD)/demo-model/saved_model.pb
	@$(PACKAGES) demo
	$(BUILD)/steward train $(BUILD)/demo-model --logdir runs/demo \
	  --epochs 6 --batch-size 100 --save-steps 200 \
	  --data x=$(FASHION)/train-images-idx3-ubyte.gz \
	         y=$(FASHION)/train-labels-idx1-ubyte.gz \
	  --eval-data x=$(FASHION)/t10k-images-idx3-ubyte.gz \
	              y=$(FASHION)/t10k-labels-idx1-ubyte.gz >$(BUILD)/demo-result.txt
	@echo "see the curves: .deps/venv/bin/tensorboard --logdir runs/demo"
	@LC_ALL=C awk '$$1 == "accuracy:" { printf "test accuracy: %.4f\n", $$2 }' $(BUILD)/demo-result.txt

$(BUILD)/demo-model/saved_model.pb: examples/export_classifier.py $(wildcard python/*/*.py) | venv
	@echo "Exporting the model of $<"
	@PYTHONPATH=python scripts/quietly.sh $(PYTHON) $< $(@D)

test: test-c
	$(pytest) -m "not from_source" --ignore tests/frameworks --ignore tests/remote \
	  --ignore tests/gpu --numprocesses 2 --dist loadfile

test-c: test-build
	$(call ctest,$(BUILD))

# The Python package with PyTorch and JAX.
test-frameworks: core frameworks-setup
	$(pytest_frameworks)

# It needs an NVIDIA GPU, nvcc, and a FRAMEWORKS_PYTHON whose PyTorch has CUDA.
test-gpu: test-build
	STEWARD_BUILD=$(BUILD) STEWARD_TEST_GPU=1 $(FRAMEWORKS_PYTHON) -m pytest -q tests/gpu \
	  tests/frameworks/test_overlap.py

# Object storage, against a real S3 server.
test-storage: test-build storage-setup frameworks-setup
	$(pytest_storage)

# The package tests that compile all of Steward again.
test-package: test-build
	$(pytest) -m from_source tests/package

test-clang:
	@$(PACKAGES) clang
	@CC=clang $(MAKE) --no-print-directory test-c BUILD=$(BUILD)-clang

# The C tests against the oldest supported TensorFlow.
test-conda: $(CONDA)/lib/libtensorflow.so
	@$(MAKE) --no-print-directory test-c BUILD=$(BUILD)-conda TENSORFLOW_ROOT=$(CONDA)

$(CONDA)/lib/libtensorflow.so:
	@command -v micromamba >/dev/null || { echo "This needs micromamba. Install it, or get \
	libtensorflow another way and run: make test-c TENSORFLOW_ROOT=PREFIX" >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(abspath $(CONDA))" --channel conda-forge \
	  "libtensorflow=2.19=cpu*"

# The tests under mpirun, with MPICH in place of Open MPI.
test-mpich: test-setup
	@$(PACKAGES) mpich
	@BUILD_TARGET=mpi_programs JOBS=$(JOBS) scripts/build.sh $(BUILD)-mpich -DTENSORFLOW_ROOT= \
	  -DSTEWARD_TESTS=ON -DMPI_EXECUTABLE_SUFFIX=.mpich
	STEWARD_BUILD=$(BUILD)-mpich $(PYTHON) -m pytest -q tests/mpi

test-asan: asan-build
	$(call ctest,$(BUILD)-asan)

test-tsan: tsan-build
	$(call ctest,$(BUILD)-tsan)

KILLS ?= 1000
INTERRUPTIONS ?= 200
soak: test-build
	TF_CPP_MIN_LOG_LEVEL=3 STEWARD_KILLS=$(KILLS) $(BUILD)/tests/soak_tf_test
	STEWARD_KILLS=$(KILLS) $(BUILD)/tests/chaos_test
	STEWARD_INTERRUPTIONS=$(INTERRUPTIONS) $(pytest) tests/mpi/test_interruptions.py
	STEWARD_SOAK=1 $(pytest) -s tests/cli/test_datasets.py -k fashion_mnist

# With 20 kills for each model, all of Fashion-MNIST, and each signal for each kind of worker.
soak-frameworks: core frameworks-setup
	STEWARD_SOAK=1 $(pytest_frameworks)

# With 100 kills of a C loop and 10 of each other kind of run, and many more faults of a fake store.
soak-storage: test-build storage-setup frameworks-setup
	STEWARD_SOAK=1 $(pytest_storage)
	STEWARD_SOAK=1 $(BUILD)/tests/store_faults_threads_test

# Runs each threaded test REPEAT times in a row, under both sanitizers.
test-repeat: tsan-build asan-build
	$(call ctest,$(BUILD)-tsan) -L threaded --repeat until-fail:$(REPEAT)
	$(call ctest,$(BUILD)-asan) -L threaded --repeat until-fail:$(REPEAT)

# About an hour, 12 GiB of memory and 15 GiB of disk. BENCH picks groups, as in BENCH=steps.
bench: bench-setup all venv
	FRAMEWORKS_PYTHON=$(FRAMEWORKS_PYTHON) $(PYTHON) bench/run.py $(BUILD) $(BENCH)

# FUZZ_SECONDS and FUZZ_TARGETS are described in the script.
fuzz:
	@$(PACKAGES) core cli test fuzz
	BUILD=$(BUILD) JOBS=$(JOBS) scripts/fuzz.sh

lint: test-build
	@$(PACKAGES) lint
	BUILD=$(BUILD) scripts/lint.sh $(FILES)

api:
	python3 scripts/api_reference.py >docs/api.md

clean:
	rm -rf $(BUILD) $(BUILD)-*

# A TensorFlow that the user names needs no download.
setup: $(if $(filter .deps/tensorflow,$(TENSORFLOW_ROOT)),venv)
	@$(PACKAGES) core cli

venv:
	@$(PACKAGES) tensorflow
	@scripts/install-tensorflow.sh

test-setup: setup venv
	@$(PACKAGES) demo test package

# A Python that the user names needs no download.
frameworks-setup:
	@$(PACKAGES) demo test
	@$(if $(filter .deps/frameworks/bin/python,$(FRAMEWORKS_PYTHON)),scripts/install-frameworks.sh)

storage-setup:
	@$(PACKAGES) test storage
	@scripts/install-storage.sh

bench-setup: frameworks-setup storage-setup
	@$(PACKAGES) demo test mpi

test-build: test-setup
	@$(PACKAGES) mpi opencl
	$(call build,$(BUILD),$(with_tensorflow) -DSTEWARD_TESTS=ON)

asan-build: test-setup
	$(call build,$(BUILD)-asan,$(with_tensorflow) -DSTEWARD_TESTS=ON -DSTEWARD_SANITIZE=address)

# TensorFlow's own library is not instrumented, so this covers the core.
tsan-build: test-setup
	$(call build,$(BUILD)-tsan,-DTENSORFLOW_ROOT= -DSTEWARD_TESTS=ON -DSTEWARD_SANITIZE=thread)
