# Each target builds the environments that it needs, under .venvs. See docs/development.md.
PYTHON ?= python3
FUZZ_SECONDS ?= 1200
export PYTHON
# Tests start hundreds of processes, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

# The stacks dev and tf222 take $(PYTHON). The others run on one Python only.
VERSION_newest = 3.14
VERSION_tf115 = 3.7
VERSION_dev =
VERSION_tf222 =
version_of = $(if $(filter undefined,$(origin VERSION_$1)),3.11,$(VERSION_$1))

SUITES = core tf222 tf115 tf215 torch formats cluster native packaging newest torch21 torch29 jax tokenizers
STACKS = dev tf222 tf215 tf115 torch formats cluster newest torch21 torch29 jax tokenizers
PACKAGE = setup.py requirements/test.txt $(wildcard t2t_guard/auditor/formats/native/*)

AGAINST_TENSORFLOW = tests/auditor/formats/tfrecord/test_tensorflow_agrees.py
STORES = tests/auditor/formats/stores
PACKING = tests/auditor/formats/tfrecord/test_packing.py
PAGE = tests/auditor/output/page
# All that needs no framework. A test of a library that an environment lacks is skipped there, and runs in another.
CORE = tests/schema tests/auditor tests/objects/test_iterables.py tests/vocab tests/checkpoints $(wildcard tests/guards/test_*.py) \
	$(filter-out tests/test_packaging.py,$(wildcard tests/test_*.py))
# On other Pythons, one C scanner and the fallback are enough, without the longest searches.
ONE_SCANNER = -k 'not portable and not avx512'
ELSEWHERE = --ignore $(PAGE) --ignore tests/checkpoints/test_against_keras.py $(ONE_SCANNER) \
	--ignore tests/auditor/repair/test_repair_interrupted.py --ignore tests/schema/test_properties.py
T2T_OBJECTS = tests/objects/test_tensor2tensor.py
TENSORFLOW = tests/t2t tests/guards/tensorflow tests/checkpoints/test_against_tensorflow.py $(T2T_OBJECTS)
# In a process of its own, because prepare_t2t() can turn TensorFlow 2 behaviour off.
KERAS = tests/guards/keras tests/objects/test_tf_data.py tests/checkpoints/test_against_keras.py
ROUND_TRIP = tests/vocab/test_round_trip.py tests/auditor/checks/sampled

.PHONY: help demo test quick lint bench evaluate dist fuzz setup-all test-all test-others $(SUITES:%=test-%)
.SECONDARY:
.SECONDEXPANSION:

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | awk -F: '{ printf "make %-10s %s\n", $$1, $$2 }'

demo: .venvs/tf222/ready ## Generate a leak with tensor2tensor, then find, stop and repair it
	.venvs/tf222/bin/python scripts/demo.py

test: .venvs/dev/ready .venvs/tf222/ready ## The tests, against real TensorFlow and tensor2tensor
	@$(MAKE) --no-print-directory --jobs=2 test-core test-tf222

quick: .venvs/dev/ready ## The fastest tests, with no framework
	.venvs/dev/bin/pytest -q tests/vocab tests/auditor/checks tests/auditor/plan tests/auditor/verdict -k 'not python'

lint: .venvs/dev/ready ## ruff, mypy, and the order of imports
	.venvs/dev/bin/ruff check .
	.venvs/dev/bin/ruff format --check .
	.venvs/dev/bin/mypy
	.venvs/dev/bin/lint-imports

test-all: test-core test-tf222 test-others ## Also older TensorFlow, PyTorch, JAX, other stores, Beam, S3, sanitizers and packaging

bench: $(patsubst %,.venvs/%/ready,dev tf222 peers formats torch) ## The auditor against its peers, and each guard's cost
	@status=0; \
	.venvs/dev/bin/python -m benchmarks.auditor || status=1; echo; \
	.venvs/formats/bin/python -m benchmarks.stores || status=1; echo; \
	.venvs/formats/bin/python -m benchmarks.arrays || status=1; echo; \
	.venvs/formats/bin/python -m benchmarks.checks || status=1; echo; \
	.venvs/formats/bin/python -m benchmarks.repair || status=1; echo; \
	.venvs/torch/bin/python -m benchmarks.objects || status=1; echo; \
	.venvs/tf222/bin/python -m benchmarks.tf_guard || status=1; echo; \
	.venvs/torch/bin/python -m benchmarks.torch_guard || status=1; echo; \
	.venvs/torch/bin/python -m benchmarks.checkpoint || status=1; \
	exit $$status

evaluate: $(addprefix .venvs/,$(addsuffix /ready,evaluation tf222 torch jax formats)) ## False alarms and misses of the sampled checks
	.venvs/evaluation/bin/python -m benchmarks.evaluation

dist: .venvs/dev/ready ## An sdist and a manylinux wheel, in dist/
	scripts/make-dist .venvs/dev/bin/python

fuzz: .venvs/dev/ready ## Fuzz the C scanner under sanitizers for FUZZ_SECONDS; needs clang
	.venvs/dev/bin/python -m tests.native.fuzz $(FUZZ_SECONDS)

setup-all: $(STACKS:%=.venvs/%/ready) .venvs/seaweedfs/ready .venvs/windows-python/ready

test-others: $(filter-out test-core test-tf222,$(SUITES:%=test-%))

test-core: .venvs/dev/ready
	.venvs/dev/bin/pytest -q $(CORE) --ignore $(AGAINST_TENSORFLOW)

test-newest: .venvs/newest/ready
	.venvs/newest/bin/pytest -q $(CORE) --ignore $(AGAINST_TENSORFLOW) $(ELSEWHERE)

test-tf222 test-tf215: test-%: .venvs/%/ready
	.venvs/$*/bin/pytest -q $(TENSORFLOW) $(AGAINST_TENSORFLOW)
	.venvs/$*/bin/pytest -q $(KERAS)

# The oldest Python also runs all that needs no framework.
test-tf115: .venvs/tf115/ready
	.venvs/tf115/bin/pytest -q tests/t2t tests/guards/tensorflow $(T2T_OBJECTS) $(CORE) $(ELSEWHERE)
	.venvs/tf115/bin/pytest -q $(KERAS)

test-torch: .venvs/torch/ready
	.venvs/torch/bin/pytest -q tests/guards tests/checkpoints tests/vocab/test_against_tokenizers.py tests/vocab/test_live.py \
		tests/schema/test_real_models.py tests/auditor/repair/test_trl.py $(STORES)/test_named_arrays.py $(ROUND_TRIP) \
		$(filter-out $(T2T_OBJECTS) $(KERAS),$(wildcard tests/objects/test_*.py))
	.venvs/torch/bin/pytest -q tests/auditor/repair/test_meaning.py $(STORES)/test_no_false_clean.py -k "cannot_lose or safetensors"

test-torch21 test-torch29: test-%: .venvs/%/ready
	.venvs/$*/bin/pytest -q tests/guards/torch tests/guards/test_pickled.py

test-jax: .venvs/jax/ready
	.venvs/jax/bin/pytest -q tests/guards/jax tests/guards/keras/test_other_backends.py tests/guards/tensorflow/test_seqio.py \
		tests/objects/test_grain.py tests/auditor/repair/test_tfds.py
	.venvs/jax/bin/pytest -q $(PACKING) -k tfds

test-tokenizers: .venvs/tokenizers/ready
	.venvs/tokenizers/bin/pytest -q $(ROUND_TRIP)

test-formats: .venvs/formats/ready
	.venvs/formats/bin/pytest -q $(STORES) $(PACKING) tests/schema tests/auditor/repair tests/objects/test_tables.py \
		tests/guards/torch/test_megatron.py $(ONE_SCANNER)

test-cluster: .venvs/cluster/ready .venvs/seaweedfs/ready
	.venvs/cluster/bin/pytest -q tests/cluster tests/test_storage.py tests/vocab/test_folders.py

test-native: .venvs/dev/ready .venvs/windows-python/ready
	.venvs/dev/bin/pytest -q tests/native

test-packaging: .venvs/dev/ready
	.venvs/dev/bin/pytest -q tests/test_packaging.py

.venvs/%/ready: $$(wildcard requirements/$$*.*) $(PACKAGE)
	scripts/make-env $(@D) $* $(call version_of,$*)
	@touch $@

.venvs/seaweedfs/ready:
	scripts/make-conda-env $(@D) seaweedfs=4.18
	@touch $@

# Only its headers and DLL are used, to link the scanner for Windows.
.venvs/windows-python/ready:
	scripts/make-conda-env $(@D) --platform win-64 --no-deps python=3.11
	@touch $@
