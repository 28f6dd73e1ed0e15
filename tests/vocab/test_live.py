"""A tokenizer in memory says what its saved files say."""

import base64
import json
import pickle
import random
from pathlib import Path

import pytest

from t2t_guard.errors import AuditError
from t2t_guard.vocab import read_vocabulary, vocabulary_of
from t2t_guard.vocab.round_trip import round_trip_of
from tests.support.installed import import_or_skip
from tests.vocab.samples import lines, numbered, write

sentencepiece = import_or_skip("sentencepiece")
tokenizers = import_or_skip("tokenizers")
transformers = import_or_skip("transformers")

CORPUS = Path(json.__file__).read_text(encoding="utf-8").splitlines()


def assert_same(live, saved):
    assert (live.size, live.special, live.is_by_frequency) == (saved.size, saved.special, saved.is_by_frequency)
    ids = [*random.Random(0).choices(range(live.size), k=300), live.size - 1]
    assert live.decode(ids) == saved.decode(ids)


def train_pieces(prefix, size):
    settings = {"vocab_size": size, "hard_vocab_limit": False, "num_threads": 1, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(CORPUS), model_prefix=str(prefix), **settings)
    return sentencepiece.SentencePieceProcessor(model_file=f"{prefix}.model")


@pytest.mark.parametrize("name", ["google-bert/bert-base-uncased", "openai-community/gpt2", "google-t5/t5-small"])
def test_a_fast_tokenizer_with_its_changes_is_read_and_left_as_it_was(tmp_path, name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.add_tokens(["newword"])
    tokenizer.add_special_tokens({"eos_token": "<stop>"})
    tokenizer.pad_token = tokenizer.eos_token
    tokenizer(["a", "b c"], padding="max_length", truncation=True, max_length=4)  # The backend keeps these settings.
    before = tokenizer.backend_tokenizer.to_str()

    live = vocabulary_of(tokenizer)
    assert round_trip_of(live).gets_back("Unaffordable housekeeping is overrated, they said.")

    assert tokenizer.backend_tokenizer.to_str() == before
    assert (live.size, live.special.pad, live.special.eos) == (len(tokenizer), *[tokenizer.eos_token_id] * 2)
    tokenizer.save_pretrained(tmp_path)
    assert_same(live, read_vocabulary(str(tmp_path)))
    assert_same(pickle.loads(pickle.dumps(live)), live)


def test_a_processor_stands_for_its_tokenizer(tmp_path):
    tokenizer = transformers.Wav2Vec2CTCTokenizer(write(tmp_path, "vocab.json", numbered(["<pad>", "<unk>", *"|ab"])))
    processor = transformers.Wav2Vec2Processor(transformers.Wav2Vec2FeatureExtractor(), tokenizer)
    assert_same(vocabulary_of(processor), vocabulary_of(tokenizer))
    assert (vocabulary_of(processor).size, vocabulary_of(processor).special.pad) == (len(tokenizer), 0)


def test_a_tokenizer_in_python_is_read_as_its_folder_is(tmp_path):
    tokenizer = transformers.EsmTokenizer(write(tmp_path, "v.txt", lines(["<cls>", "<pad>", "<eos>", "<unk>", *"LAG"])))
    tokenizer.add_tokens(["X"])
    tokenizer.save_pretrained(tmp_path / "saved")
    assert_same(vocabulary_of(tokenizer), read_vocabulary(str(tmp_path / "saved")))
    assert vocabulary_of(tokenizer).size == len(tokenizer)


def test_a_tokenizer_of_bytes_decodes_as_it_does_itself():
    tokenizer = transformers.ByT5Tokenizer()
    live = vocabulary_of(tokenizer)
    assert (live.size, live.special[:2], live.decode(tokenizer.encode("café 語"))) == (384, (0, 1), "café 語</s>")


def test_marians_second_vocabulary_is_its_target(tmp_path):
    train_pieces(tmp_path / "m", 100)
    source, target = (numbered(["</s>", "<unk>", *(f"▁{n}" for n in range(size)), "<pad>"]) for size in (20, 30))
    files = [f"{tmp_path}/m.model"] * 2 + [write(tmp_path, "s.json", source), write(tmp_path, "t.json", target)]
    tokenizer = transformers.MarianTokenizer(*files, separate_vocabs=True)
    tokenizer.save_pretrained(tmp_path / "saved")
    for vocabulary in (vocabulary_of(tokenizer), read_vocabulary(str(tmp_path / "saved"))):
        assert (vocabulary.size, vocabulary.target.size, vocabulary.target.decode([31])) == (23, 33, "29")


def test_the_tokenizers_library_is_read_with_or_without_a_part_in_python(tmp_path):
    class Unsplit:
        def pre_tokenize(self, text):
            pass

    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(CORPUS, vocab_size=400, special_tokens=["<pad>", "</s>"], show_progress=False)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    bare = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    for live in (tokenizer, bare):
        assert_same(vocabulary_of(live), read_vocabulary(str(tmp_path)))
    bare.pre_tokenizer = tokenizers.pre_tokenizers.PreTokenizer.custom(Unsplit())
    assert_same(vocabulary_of(bare), read_vocabulary(str(tmp_path)))


def test_sentencepiece_is_read_as_its_model_is(tmp_path):
    live = vocabulary_of(train_pieces(tmp_path / "m", 300))
    assert_same(live, read_vocabulary(str(tmp_path / "m.model")))
    assert round_trip_of(live).gets_back("serialize objects")


def test_tiktoken_has_the_special_tokens_that_its_file_lacks(tmp_path):
    tiktoken = import_or_skip("tiktoken")
    ranks = numbered([*(bytes([byte]) for byte in range(256)), b"_p", b"ad", b"_pad", b"<s", b"<s>"])
    encoding = tiktoken.Encoding("t", pat_str=r" ?\S+|\s", mergeable_ranks=ranks, special_tokens={"<|endoftext|>": 270})
    live, text = vocabulary_of(encoding), "a_pad <s> café<|endoftext|>"
    assert (live.size, live.doubt, live.special) == (271, None, (None, 270, 270, None, {270}))
    assert live.decode(encoding.encode(text, allowed_special="all")) == text
    ranked = (f"{base64.b64encode(token).decode()} {rank}" for token, rank in ranks.items())
    saved = read_vocabulary(write(tmp_path, "t.tiktoken", lines(ranked)))
    assert saved.tokens.items() < live.tokens.items() and saved.special is None


@pytest.mark.parametrize(
    ("tokenizer", "cause"), [(7, "neither get_vocab"), (tokenizers.Tokenizer(tokenizers.models.BPE()), "no tokens yet")]
)
def test_what_is_no_tokenizer_gets_one_line(tokenizer, cause):
    with pytest.raises(AuditError, match=cause):
        vocabulary_of(tokenizer)
