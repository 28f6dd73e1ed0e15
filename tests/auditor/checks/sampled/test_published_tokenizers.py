import json
import pydoc_data.topics
import random
import sys
from pathlib import Path

import pytest

from t2t_guard import audit
from tests.auditor.checks.sampled.helpers import report_on
from tests.support.bare_bpe import BARE_FORMS
from tests.support.installed import import_or_skip
from tests.support.published import encoder, published_file
from tests.support.records import write
from tests.support.shared import shared_data

import_or_skip("tokenizers")
sentencepiece = import_or_skip("sentencepiece")

CASED, UNCASED = "google-bert/bert-base-cased", "google-bert/bert-base-uncased"
GPT2, T5, SMOLLM = "openai-community/gpt2", "google-t5/t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"
PARAGRAPHS = [" ".join(block.split()) for block in pydoc_data.topics.topics["specialnames"].split("\n\n")]
PARAGRAPHS = [paragraph for paragraph in PARAGRAPHS if len(paragraph) > 100][:150]


def written_by(model):
    return [{"input_ids": encoder(model)(text), "label": [1]} for text in PARAGRAPHS]


@pytest.fixture
def tokenizer(tmp_path_factory):
    return lambda model, name="tokenizer.json": published_file(model, name, tmp_path_factory.mktemp("tokenizer"))


@pytest.mark.parametrize(
    ("own", "other", "name"),
    [
        (UNCASED, CASED, "tokenizer.json"),
        (UNCASED, CASED, "vocab.txt"),
        (GPT2, T5, "tokenizer.json"),
        (T5, UNCASED, "tokenizer.json"),
        (T5, UNCASED, "spiece.model"),
    ],
)
def test_a_tokenizer_tells_its_own_ids_from_anothers(tmp_path, tokenizer, own, other, name):
    path = tokenizer(own, name)
    assert report_on(tmp_path, written_by(own), path).counts == {}
    report = report_on(tmp_path, written_by(other), path)
    (finding,) = report.findings
    assert (report.status, finding.kind) == ("faulty", "vocab_mismatch")
    assert finding.context


@pytest.mark.parametrize("form", BARE_FORMS)
def test_byte_level_files_tell_their_own_ids_from_anothers_without_a_library(tmp_path, tmp_path_factory, form):
    own, other = written_by(GPT2), written_by(SMOLLM)
    path = BARE_FORMS[form](
        published_file(GPT2, "tokenizer.json", tmp_path_factory.mktemp("whole")), tmp_path_factory.mktemp("bare")
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "tokenizers", None)
        good, bad = report_on(tmp_path, own, path), report_on(tmp_path, other, path)
    assert (good.status, good.counts) == ("clean", {}) and not any("Skipped" in note for note in good.notes)
    assert (bad.status, bad.counts) == ("faulty", {"vocab_mismatch": 1})
    assert "tokenizing again" in bad.findings[0].message


def test_berts_real_masked_inputs_fit_only_their_own_vocabulary(tokenizer):
    data = str(shared_data("bert-pretrain"))
    assert audit(data, vocab_file=tokenizer(UNCASED)).counts == {}
    assert "vocab_mismatch" in audit(data, vocab_file=tokenizer(CASED)).counts


def test_one_shard_of_another_tokenizer_is_named(tmp_path, tokenizer):
    own = written_by(GPT2)
    for index in range(16):
        write(tmp_path / f"p-train-{index:05d}-of-00016", written_by(T5) if index == 9 else own[index * 8 :])
    (finding,) = audit(str(tmp_path), vocab_file=tokenizer(GPT2)).findings
    assert (finding.kind, finding.file) == ("vocab_mismatch", str(tmp_path / "p-train-00009-of-00016"))


def test_pairs_that_meet_inside_a_word_are_no_mismatch(tmp_path, tokenizer):
    generator, encode = random.Random(0), encoder(GPT2)
    numbers = [encode(" ".join(str(generator.randrange(10**5)) for _ in range(2))) for _ in range(200)]
    records = [{"input_ids": first + second, "label": [1]} for first, second in zip(numbers, numbers[1:])]
    assert report_on(tmp_path, records, tokenizer(GPT2)).counts == {}


def test_words_that_were_split_at_random_get_a_note_and_no_warning(tmp_path, tokenizer):
    path = tokenizer(T5, "spiece.model")
    sentencepiece.set_random_generator_seed(0)
    ids = sentencepiece.SentencePieceProcessor(model_file=path).encode(PARAGRAPHS, enable_sampling=True, alpha=0.1)
    report = report_on(tmp_path, [{"inputs": row} for row in ids], path)
    assert report.counts == {}
    assert any("split at random" in note for note in report.notes)


def test_what_a_weak_model_sampled_gets_a_note_and_no_finding(tokenizer):
    """The file holds what distilgpt2 wrote at temperature 1, after prompts of Python code."""
    report = audit(Path(__file__).with_name("distilgpt2_samples.jsonl"), vocab_file=tokenizer(GPT2))
    assert (report.counts, any("a model sampled" in note for note in report.notes)) == ({}, True)


def test_without_the_extra_foreign_ids_are_not_called_clean(tmp_path, tokenizer, monkeypatch):
    records, path = written_by(T5), tokenizer(GPT2)
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    report = report_on(tmp_path, records, path)
    (gap,) = report.unchecked
    assert (report.status, report.counts, gap.flag) == ("incomplete", {}, "--ignore vocab_mismatch")
    assert "the tokenizers extra: pip install " in gap.reason
    assert audit(tmp_path, vocab_file=path, ignore="vocab_mismatch").status == "clean"


def test_foreign_ids_are_not_called_clean_if_the_library_cannot_load_the_file(tmp_path, tokenizer):
    changed = tmp_path / "changed.json"
    content = json.loads(Path(tokenizer(GPT2)).read_text("utf-8"))
    changed.write_text(json.dumps({**content, "normalizer": {"type": "NoSuchStep"}}), "utf-8")
    report = report_on(tmp_path / "data", written_by(T5), str(changed))
    (gap,) = report.unchecked
    assert report.status == "incomplete" and "tokenizers cannot load changed.json" in gap.reason


@pytest.mark.parametrize("change", [lambda text: text[:9000], str.upper, lambda text: ""])
def test_foreign_ids_are_not_called_clean_beside_damaged_merges(tmp_path, tokenizer, change):
    path, merges = BARE_FORMS["transformers"](tokenizer(GPT2), tmp_path), tmp_path / "merges.txt"
    merges.write_text(change(merges.read_text("utf-8")), "utf-8")
    report = report_on(tmp_path / "data", written_by(T5), path)
    (gap,) = report.unchecked
    assert report.status == "incomplete" and "merges.txt" in gap.reason
