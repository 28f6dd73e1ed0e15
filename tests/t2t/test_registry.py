"""The mixin over every problem that tensor2tensor ships, with made-up vocabularies."""

from tests.support import t2t_stack as t2t  # isort: skip

import contextlib
import importlib
import re
import socket
from pathlib import Path

import pytest
from tensor2tensor.data_generators import all_problems
from tensor2tensor.data_generators.problem import Problem
from tensor2tensor.layers import modalities
from tensor2tensor.utils import registry

from t2t_guard import TokenGuardMixin
from t2t_guard.t2t.state import subtasks
from t2t_guard.vocab import real_valued_features
from tests.support.tf_stack import HAS_MODELS, tf

# The model's own view of which features are ids, independent of the guard's list.
ID_BOTTOMS = (modalities.symbol_bottom, modalities.symbol_one_hot_bottom, modalities.class_label_bottom)


@pytest.fixture
def built_in_problems(monkeypatch):
    def refuse(*_, **__):
        raise AssertionError("a problem tried to use the network")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    for module in all_problems.ALL_MODULES:
        with contextlib.suppress(*(() if HAS_MODELS else (ModuleNotFoundError,))):
            importlib.import_module(module)
    classes = {name: registry.base_problem(name) for name in registry.list_base_problems()}
    # The Atari problems need an emulator; this one's constructor names a class that does not exist.
    broken = "languagemodel_en_wiki_lm_squad_concat_subwords"
    return {
        name: cls
        for name, cls in classes.items()
        if cls.__module__.startswith("tensor2tensor.") and not name.startswith("gym_") and name != broken
    }


def stock_hparams(cls, data_dir):
    """Makes up each vocabulary that the problem asks for, every one of a different size."""
    while True:
        try:
            return cls().get_hparams(t2t.model_hparams(data_dir))
        except (ValueError, tf.errors.NotFoundError) as error:
            missing = Path(re.search(rf"{re.escape(str(data_dir))}/[^ ;]+", str(error))[0])
            assert not missing.exists()
            missing.parent.mkdir(parents=True, exist_ok=True)
            t2t.write_vocab(missing, 20 + len(list(data_dir.iterdir())))


def sizes(problem, data_dir):
    problem.get_hparams(t2t.model_hparams(data_dir))
    return {feature: rule.vocab_size for feature, rule in problem.id_rules().items()}


def test_the_mixin_finds_the_id_features_of_every_built_in_problem(built_in_problems, data_dir):
    without_ids = []
    for name, cls in built_in_problems.items():
        hparams = stock_hparams(cls, data_dir)
        expected = {
            feature: hparams.vocab_size[feature]
            for feature, modality in hparams.modality.items()
            if modalities.get_bottom(modality) in ID_BOTTOMS
        }
        problem = t2t.guarded(cls, name=f"{name}_guarded")
        assert sizes(problem, data_dir) == expected, name
        assert problem.filepattern("d", t2t.TRAIN) == cls().filepattern("d", t2t.TRAIN), name
        if not subtasks(problem) and not name.startswith("babi"):  # Neither can be reversed.
            swap = {"inputs": "targets", "targets": "inputs"}
            reversed_sizes = {swap.get(feature, feature): size for feature, size in expected.items()}
            assert sizes(t2t.guarded(cls, was_reversed=True), data_dir) == reversed_sizes, name
        if name.startswith(("genomics", "timeseries")):
            floats = {key for key, field in cls().example_reading_spec()[0].items() if field.dtype.is_floating}
            assert floats == set(real_valued_features(name)), name
        if not expected:
            without_ids.append(name)
    assert all(re.match("image_(celeba|lsun)|img2img|timeseries|video", name) for name in without_ids)
    assert (len(built_in_problems), len(without_ids)) == ((348, 26) if HAS_MODELS else (343, 25))


HARMLESS = {"hparams", "preprocess", "preprocess_example"}
HARMLESS |= {"eval_metrics", "eval_metric_fns", "all_metrics_fns", "eval_hooks"}


def test_a_subclass_shares_shards_only_if_what_it_overrides_is_harmless(built_in_problems):
    """One problem of each module, of those that go by their own name."""
    by_module = {
        cls.__module__: cls for cls in built_in_problems.values() if cls.dataset_filename is Problem.dataset_filename
    }
    assert len(by_module) >= 30
    for cls in by_module.values():
        members = {name: value for base in cls.__mro__[-2::-1] for name, value in vars(base).items()}
        names = [name for name in members if name != "name" and (name == "__init__" or not name.startswith("__"))]
        sharing = set()
        for name in set(names) - {"_abc_impl"}:
            subclass = type("Mine", (TokenGuardMixin, cls), {"name": "mine", name: members[name]})
            if object.__new__(subclass).dataset_filename() != "mine":
                sharing.add(name)
        assert sharing == HARMLESS, cls.name
