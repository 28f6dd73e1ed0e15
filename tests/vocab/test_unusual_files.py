"""Files that leave their size in doubt, spell words like special tokens, or keep their tokens in another way."""

import base64

import pytest

from t2t_guard import audit
from t2t_guard.vocab import read_vocabulary
from tests.support import records
from tests.vocab.samples import lines, numbered, read, sentencepiece_model, write

WORDS = [*(f"Ġw{number}" for number in range(20)), "_pad", "_go", "<s>", "<unk>", "Ġend"]
BYTES = [bytes([byte]) for byte in range(256)]


def in_base64(token):
    return base64.b64encode(token).decode()


def ranks(*words):
    return lines(f"{in_base64(token)} {rank}" for rank, token in enumerate([*BYTES, *words]))


def status(tmp_path, vocab_file, **example):
    return audit(records.write(tmp_path / "train.tfrecord", [example]), vocab_file=vocab_file).status


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tokenizer.model", ranks(b"_pad", b"_go", b"_eos", b"<s>", b"[PAD]")),
        ("vocab.json", numbered(WORDS)),
        ("vocab.txt", lines([*"abcdefghijkl", "_pad", "_go", "x@@"])),
    ],
)
def test_a_word_that_is_spelt_like_a_special_token_is_a_word(tmp_path, name, content):
    assert read(tmp_path, name, content).special is None


def test_those_spellings_count_where_they_are_reserved_or_added(tmp_path):
    assert read(tmp_path, "vocab40.txt", lines(["_PAD", "_GO", "_EOS", "_UNK", "a"])).special[:4] == (0, 2, 1, 3)
    write(tmp_path, "added_tokens.json", {"<pad>": len(WORDS)})
    assert read(tmp_path, "vocab.json", numbered(WORDS)).special[:4] == (len(WORDS), None, None, None)


@pytest.mark.parametrize(
    ("name", "content", "size", "doubt"),
    [
        ("tokenizer.model", ranks(), 256, (256, 2304)),
        ("spiece.model", sentencepiece_model(["<pad>", "</s>", "<unk>", "▁a"]), 4, (4, 104)),
        ("vocab.txt", "a\nb\nc\n\n\n", 5, (3, 5)),
        ("vocab.p.tokens", "a\r\n\r\nc\r\n \r\n", 4, (3, 4)),
        ("vocab.txt", "a\n\nc\n", 3, None),
    ],
)
def test_ids_that_the_file_leaves_open_are_in_doubt(tmp_path, name, content, size, doubt):
    vocabulary = read(tmp_path, name, content)
    assert (vocabulary.size, vocabulary.doubt and vocabulary.doubt[:2]) == (size, doubt)


@pytest.mark.parametrize(
    ("name", "content", "ids"),
    [("tokenizer.model", ranks(), [255, 256, 2303, 2304]), ("vocab.txt", "a\nb\nc\n\n\n", [2, 3, 4, 5])],
    ids=["tiktoken", "blank lines"],
)
def test_an_id_in_doubt_is_neither_clean_nor_faulty(tmp_path, name, content, ids):
    path = write(tmp_path, name, content)
    assert [status(tmp_path, path, input_ids=[1, id_]) for id_ in ids] == [
        "clean",
        "incomplete",
        "incomplete",
        "faulty",
    ]


def test_a_file_that_adds_the_special_tokens_ends_the_doubt(tmp_path):
    write(tmp_path, "added_tokens.json", {"<|end_of_text|>": 256})
    assert read(tmp_path, "tokenizer.model", ranks()).doubt is None


@pytest.mark.parametrize("name", ["tokens.json", "vocab.txt"])
def test_a_json_list_is_numbered_from_0(tmp_path, name):
    path = write(tmp_path, name, ["[PAD]", "[UNK]", "caf", "##é"])
    assert (read_vocabulary(path).decode([2, 3]), read_vocabulary(path).special.unknown) == ("café", 1)
    assert [status(tmp_path, path, input_ids=[2, id_]) for id_ in (3, 4)] == ["clean", "faulty"]


@pytest.mark.parametrize(("listed", "pad"), [(None, 11), (["<unk>", "<s>", "</s>", "<pad>"], 3)])
def test_tekken_numbers_its_ranks_after_its_special_tokens_and_stops_at_its_size(tmp_path, listed, pad):
    tokens = [*BYTES, " café".encode(), b" unused"]
    document = {
        "config": {"default_vocab_size": 277, "default_num_special_tokens": 20},
        "vocab": [{"rank": rank, "token_bytes": in_base64(token)} for rank, token in enumerate(tokens)],
        "special_tokens": listed and [{"rank": rank, "token_str": token} for rank, token in enumerate(listed)],
    }
    write(tmp_path, "tekken.json", document)
    vocabulary = read_vocabulary(str(tmp_path))
    assert vocabulary.decode([1, 20 + ord("a"), 276, 2]) == "<s>a café</s>"
    assert vocabulary.special == (pad, 2, 1, 0, set(range(20)))
    assert [status(tmp_path, tmp_path, input_ids=[1, id_, 2]) for id_ in (276, 277)] == ["clean", "faulty"]


def test_a_second_vocabulary_for_the_target_is_read_with_the_first(tmp_path):
    write(tmp_path, "tokenizer_config.json", {"separate_vocabs": True})
    write(tmp_path, "target_vocab.json", numbered(["</s>", "<unk>", "▁x", "▁y", "<pad>"]))
    vocabulary = read(tmp_path, "vocab.json", numbered(["</s>", "<unk>", "▁a", "<pad>"]))
    assert (vocabulary.size, vocabulary.target.size, vocabulary.target.special.pad) == (4, 5, 4)
    assert status(tmp_path, tmp_path, input_ids=[2, 3], labels=[4, 0]) == "clean"
    assert status(tmp_path, tmp_path, input_ids=[2, 4], labels=[3, 0]) == "faulty"
    assert status(tmp_path, tmp_path, input_ids=[2, 3], labels=[5, 0]) == "faulty"
