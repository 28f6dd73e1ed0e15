import pytest

from t2t_guard.vocab import byte_vocabulary
from tests.vocab.samples import lines, numbered, read, sentencepiece_model, subwords, tokenizer


@pytest.mark.parametrize(
    ("tokens", "text"),
    [
        (["Hel", "lo_", "world_", "!_"], "Hello world!"),
        (["a_", ", _", "b_"], "a, b"),
        (["a_", "\\u_", "b_", "\\\\_"], "a_b\\"),
        (["\\", "23", "3;", "_"], "é"),
        (["\\\\u_"], "\\u"),
        (["\\9999999;_", "\\" + "9" * 5000 + ";_"], "〓〓"),
        (["\\55296;_"], "?"),
        (["cut\\2"], "cut\\2"),
    ],
)
def test_subwords_are_joined_and_unescaped(tmp_path, tokens, text):
    vocabulary = read(tmp_path, "vocab.p.8.subwords", subwords(tokens))
    assert vocabulary.decode([*range(2, vocabulary.size)]) == text


def test_reserved_ids_are_shown(tmp_path):
    assert read(tmp_path, "vocab.p.8.subwords", subwords(["a_"])).decode([2, 1, 0]) == "a<EOS><pad>"
    assert read(tmp_path, "vocab.p.tokens", lines(["<pad>", "<EOS>", "a"])).decode([2, 1]) == "a <EOS>"


def test_the_byte_vocabulary_shifts_utf8_by_two_reserved_ids():
    vocabulary = byte_vocabulary()
    ids = [byte + 2 for byte in "é!".encode()]
    assert vocabulary.size == 258
    assert vocabulary.decode([*ids, 1, 0]) == "é!<EOS><pad>"
    assert vocabulary.decode(ids[1:]) == "\ufffd!"


@pytest.mark.parametrize(
    ("tokens", "decoder", "text"),
    [
        (["caf", "Ã©", "Ġau", "Ċ"], {"type": "ByteLevel"}, "café au\n"),
        (["▁caf", "<0xC3>", "<0xA9>", "▁au"], {"decoders": [{"type": "ByteFallback"}]}, "café au"),
        (["caf", "##é", ",", "au"], {"type": "WordPiece", "prefix": "##"}, "café, au"),
        (["caf", "é</w>", "au</w>"], {"type": "BPEDecoder", "suffix": "</w>"}, "café au"),
        (["café", "au"], None, "café au"),
    ],
)
def test_a_tokenizer_names_its_decoder_and_a_token_map_implies_it(tmp_path, tokens, decoder, text):
    ids = range(len(tokens))
    assert read(tmp_path, "t.json", tokenizer(tokens, decoder=decoder)).decode(ids) == text
    assert read(tmp_path, "v.json", numbered(tokens)).decode(ids) == text


def test_no_ids_are_no_text(tmp_path):
    assert read(tmp_path, "m.model", sentencepiece_model(["<unk>", "▁a"])).decode([]) == ""
    assert read(tmp_path, "vocab.txt", lines(["a", "##b"])).decode([]) == ""
