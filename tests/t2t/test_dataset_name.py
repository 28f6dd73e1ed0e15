from tests.support import t2t_stack as t2t  # isort: skip

import pytest
from tensor2tensor.data_generators import squad, translate_ende
from tensor2tensor.utils import registry

import problems
from t2t_guard import TokenGuardMixin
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
    "change", [{"packed_length": 256}, {"approx_vocab_size": 99}, {"generate_data": lambda *_: None}]
)
def test_a_subclass_that_changes_the_data_keeps_its_own_name(change):
    assert guarded(ENDE, name="mine", **change).dataset_filename() == "mine"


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
