# Each target builds the environments that it needs, under .venvs. See docs/development.md.
PYTHON ?= python3
FUZZ_SECONDS ?= 1200
export PYTHON

# These stacks run on one Python only. The others take $(PYTHON).
VERSION_newest = 3.13
VERSION_tf115 = 3.7
VERSION_tf215 = 3.11
VERSION_torch = 3.11
VERSION_cluster = 3.11
VERSION_peers = 3.11
VERSION_formats = 3.11
VERSION_tokenizers = 3.11
VERSION_evaluation = 3.11

SUITES = core tf222 tf115 tf215 torch cluster native packaging newest
STACKS = dev tf222 tf215 tf115 torch cluster newest
PACKAGE = setup.py requirements/test.txt $(wildcard t2t_guard/auditor/formats/tfrecord/native/*)
CORE = tests/auditor tests/vocab tests/test_storage.py tests/test_stored_formats.py $(wildcard tests/guards/test_*.py tests/test_causes.py tests/test_public_names.py)
PAGE = tests/auditor/output/page
AGAINST_TENSORFLOW = tests/auditor/formats/tfrecord/test_tensorflow_agrees.py
TENSORFLOW = tests/t2t tests/guards/tensorflow
# In a process of its own, because prepare_t2t() can turn TensorFlow 2 behaviour off.
KERAS = tests/guards/keras

.PHONY: help demo test quick lint bench fuzz setup-all test-all test-others $(SUITES:%=test-%)
.SECONDARY:
.SECONDEXPANSION:

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | awk -F: '{ printf "make %-10s %s\n", $$1, $$2 }'

demo: .venvs/tf222/ready ## Generate a leak with tensor2tensor, then find, stop and repair it
	.venvs/tf222/bin/python scripts/demo.py

test: test-core test-tf222 ## The tests, against real TensorFlow and tensor2tensor

quick: .venvs/dev/ready ## The fastest tests, with no framework
	.venvs/dev/bin/pytest -q tests/vocab tests/auditor/checks tests/auditor/plan/test_bounds.py tests/auditor/repair/test_repair.py -k 'not python'

lint: .venvs/dev/ready ## ruff, mypy, and the order of imports
	.venvs/dev/bin/ruff check .
	.venvs/dev/bin/ruff format --check .
	.venvs/dev/bin/mypy
	.venvs/dev/bin/lint-imports

test-all: test test-others ## Also older TensorFlow, PyTorch, DGL, Beam, S3, sanitizers, cross-builds and packaging

bench: .venvs/dev/ready .venvs/tf222/ready .venvs/peers/ready .venvs/torch/ready ## The auditor against its peers, and each guard's cost
	@status=0; \
	.venvs/dev/bin/python -m benchmarks.auditor || status=1; echo; \
	.venvs/tf222/bin/python benchmarks/tf_guard.py || status=1; echo; \
	.venvs/torch/bin/python benchmarks/torch_guard.py || status=1; \
	exit $$status

fuzz: .venvs/dev/ready ## Fuzz the C scanner under sanitizers for FUZZ_SECONDS; needs clang
	.venvs/dev/bin/python -m tests.native.fuzz $(FUZZ_SECONDS)

setup-all: $(STACKS:%=.venvs/%/ready) .venvs/seaweedfs/ready .venvs/windows-python/ready

test-others: $(filter-out test-core test-tf222,$(SUITES:%=test-%))

test-core: .venvs/dev/ready
	.venvs/dev/bin/pytest -q $(CORE) tests/test_docs.py --ignore $(AGAINST_TENSORFLOW)

test-newest: .venvs/newest/ready
	.venvs/newest/bin/pytest -q $(CORE) --ignore $(AGAINST_TENSORFLOW) --ignore $(PAGE)

test-tf222 test-tf215: test-%: .venvs/%/ready
	.venvs/$*/bin/pytest -q $(TENSORFLOW) $(AGAINST_TENSORFLOW)
	.venvs/$*/bin/pytest -q $(KERAS)

# The oldest Python also runs all that needs no framework.
test-tf115: .venvs/tf115/ready
	.venvs/tf115/bin/pytest -q $(TENSORFLOW) $(CORE) --ignore $(PAGE)
	.venvs/tf115/bin/pytest -q $(KERAS)

test-torch: .venvs/torch/ready
	.venvs/torch/bin/pytest -q tests/guards tests/vocab/test_against_tokenizers.py

test-cluster: .venvs/cluster/ready .venvs/seaweedfs/ready
	.venvs/cluster/bin/pytest -q tests/cluster tests/test_storage.py

test-native: .venvs/dev/ready .venvs/windows-python/ready
	.venvs/dev/bin/pytest -q tests/native

test-packaging: .venvs/dev/ready
	.venvs/dev/bin/pytest -q tests/test_packaging.py

.venvs/%/ready: $$(wildcard requirements/$$*.*) $(PACKAGE)
	scripts/make-env $(@D) $* $(VERSION_$*)
	@touch $@

.venvs/seaweedfs/ready:
	scripts/make-conda-env $(@D) seaweedfs=4.18
	@touch $@

# Only its headers and DLL are used, to link the scanner for Windows.
.venvs/windows-python/ready:
	scripts/make-conda-env $(@D) --platform win-64 --no-deps python=3.11
	@touch $@
