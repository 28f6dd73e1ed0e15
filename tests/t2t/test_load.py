from tests.support import t2t_stack as t2t  # isort: skip

import pytest

from t2t_guard import AuditError, IdRule
from t2t_guard.t2t.load import load_problem


@pytest.mark.parametrize("suffix", ["", "_rev", "_copy", "_copy_rev"])
def test_rules_are_named_as_stored_whatever_the_suffix(data_dir, suffix, capsys):
    loaded = load_problem(f"tiny_two_vocabs{suffix}", str(data_dir), None)
    assert loaded.dataset == "tiny_two_vocabs"
    assert loaded.rules == {
        "inputs": IdRule(20, source="problem tiny_two_vocabs, vocab.tiny"),
        "targets": IdRule(10, source="problem tiny_two_vocabs, vocab.small"),
    }
    assert loaded.vocab_files == {"inputs": f"{data_dir}/vocab.tiny", "targets": f"{data_dir}/vocab.small"}
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("name", ["image_mnist", "image_mnist_rev"])
def test_a_built_in_image_problem_bounds_its_stored_label(data_dir, name):
    assert load_problem(name, str(data_dir), None).rules == {
        "image/class/label": IdRule(10, source="problem image_mnist")
    }


def test_a_packed_problem_exempts_its_positions(data_dir):
    assert "targets_position" in load_problem("tiny_packed", str(data_dir), None).exempt


def test_the_off_switch_does_not_blind_the_auditor(data_dir, monkeypatch):
    monkeypatch.setenv("T2T_GUARD", "off")
    assert set(load_problem("tiny_text", str(data_dir), None).vocab_files) == set(
        t2t.TinyText().example_reading_spec()[0]
    )


@pytest.mark.parametrize(
    "name, usr_dir, cause",
    [
        ("tiny_txt", None, "no problem named 'tiny_txt' is registered. Did you mean tiny_text?"),
        ("tiny_text_rev_rev", None, "repeats _rev"),
        ("translate_ende_wmt32k", None, "vocab.translate_ende_wmt32k.32768.subwords not found"),
        ("tiny_mixture", None, "Audit its subtasks: tiny_lm, tiny_class."),
        ("tiny_text", "absent", "is not a directory"),
        ("tiny_text", "broken_usr_dir", "does not import (ZeroDivisionError"),
    ],
)
def test_each_failure_is_one_line_with_its_cause(data_dir, name, usr_dir, cause):
    (data_dir / "broken_usr_dir").mkdir()
    (data_dir / "broken_usr_dir" / "__init__.py").write_text("1 / 0")
    with pytest.raises(AuditError) as caught:
        load_problem(name, str(data_dir), usr_dir and str(data_dir / usr_dir))
    assert cause in str(caught.value) and "\n" not in str(caught.value)
