import pytest

from t2t_guard.vocab import SpecialIds, byte_vocabulary
from tests.vocab.samples import lines, numbered, read, subwords, tokenizer, write

BERT = ["[PAD]", "[unused0]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[", "a"]


def special(pad=None, eos=None, bos=None, unknown=None, others=()):
    return SpecialIds(pad, eos, bos, unknown, frozenset({pad, eos, bos, unknown, *others} - {None}))


def with_marked(tokens, marked):
    entries = [{"id": tokens.index(token), "content": token, "special": True} for token in marked]
    return {**tokenizer(tokens), "added_tokens": entries}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("vocab.txt", lines(BERT), special(0, 4, 3, 2, [5])),
        ("vocab.p.8.subwords", subwords(["<EOD>_", "<_", "a_"]), special(0, 1, others=[2])),
        ("vocab.p.tokens", lines(["<pad>", "<EOS>", "a", "UNK"]), special(0, 1, unknown=3)),
        ("dict.txt", "the 9\nof 7\n", special(1, 2, 0, 3)),
        ("wpm.voc", "<unk>\t0.1\n<s>\t0.1\n</s>\t0.1\na\t0.7\n", special(None, 2, 1, 0)),
        ("v.tokens", "### TokenTextEncoder\n### Metadata: {}\na\nb\n", special(0, unknown=3)),
        ("word_index.json", numbered(["<OOV>", "a", "b"], start=1), special(0, unknown=1)),
        ("vocab.json", numbered(["!", "a", "<|endoftext|>"]), special(None, 2, 2)),
        ("config.json", {"vocab_size": 9, "pad_token_id": -1, "eos_token_id": [7, 8]}, special(eos=7, others=[8])),
        ("config.json", {"text_config": {"vocab_size": 9, "pad_token_id": 1, "eos_token_id": 50256}}, special(1)),
        ("vocab.p.tokens", lines(["the", "of", "pad"]), None),
        ("config.json", {"vocab_size": 9, "pad_token_id": None}, None),
    ],
)
def test_a_file_alone_gives_the_special_ids_that_it_names(tmp_path, name, content, expected):
    assert read(tmp_path, name, content).special == expected


def test_bytes_have_tensor2tensors_reserved_ids():
    assert byte_vocabulary().special == special(0, 1)


def test_an_unmarked_tag_among_the_words_is_text(tmp_path):
    tokens = [*"abcdefghijkl", "<s>", "</s>", "<unk>", "[TODO]", "<|im_end|>", "<|endoftext|>"]
    found = read(tmp_path, "tokenizer.json", with_marked(tokens, tokens[-2:])).special
    assert found == special(None, 17, 17, others=[16])


def test_padding_that_was_enabled_without_a_token_gives_no_pad_id(tmp_path):
    content = {**with_marked(["!", "<|endoftext|>"], ["<|endoftext|>"]), "padding": {"pad_id": 0, "pad_token": "[PAD]"}}
    assert read(tmp_path, "tokenizer.json", content).special.pad is None


@pytest.mark.parametrize("name", ["tokenizer_config.json", "special_tokens_map.json"])
@pytest.mark.parametrize("as_entry", [str, lambda token: {"content": token}])
def test_the_settings_outrank_the_usual_names(tmp_path, name, as_entry):
    write(tmp_path, name, {"eos_token": as_entry("STOP"), "pad_token": as_entry("STOP"), "bos_token": None})
    assert read(tmp_path, "vocab.txt", lines(["<s>", "</s>", "STOP"])).special == special(2, 2, others=[0, 1])


@pytest.mark.parametrize("name", ["vocab.json", "config.json"])
@pytest.mark.parametrize(("pad_token_id", "pad"), [(2, 2), (0, None)])
def test_a_models_pad_id_counts_unless_it_is_a_word(tmp_path, name, pad_token_id, pad):
    files = {
        "vocab.json": numbered(["!", "a", "<|endoftext|>"]),
        "config.json": {"vocab_size": 3, "pad_token_id": pad_token_id},
    }
    for other, content in files.items():
        write(tmp_path, other, content)
    assert read(tmp_path, name, files[name]).special.pad == pad


def test_a_configuration_that_kept_another_tokenizers_ids_is_ignored(tmp_path):
    write(tmp_path, "config.json", {"vocab_size": 4, "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2})
    assert read(tmp_path, "vocab.txt", lines(["<unk>", "<s>", "</s>", "a"])).special == special(None, 2, 1, 0)


@pytest.mark.parametrize("junk", [7, [], [7], {"content": 7}, {"a": []}, True, ""])
def test_settings_of_the_wrong_type_name_nothing(tmp_path, junk):
    write(tmp_path, "tokenizer_config.json", {"mask_token": junk, "additional_special_tokens": junk})
    content = {**tokenizer(["<pad>", "a"]), "padding": junk, "post_processor": {"single": junk, "cls": junk}}
    content["model"]["unk_token"] = junk
    vocabulary = read(tmp_path, "tokenizer.json", content)
    assert (vocabulary.size, vocabulary.special) == (2, special(0))
