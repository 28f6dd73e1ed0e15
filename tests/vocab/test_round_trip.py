"""Runs with tokenizers 0.23 and with 1.0, whose interfaces differ."""

import base64
import json
import pydoc_data.topics
import random
import shutil
import sys
from pathlib import Path

import pytest

from t2t_guard.vocab import read_vocabulary
from t2t_guard.vocab.encoders import CannotEncode
from t2t_guard.vocab.round_trip import round_trip_of
from tests.support.bare_bpe import as_tiktoken, with_merges
from tests.support.installed import import_or_skip
from tests.support.published import encoder, published_file

import_or_skip("sentencepiece")
import_or_skip("tokenizers")

TEXT = pydoc_data.topics.topics["specialnames"][:20_000] + " 语言模型 😀 über 9,5 <|endoftext|> </s>"
FILES = [
    ("openai-community/gpt2", "tokenizer.json"),
    ("google-bert/bert-base-uncased", "tokenizer.json"),
    ("google-bert/bert-base-uncased", "vocab.txt"),
    ("sentence-transformers/all-mpnet-base-v2", "tokenizer.json"),  # Its file pads and truncates.
    ("google-t5/t5-small", "tokenizer.json"),
    ("google-t5/t5-small", "spiece.model"),
]


def changed(round_trip, ids):
    words = set(round_trip.words(ids))
    assert len(words) > 100
    return [word for word in words if round_trip.again(word) != word]


@pytest.mark.parametrize(("model", "name"), FILES)
def test_a_tokenizers_own_words_come_back_wherever_they_are_cut_and_shuffled_ones_do_not(tmp_path, model, name):
    round_trip = round_trip_of(read_vocabulary(published_file(model, name, tmp_path)))
    ids = encoder(model)(TEXT)
    windows = [id_ for start in range(0, len(ids), 7) for id_ in (*ids[start : start + 7], -1)]
    assert changed(round_trip, ids) == changed(round_trip, windows) == []
    assert len(changed(round_trip, random.Random(0).choices(ids, k=20_000))) > 10


def test_a_map_whose_ids_are_not_in_the_order_of_its_merges_needs_the_tokenizer_beside_it(tmp_path):
    model = "FacebookAI/roberta-base"
    path = published_file(model, "vocab.json", tmp_path)
    with pytest.raises(CannotEncode, match=r"vocab\.json does not say how to encode"):
        round_trip_of(read_vocabulary(path))
    published_file(model, "tokenizer.json", tmp_path)
    assert changed(round_trip_of(read_vocabulary(path)), encoder(model)(TEXT)) == []


@pytest.fixture
def gpt2(tmp_path_factory):
    return published_file(*FILES[0], tmp_path_factory.mktemp("whole"))


@pytest.mark.parametrize("save", [lambda text: text, lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")])
def test_merges_give_the_pieces_that_the_library_gives(tmp_path, gpt2, save):
    path, merges = with_merges(gpt2, tmp_path), tmp_path / "merges.txt"
    merges.write_bytes(save(merges.read_bytes()))
    ours, theirs = round_trip_of(read_vocabulary(path)), round_trip_of(read_vocabulary(gpt2))
    ids = encoder(FILES[0][0])(TEXT)
    assert changed(ours, ids) == []
    odd = changed(ours, random.Random(0).choices(ids, k=20_000))
    of_letters = [word for word in odd if ours.text(word).isalpha() and ours.text(word).islower()]
    assert len(of_letters) > 10 and list(map(ours.again, of_letters)) == list(map(theirs.again, of_letters))


@pytest.mark.parametrize(
    "pattern",
    [r" ?\p{L}+| ?\p{N}+|[\s\S]", r"'s|[^\p{L}]?\p{L}+|\p{N}|[\s\S]", r" ?\p{Lu}*\p{Ll}+| ?\p{Lu}|[\s\S]", r"[\s\S]+"],
)
def test_ranks_fit_tiktokens_ids_however_it_cuts_the_text(tmp_path, gpt2, pattern):
    path = as_tiktoken(gpt2, tmp_path)
    lines = map(str.split, Path(path).read_text().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
    real = import_or_skip("tiktoken").Encoding("gpt2", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    ids = real.encode_ordinary(TEXT + " camelCase HTTPServer o'sullivan 123456 достопримечательности")
    assert changed(round_trip_of(read_vocabulary(path)), ids) == []


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda text: text[:9000], "too few merges"),
        (str.upper, "another tokenizer's"),
        (lambda _: "", "cannot be read"),
    ],
)
def test_merges_that_do_not_belong_to_their_tokens_judge_nothing(tmp_path, gpt2, change, reason):
    path, merges = with_merges(gpt2, tmp_path), tmp_path / "merges.txt"
    merges.write_text(change(merges.read_text("utf-8")), "utf-8")
    with pytest.raises(CannotEncode, match=reason):
        round_trip_of(read_vocabulary(path))


def test_subwords_that_cannot_be_split_again_do_not_pass_for_whole_words(tmp_path):
    (tmp_path / "vocab.txt").write_text("the\nun@@\nre@@\nable\n")
    with pytest.raises(CannotEncode, match="cannot split words"):
        round_trip_of(read_vocabulary(str(tmp_path / "vocab.txt")))
    (tmp_path / "vocab.txt").write_text("the\nun\nre\nable\n")
    assert round_trip_of(read_vocabulary(str(tmp_path / "vocab.txt"))) is None


@pytest.mark.parametrize(("file", "library"), [(FILES[0], "tokenizers"), (FILES[-1], "sentencepiece")])
def test_a_missing_library_is_named_with_its_extra(tmp_path, monkeypatch, file, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(CannotEncode, match=f"needs the tokenizers extra: pip install {library}"):
        round_trip_of(read_vocabulary(published_file(*file, tmp_path)))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"normalizer": {"type": "NoSuchStep"}}, "tokenizers cannot load changed.json"),
        ({"normalizer": {"type": "Replace", "pattern": {"String": "e"}, "content": "ee"}}, "its own ids back"),
    ],
)
def test_a_tokenizer_that_cannot_judge_its_own_ids_is_not_asked(tmp_path, change, reason):
    path = tmp_path / "changed.json"
    shutil.move(published_file(*FILES[0], tmp_path), path)
    path.write_text(json.dumps({**json.loads(path.read_bytes()), **change}))
    with pytest.raises(CannotEncode, match=reason):
        round_trip_of(read_vocabulary(str(path)))


def test_a_tiktoken_file_has_the_size_and_text_that_tiktoken_gives(tmp_path):
    tiktoken = import_or_skip("tiktoken")
    tokens = [*(bytes([byte]) for byte in range(256)), b"ab", b" ab", "語".encode()[:2]]
    path = tmp_path / "small.tiktoken"
    path.write_bytes(b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(tokens)))
    ranks = import_or_skip("tiktoken.load").load_tiktoken_bpe(str(path))
    real = tiktoken.Encoding("small", pat_str=r" ?\S+|\s", mergeable_ranks=ranks, special_tokens={})
    vocabulary = read_vocabulary(str(path))
    assert (vocabulary.size, vocabulary.decode(real.encode("ab ab\n語"))) == (real.n_vocab, "ab ab\n語")
