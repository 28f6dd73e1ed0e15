from tests.support import t2t_stack as t2t  # isort: skip

import pytest
from tensor2tensor.data_generators import text_encoder

from t2t_guard import BadIdError
from tests.support.t2t_stack import guarded, model_hparams


def swapped_encoders(self, data_dir):
    """The targets' encoder knows more words than their table has rows."""
    return dict.fromkeys(("inputs", "targets"), text_encoder.TokenTextEncoder(f"{data_dir}/vocab.tiny"))


def two_sizes(self, defaults, _):
    defaults.modality = {"inputs": "symbol", "targets": "symbol"}
    defaults.vocab_size = {"inputs": 20, "targets": 10}


def mismatched(was_reversed=False):
    return guarded(t2t.TinyText, was_reversed, feature_encoders=swapped_encoders, hparams=two_sizes)


@pytest.mark.parametrize("was_reversed, wide, narrow", [(False, "inputs", "targets"), (True, "targets", "inputs")])
def test_an_encoder_is_held_to_the_rule_of_the_feature_that_it_feeds(data_dir, was_reversed, wide, narrow):
    # Decoding takes them from the hparams, where `_rev` has swapped them; scoring takes new ones.
    for encoders in (
        mismatched(was_reversed).get_hparams(model_hparams(data_dir)).vocabulary,
        mismatched(was_reversed).feature_encoders(str(data_dir)),
    ):
        assert encoders[wide].encode("w2 w15") == [2, 15]
        with pytest.raises(BadIdError, match=rf"{narrow}\[1\] = 15 is not in \[0, 10\).* from 'w2 w15'"):
            encoders[narrow].encode("w2 w15")


def test_a_guarded_encoder_is_otherwise_the_stock_one(data_dir):
    encoders = guarded(t2t.TinyClass).feature_encoders(str(data_dir))
    assert type(encoders["inputs"]) is text_encoder.TokenTextEncoder
    assert (encoders["inputs"].vocab_size, encoders["inputs"].decode([2, 3])) == (20, "w2 w3")
    assert encoders["targets"].encode("ID_2") == 2


def test_asking_an_encoder_does_not_fix_the_problems_hparams(data_dir):
    problem = guarded(t2t.TinyText)
    problem.feature_encoders(str(data_dir))["inputs"].encode("w2")
    assert problem._hparams is None


def test_control_characters_in_the_text_are_escaped(data_dir):
    with pytest.raises(BadIdError, match=r"from 'w15\\x1c'"):
        mismatched().feature_encoders(str(data_dir))["targets"].encode("w15\x1c")


def test_the_off_switch_leaves_encoders_alone(data_dir, monkeypatch):
    monkeypatch.setenv("T2T_GUARD", "off")
    assert mismatched().feature_encoders(str(data_dir))["targets"].encode("w15") == [15]


def test_an_encoder_need_not_extend_text_encoder(data_dir):
    class Digits:
        vocab_size = 5

        def encode(self, text):
            return [int(digit) for digit in text]

    problem = guarded(t2t.TinyLm, feature_encoders=lambda *_: {"targets": Digits()})
    encoder = problem.feature_encoders(str(data_dir))["targets"]
    assert encoder.encode("04") == [0, 4]
    with pytest.raises(BadIdError, match=r"targets\[1\] = 5"):
        encoder.encode("05")
