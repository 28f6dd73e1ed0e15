import pytest

from t2t_guard.errors import AuditError
from tests.vocab.samples import lines, numbered, read, sentencepiece_model, tokenizer, write

TOKENS = ["<pad>", "</s>", "<unk>", "▁a", "▁b"]
BASES = {
    "vocab.txt": lines(TOKENS),
    "vocab.json": numbered(TOKENS),
    "spiece.model": sentencepiece_model(TOKENS),
}
ADD_ONE_TOKEN = {
    "tokenizer.json": tokenizer(TOKENS, added={"<pad>": 0, "<new>": 5}),
    "tokenizer_config.json": {"added_tokens_decoder": {"0": {"content": "<pad>"}, "5": {"content": "<new>"}}},
    "added_tokens.json": {"<new>": 5},
}


@pytest.mark.parametrize("neighbour", ADD_ONE_TOKEN)
@pytest.mark.parametrize("name", BASES)
def test_tokens_added_by_a_neighbour_count_and_the_note_says_so(tmp_path, name, neighbour):
    write(tmp_path, neighbour, ADD_ONE_TOKEN[neighbour])
    vocabulary = read(tmp_path, name, BASES[name])
    assert (vocabulary.size, vocabulary.source, vocabulary.decode([5])) == (6, name, "<new>")
    assert vocabulary.note == f"Used the 6 ids of {name}, counting 1 added by {neighbour}."


def test_a_token_declared_three_times_counts_once(tmp_path):
    for name, content in ADD_ONE_TOKEN.items():
        write(tmp_path, name, content)
    assert read(tmp_path, "vocab.txt", BASES["vocab.txt"]).size == 6


def test_a_file_with_a_name_of_its_own_ignores_its_neighbours(tmp_path):
    write(tmp_path, "added_tokens.json", {"<new>": 5})
    write(tmp_path, "config.json", {"vocab_size": 9})
    vocabulary = read(tmp_path, "vocab.p.tokens", lines(TOKENS))
    assert (vocabulary.size, vocabulary.note) == (5, None)


@pytest.mark.parametrize(
    ("neighbour", "content", "remark"),
    [
        ("added_tokens.json", {"<new>": 30522}, "implies 30,523, but its ids do not continue these"),
        ("tokenizer.json", tokenizer("vwxyz", added={"<new>": 5}), "implies 6"),
        ("tokenizer.json", tokenizer([*TOKENS, "x", "y"]), "implies 7"),
        ("tokenizer.json", tokenizer("xy"), "implies 2"),
    ],
)
def test_another_tokenizers_files_do_not_widen_the_bound(tmp_path, neighbour, content, remark):
    write(tmp_path, neighbour, content)
    vocabulary = read(tmp_path, "vocab.txt", BASES["vocab.txt"])
    assert vocabulary.size == 5
    assert f"{neighbour} beside it {remark}" in vocabulary.note


def test_extra_ids_are_numbered_down_from_the_end(tmp_path):
    write(tmp_path, "tokenizer_config.json", {"extra_ids": 3})
    vocabulary = read(tmp_path, "spiece.model", BASES["spiece.model"])
    assert (vocabulary.size, vocabulary.decode([7, 5])) == (8, "<extra_id_0><extra_id_2>")


def test_extra_ids_that_the_model_already_holds_are_not_counted_again(tmp_path):
    write(tmp_path, "tokenizer_config.json", {"extra_ids": 1})
    vocabulary = read(tmp_path, "spiece.model", sentencepiece_model([*TOKENS, "▁<extra_id_0>"]))
    assert (vocabulary.size, vocabulary.note) == (6, None)


def test_a_lone_t5_model_keeps_its_size_and_mentions_the_sentinels(tmp_path):
    vocabulary = read(tmp_path, "sentencepiece.model", BASES["spiece.model"])
    assert vocabulary.size == 5
    assert "if your code adds T5's 100 sentinels, pass --vocab_size 105" in vocabulary.note


def test_pieces_that_a_token_map_beside_them_renumbers_are_refused(tmp_path):
    write(tmp_path, "vocab.json", numbered(["▁other", *TOKENS]))
    with pytest.raises(AuditError, match=r"has 6; pass vocab\.json if"):
        read(tmp_path, "source.spm", BASES["spiece.model"])


def test_pieces_that_the_tokenizer_beside_them_renumbers_are_refused(tmp_path):
    write(tmp_path, "tokenizer.json", tokenizer(["<s>", *TOKENS], added={"<mask>": 6}))
    with pytest.raises(AuditError, match=r"has 7; pass tokenizer\.json if .* or --vocab_size 5 if"):
        read(tmp_path, "sentencepiece.bpe.model", BASES["spiece.model"])


@pytest.mark.parametrize(
    ("neighbour", "content"),
    [
        ("added_tokens.json", '{"<new>": '),
        ("added_tokens.json", {"<new>": "5"}),
        ("tokenizer_config.json", {"added_tokens_decoder": ["<new>"]}),
        ("tokenizer_config.json", {"extra_ids": 10**12}),
        ("tokenizer.json", "version https://git-lfs.github.com/spec/v1\n"),
    ],
)
def test_a_broken_neighbour_that_could_add_tokens_is_an_error(tmp_path, neighbour, content):
    write(tmp_path, neighbour, content)
    with pytest.raises(AuditError, match=neighbour):
        read(tmp_path, "spiece.model", BASES["spiece.model"])


@pytest.mark.parametrize(
    ("rows", "remark"),
    [
        (8, "the model's table in config.json has 8 rows"),
        (4, "the model's table in config.json has only 4 rows, and must be resized to hold them"),
    ],
)
def test_the_named_file_gives_the_size_and_the_note_gives_the_other(tmp_path, rows, remark):
    write(tmp_path, "config.json", {"vocab_size": rows})
    from_tokenizer = read(tmp_path, "tokenizer.json", tokenizer(TOKENS))
    from_config = read(tmp_path, "config.json", {"vocab_size": rows})
    assert (from_tokenizer.size, from_config.size) == (5, rows)
    assert from_tokenizer.note == f"Used the 5 ids of tokenizer.json; {remark}."
    assert from_config.note == f"Used the {rows} ids of config.json; the tokenizer in tokenizer.json has 5."


@pytest.mark.parametrize("config", [{"vocab_size": 5}, {"learning_rate": 0.1}, "{"])
def test_a_configuration_that_agrees_or_has_no_size_needs_no_note(tmp_path, config):
    write(tmp_path, "bert_config.json", config)
    assert read(tmp_path, "vocab.txt", BASES["vocab.txt"]).note is None


@pytest.mark.parametrize("name", ["tokenizer_config.json", "special_tokens_map.json"])
def test_special_tokens_that_no_file_numbers_take_the_next_ids(tmp_path, name):
    write(tmp_path, name, {"additional_special_tokens": ["<x>"], "pad_token": "[P]", "eos_token": "</s>"})
    vocabulary = read(tmp_path, "vocab.txt", BASES["vocab.txt"])
    assert (vocabulary.size, vocabulary.special.pad, vocabulary.tokens[6]) == (7, 5, "<x>")
    assert f"counting 2 added by {name}" in vocabulary.note
