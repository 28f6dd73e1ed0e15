from tests.support import t2t_stack as t2t  # isort: skip

import pytest
from tensor2tensor.data_generators import algorithmic, squad, translate_ende
from tensor2tensor.utils import registry

import problems
from t2t_guard import BadIdError, TokenGuardMixin
from t2t_guard.t2t.mixin import guard_instance
from tests.support.t2t_stack import guarded

ENDE = translate_ende.TranslateEndeWmt32k


def test_the_shipped_guarded_problems_read_their_parents_shards_and_vocabulary():
    shipped = [
        cls
        for module in (problems.builtin, problems.examples)
        for cls in vars(module).values()
        if getattr(cls, "name", "").endswith("_guarded")
    ]
    assert "translate_ende_wmt32k_guarded" in {cls.name for cls in shipped}
    for cls in shipped:
        child, parent = cls(), registry.problem(cls.name[: -len("_guarded")])
        assert child.filepattern("d", t2t.TRAIN) == parent.filepattern("d", t2t.TRAIN)
        assert child.vocab_filename == parent.vocab_filename


def test_a_subclass_of_a_guarded_problem_reads_the_original_data():
    class Dropping(problems.builtin.TranslateEndeWmt32kGuarded):
        name, on_bad_id = "dropping", "drop"

    assert Dropping().dataset_filename() == "translate_ende_wmt32k"


@pytest.mark.parametrize(
    "change", [{"additional_training_datasets": []}, {"my_corpus": "b"}, {"__init__": ENDE.__init__}]
)
def test_a_subclass_that_changes_the_data_keeps_its_own_name(change):
    assert guarded(ENDE, name="mine", **change).dataset_filename() == "mine"


@registry.register_problem
class TinyOfOneWord(t2t.TinyText):
    word = "w2"

    def generate_samples(self, *_):
        return ({"inputs": self.word, "targets": self.word} for _ in range(4))


def test_a_subclass_with_other_data_neither_reads_nor_overwrites_its_parents(data_dir):
    parent, child = TinyOfOneWord(), guarded(TinyOfOneWord, name="mine", word="w5")
    for problem in (child, parent):
        problem.generate_data(str(data_dir), str(data_dir))
    assert [t2t.examples(problem, data_dir)[0]["inputs"][0] for problem in (parent, child)] == [2, 5]


@pytest.mark.parametrize("parent", [t2t.TinyText, problems.examples.ExampleClean], ids=["shards", "vocabulary"])
def test_missing_data_that_the_parent_has_is_explained_with_a_line_that_shares_it(parent, data_dir):
    with pytest.raises((ValueError, OSError)) as caught:
        t2t.batches(guarded(parent, name="mine", note=1), data_dir)
    assert "t2t_guard" not in str(caught.value)
    parent().generate_data(str(data_dir), str(data_dir))
    with pytest.raises(ValueError, match=f"holds the data of {parent.name}, .* because it defines note") as caught:
        t2t.batches(guarded(parent, name="mine", note=1), data_dir)
    members = {}
    exec(str(caught.value).partition("to the class: ")[2], {}, members)
    assert t2t.examples(guarded(parent, name="mine", note=1, **members), data_dir)
    own = guarded(parent, name="mine", note=1)
    own.generate_data(str(data_dir), str(data_dir))
    assert t2t.examples(own, data_dir) and list(data_dir.glob("mine-dev*"))


def test_a_problem_that_the_launcher_or_a_mixture_guards_keeps_its_name():
    assert guard_instance(type("Mine", (ENDE,), {"name": "mine"})()).dataset_filename() == "mine"


class FewAdditions(algorithmic.AlgorithmicAdditionBinary40):
    __module__ = algorithmic.__name__  # The stock problem, but for its 110,000 samples.
    name, train_size, dev_size = "few_additions", 20, 20


def test_the_advice_for_a_built_in_generator_can_be_followed(data_dir):
    with pytest.raises(BadIdError, match=r"= 4 is not in \[0, 4\).* tensor2tensor's own") as caught:
        guard_instance(FewAdditions()).generate_data(str(data_dir), None)
    line, scope = str(caught.value).partition("a larger table: ")[2], {"Bases": (TokenGuardMixin, FewAdditions)}
    exec(f"class Mended(*Bases):\n    {line}", scope)
    scope["Mended"]().generate_data(str(data_dir), None)
    assert len(t2t.examples(scope["Mended"](), data_dir)) == 20


def test_a_change_brought_by_another_base_counts_too():
    class Packing:
        packed_length = 256

    class Mine(TokenGuardMixin, Packing, ENDE):
        name = "mine"

    assert Mine().dataset_filename() == "mine"


def test_a_name_spelled_out_by_the_subclass_or_its_parent_wins():
    assert guarded(ENDE, name="mine", dataset_filename=lambda _: "other").dataset_filename() == "other"
    assert guarded(squad.SquadConcat, name="mine").dataset_filename() == "squad"


def test_the_data_name_does_not_depend_on_the_off_switch(monkeypatch):
    monkeypatch.setenv("T2T_GUARD", "off")
    assert guarded(ENDE, name="mine").dataset_filename() == "translate_ende_wmt32k"


def test_the_mixin_after_the_problem_is_an_error_that_gives_the_right_order():
    with pytest.raises(TypeError, match=r"write class Wrong\(TokenGuardMixin, TranslateEndeWmt32k\)"):

        class Wrong(ENDE, TokenGuardMixin):
            pass


def test_a_users_own_mixin_may_extend_the_guard(data_dir):
    class HouseRules(TokenGuardMixin):
        def id_rules(self):
            return {"inputs": super().id_rules()["inputs"]}

    class Mine(HouseRules, t2t.TinyText):
        pass

    problem = Mine()
    with pytest.raises(ValueError, match="does not know its data_dir yet"):
        problem.id_rules()
    problem.get_feature_encoders(str(data_dir))
    assert list(problem.id_rules()) == ["inputs"]
