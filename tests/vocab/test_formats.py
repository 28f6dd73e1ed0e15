import codecs
import gzip
import json
import os
import pickle
import random
import subprocess
import sys

import pytest

from t2t_guard.errors import AuditError
from t2t_guard.vocab import read_vocabulary
from t2t_guard.vocab.single_file import MAX_FILE_BYTES
from tests.support.shared import REPOSITORY, shared_data
from tests.vocab.samples import lines, numbered, read, sentencepiece_model, subwords, tokenizer, write

PIECES = ["<unk>", "<s>", "▁caf", "é", "▁語"]
WORDPIECES = ["[PAD]", "[UNK]", "caf", "##é", "語"]
# Each has five ids, of which the last three spell "café 語".
TEXT_FORMS = {
    "vocab.p.8.subwords": subwords(["caf", "é_", "語_"]),
    "vocab.endefr.8192": subwords(["caf", "é_", "語_"]),
    "vocab.txt": lines(WORDPIECES),
    "m.vocab": lines(f"{piece}\t{score}" for piece, score in zip(PIECES, [0, 0, "-0", -1.5, "-2e-05"])),
    "vocab.json": json.dumps(numbered(PIECES), ensure_ascii=False, indent=1) + "\n",
    "tokenizer.json": json.dumps(tokenizer(WORDPIECES, decoder={"type": "WordPiece"}), indent=1) + "\n",
}
# The size, and ids that spell "café 語".
OTHER_FORMS = {
    "wpm.voc": (lines(f"{piece}\t0.{n}5" for n, piece in enumerate(PIECES)), 5, [2, 3, 4]),
    "dict.de.txt": ("caf@@ 9\né 7\n語 7 #fairseq:overwrite\n", 7, [4, 5, 6]),
    "renamed.txt": ("café 9\n語 7\nmadeupword0000 0\nmadeupword0001 0\n", 8, [4, 5]),
    "o.tiktoken": ("IQ== 0\nIg== 1\nY2Fmww== 2\nqQ== 3\nIOiqng== 4\n", 5, [2, 3, 4]),
    "tokenizer.model": ("IQ== 0\nIg== 1\nY2Fmww== 2\nqQ== 3\nIOiqng== 4\n", 5, [2, 3, 4]),
    "v.subwords": ("### SubwordTextEncoder\n### Metadata: {}\n'caf'\n'é_'\n", 259, [1, 2, 235, 173, 161]),
    "v.tokens": ('### TokenTextEncoder\n### Metadata: {"oov_buckets": 3}\ncafé\n語\n', 6, [1, 2]),
}
SAVED_AS = {
    "as written": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CRLF converted twice": lambda text: text.replace("\n", "\r\r\n").encode(),
    "no final newline": lambda text: text[:-1].encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("name", TEXT_FORMS)
def test_size_and_text_survive_the_way_a_file_was_saved(tmp_path, name, saved_as):
    vocabulary = read(tmp_path, name, SAVED_AS[saved_as](TEXT_FORMS[name]))
    assert (vocabulary.size, vocabulary.source, vocabulary.note) == (5, name, None)
    assert vocabulary.decode([2, 3, 4]) == "café 語"


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("name", OTHER_FORMS)
def test_lingvo_fairseq_tiktoken_and_tfds_files_have_their_own_sizes(tmp_path, name, saved_as):
    text, size, ids = OTHER_FORMS[name]
    vocabulary = read(tmp_path, name, SAVED_AS[saved_as](text))
    assert (vocabulary.size, vocabulary.decode(ids)) == (size, "café 語")


def test_a_tiktoken_file_says_that_it_lacks_its_special_tokens_unless_a_neighbour_adds_them(tmp_path):
    ranks = OTHER_FORMS["tokenizer.model"][0]
    assert "special tokens are not in the file" in read(tmp_path, "tokenizer.model", ranks).note
    write(tmp_path, "tokenizer_config.json", {"added_tokens_decoder": {"5": {"content": "<|end_of_text|>"}}})
    vocabulary = read(tmp_path, "tokenizer.model", ranks)
    assert vocabulary.note == "Used the 6 ids of tokenizer.model, counting 1 added by tokenizer_config.json."
    assert vocabulary.special.eos == 5


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("name", ["config.json", "bert_config.json"])
def test_a_configuration_gives_a_size_but_no_text(tmp_path, name, saved_as):
    vocabulary = read(tmp_path, name, SAVED_AS[saved_as]('{\n"vocab_size": 3,\n"layers": 2, "heads": 1\n}\n'))
    assert (vocabulary.size, vocabulary.can_decode) == (3, False)


def test_the_real_wmt_vocabulary_is_larger_than_its_name_says():
    path = shared_data("t2t-wmt32k") / "vocab.translate_ende_wmt32k.32768.subwords"
    assert read_vocabulary(str(path)).size == 33708


@pytest.mark.parametrize("name", ["vocab.p.tokens", "vocab.p.8.subwords", "vocab.txt"])
@pytest.mark.parametrize("token", ["", " ", "a", "\u2028", "\x85", "\x0c", "\x1c", "\0", "x\ry"])
def test_a_blank_repeated_or_line_break_like_token_is_one_id(tmp_path, name, token):
    assert read(tmp_path, name, lines(["a", token, "b", token])).size == 4


@pytest.mark.parametrize("name", ["vocab.p.tokens", "vocab.p.8.subwords", "vocab.txt"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "  "])
def test_a_blank_last_line_counts_and_the_note_says_so(tmp_path, name, ending):
    note = read(tmp_path, name, "a\nb\n" + ending).note
    assert note == f"Used the 3 ids of {name}; it ends in blank lines, which count as ids."


def test_blank_lines_are_not_pieces_in_a_sentencepiece_vocab(tmp_path):
    assert read(tmp_path, "m.vocab", TEXT_FORMS["m.vocab"] + "\n\n").size == 5


def test_a_vocab_file_without_scores_has_one_token_per_line(tmp_path):
    assert read(tmp_path, "en_qa1.vocab", lines(["<pad>", "<EOS>", "Mary"])).size == 3


def test_tokens_may_hold_spaces_where_the_name_is_tensor2tensors(tmp_path):
    assert read(tmp_path, "vocab.p.tokens", lines(["New York", "Los Angeles", "Rome"])).size == 3


@pytest.mark.parametrize("first", [["{", '"'], ["", "", ""], ["'", '"', "a"], ["<html_tag>"]])
def test_first_tokens_that_resemble_another_format_are_tokens(tmp_path, first):
    assert read(tmp_path, "vocab.txt", lines([*first, "x", "y"])).size == len(first) + 2


def test_added_tokens_count_and_gaps_among_ids_do_too(tmp_path):
    vocabulary = read(tmp_path, "tokenizer.json", tokenizer("abc", added={"a": 0, "<x>": 4}))
    assert (vocabulary.size, vocabulary.decode([2, 3, 4])) == (5, "c <id 3> <x>")
    assert "skip some ids, and a library that closes the gap has only 4" in vocabulary.note


def test_tokens_named_like_settings_do_not_make_a_configuration(tmp_path):
    assert read(tmp_path, "encoder.json", numbered(["a", "vocab_size", "model", "decoder"])).size == 4


def test_a_word_index_that_starts_at_one_keeps_room_for_padding(tmp_path):
    assert read(tmp_path, "word_index.json", numbered("abc", start=1)).size == 4


@pytest.mark.parametrize(
    "config",
    [
        {"vocab_size": 900, "hidden_size": 64},
        {"text_config": {"vocab_size": 900}, "vision_config": {"vocab_size": 8}},
        {"encoder": {"image_size": 224}, "decoder": {"vocab_size": 900}},
        {"vocab_size": 900, "decoder_vocab_size": None},
    ],
)
def test_a_configuration_is_recognised_under_any_name_and_nesting(tmp_path, config):
    assert read(tmp_path, "model.cfg", config).size == 900


def test_a_sentencepiece_model_is_recognised_under_any_name(tmp_path):
    vocabulary = read(tmp_path, "pieces.bin", sentencepiece_model(PIECES))
    assert (vocabulary.size, vocabulary.decode([2, 3, 4])) == (5, "café 語")


def test_a_sentencepiece_model_cut_at_any_byte_is_refused(tmp_path):
    model = sentencepiece_model(PIECES)
    for length in range(len(model)):
        with pytest.raises(AuditError, match=r"cut short|empty|not a SentencePiece model"):
            read(tmp_path, "m.model", model[:length])


UNUSABLE = [
    ("vocab.txt", "", "it is empty"),
    ("vocab.p.tokens", codecs.BOM_UTF8 + b"\r\n", "it is empty"),
    ("vocab.p.tokens", "a\rb\rc\r", "bare carriage return"),
    ("vocab.txt", "a\nb\nc\n".encode("utf-16-le"), "binary, damaged, or not UTF-8"),
    ("vocab.txt", "a\nb\nc\n".encode("utf-16"), "line 1 is not UTF-8"),
    ("vocab.json", '{"a": 0, "b": 1}'.encode("utf-32"), "line 1 is not UTF-8"),
    ("vocab.txt", "a\nb\ncafé\n".encode("cp1252"), "line 3 is not UTF-8"),
    ("vocab.p.8.subwords", subwords("abcdefghijklmnop") + "\0" * 99, "NUL bytes"),
    ("vocab.txt", gzip.compress(b"a\nb\n", 1)[:4], "compressed"),
    ("spiece.model", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
    ("vocab.p.8.subwords", "\n\n<!DOCTYPE html>\n<html>\n</html>\n", "web page"),
    ("vocab.txt", "Entry not found", "several fields"),
    ("vocab.txt", "a,b,c,d", "single line"),
    ("counts.txt", "the 900\nof 800\n", "several fields, such as 'the 900'"),
    ("dict.txt", "the 900\nof\n", "line 2 is not a token, a space and a count"),
    ("dict.txt", "<blank> 0\n<unk> 1\na 2\n", "it lists <unk>"),
    ("dict.txt", "a 1\nb 2\nc 3\n", "its lines end in ids"),
    ("v.tokens", "### TokenTextEncoder\n### Metadata: {\na\n", "oov_buckets"),
    ("o.tiktoken", "IQ== 0\nIg== 1\nIw=\n", "line 3 is not a token in base64"),
    ("m.vocab", "the\t900\nof\t800\n", "several fields"),
    ("vocab.csv", "token,id\na,0\nb,1\n", "several fields"),
    ("merges.txt", "#version: 0.2\nĠ t\nh e\n", "several fields"),
    ("m.vocab", TEXT_FORMS["m.vocab"] + "▁cu", "line 6 is not a piece, a tab and a score"),
    ("tokenizer.model", "a\nb\n", "not a SentencePiece model"),
    ("vocab.json", '{"a": 0, "b"', "not valid JSON"),
    ("vocab.json", "[" * 100_000, "not valid JSON"),
    ("vocab.json", "7", "not an object"),
    ("vocab.json", ["a", ["b", 9]], "the token ['b', 9] the id 1"),
    ("vocab.json", ["The cat sat.", "It purred."], "a list of texts"),
    ("tekken.json", {"config": {"default_num_special_tokens": 3, "default_vocab_size": 9}, "vocab": []}, "damaged"),
    ("vocab.json", {"the": 900, "of": 900, "a": 1}, "not token ids"),
    ("vocab.json", {"a": 0, "b": 1, "c": "2"}, "the token 'c' the id '2'"),
    ("counts.json", {"vocab_size": 7, **{f"w{n}": 1 for n in range(2000)}}, "not token ids"),
    ("added_tokens.json", {"<a>": 50257, "<b>": 50258}, "neither a tokenizer nor a map of tokens"),
    ("config.json", {"hidden_size": 64}, "no vocab_size"),
    ("config.json", {"vocab_size": "900"}, 'vocab_size is "900"'),
    ("config.json", {"vocab_size": True}, "vocab_size is true"),
    ("config.json", {"vocab_size": 0}, "not a positive integer"),
    ("config.json", {"vocab_size": 2**63}, "not a positive integer"),
    ("config.json", {"src_vocab_size": 9, "tgt_vocab_size": 8}, "src_vocab_size is 9, tgt_vocab_size is 8"),
    ("tokenizer.json", tokenizer([]), "no tokens"),
    ("tokenizer.json", tokenizer("ab", added={"<x>": -1}), "the token '<x>' the id -1"),
    ("tokenizer.json", {"model": {"vocab": "vocab.json"}}, "model.vocab is neither"),
    ("tokenizer.json", {"model": {"vocab": {"a": 0}}, "added_tokens": ["<x>"]}, "added_tokens are not"),
]


@pytest.mark.parametrize(("name", "content", "cause"), UNUSABLE, ids=[case[2] for case in UNUSABLE])
def test_an_unusable_file_gets_one_line_with_its_name_and_the_cause(tmp_path, name, content, cause):
    with pytest.raises(AuditError) as raised:
        read(tmp_path, name, content)
    message = str(raised.value)
    assert str(tmp_path / name) in message
    assert cause in message
    assert "\n" not in message


def test_a_missing_file_an_empty_folder_and_a_huge_file_are_refused(tmp_path):
    with pytest.raises(AuditError, match=r"vocab\.txt: No such file"):
        read_vocabulary(str(tmp_path / "vocab.txt"))
    with pytest.raises(AuditError, match="holds no tokenizer"):
        read_vocabulary(str(tmp_path))
    huge = write(tmp_path, "vocab.txt", "a\n")
    os.truncate(huge, MAX_FILE_BYTES + 1)
    with pytest.raises(AuditError, match="larger than"):
        read_vocabulary(huge)


@pytest.mark.parametrize("name", [*TEXT_FORMS, *OTHER_FORMS, "m.model"])
def test_a_damaged_file_is_refused_or_decodes_but_never_crashes(tmp_path, name):
    texts = {**TEXT_FORMS, **{name: form[0] for name, form in OTHER_FORMS.items()}}
    original = texts[name].encode() if name in texts else sentencepiece_model(PIECES)
    generator = random.Random(0)
    outcomes = set()
    for _ in range(300):
        damaged = bytearray(original)
        damaged[generator.randrange(len(damaged))] = generator.randrange(256)
        try:
            vocabulary = read(tmp_path, name, bytes(damaged))
        except AuditError:
            outcomes.add("refused")
        else:
            vocabulary.decode(range(vocabulary.size)).encode()
            outcomes.add("decoded")
    assert outcomes == {"refused", "decoded"}


@pytest.mark.parametrize("name", TEXT_FORMS)
def test_a_vocabulary_can_be_sent_to_another_process(tmp_path, name):
    assert pickle.loads(pickle.dumps(read(tmp_path, name, TEXT_FORMS[name]))).decode([2, 3]) == "café"


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, t2t_guard.vocab; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=str(REPOSITORY), text=True).split()
    assert "t2t_guard.vocab" in loaded
    assert not {"numpy", "tensorflow", "google.protobuf", "sentencepiece", "tokenizers"} & set(loaded)
