"""What a report says is learned."""

import json
import random

import pytest

from t2t_guard import audit
from t2t_guard.auditor.options import make_options
from t2t_guard.auditor.plan.planner import make_plan
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.request import Request
from t2t_guard.auditor.run.threads import scan_locally
from t2t_guard.auditor.verdict import conclude
from tests.auditor.checks.sampled.helpers import (
    BOS,
    EOS,
    PAD,
    SHARD,
    TURN,
    WITH_PAD,
    WITHOUT_PAD,
    chat,
    fill,
    padded,
    report_on,
    sentences,
    word_list,
)
from tests.support.records import write
from tests.support.stores import write_megatron

WORDS = [10, 11, 12]
# A record, its task, the shares learned and padding, and the text that is learned.
SHAPES = {
    "labels": (
        {**padded([BOS, 9, *WORDS, EOS], PAD), "labels": fill([-100, -100, *WORDS, EOS], -100)},
        ("causal_lm", 4 / 6, 14 / 20, ["w10 w11 w12 </s>"]),
    ),
    "shifted labels": (
        {"tokens": [BOS, 9, *WORDS], "labels": [9, *WORDS, EOS], "loss_mask": [0, 1, 1, 1, 1]},
        ("causal_lm", 4 / 6, 0, ["w10 w11 w12 </s>"]),
    ),
    "a mask over two turns": (
        {"input_ids": [9, 10, EOS, 9, 11, EOS], "assistant_masks": [0, 1, 1, 0, 1, 1]},
        ("causal_lm", 4 / 6, 0, ["w10 </s>", "w11 </s>"]),
    ),
    "tensor2tensor's padding": (
        {"inputs": [20, 21, 22, EOS], "targets": [*WORDS, EOS, PAD, PAD]},
        ("seq2seq", 4 / 8, 2 / 10, ["w10 w11 w12 </s>"]),
    ),
    "SeqIO's weights": (
        {"decoder_target_tokens": [9, *WORDS, EOS, PAD], "decoder_loss_weights": [0, 1, 1, 1, 1, 0]},
        ("causal_lm", 4 / 5, 1 / 6, ["w10 w11 w12 </s>"]),
    ),
    "tags": (
        {"input_ids": [BOS, 90, 91, 92, EOS], "labels": [-100, 1, -100, 2, -100]},
        ("token_classification", 2 / 5, 0, ["w90", "w92"]),
    ),
    "BERT's masked places": (
        {"input_ids": [BOS, 10, 5, EOS], "masked_lm_positions": [2, 0], "masked_lm_ids": [11, PAD]},
        ("masked_lm", 1 / 4, 0, ["w5"]),
    ),
    "an answer's span": (
        {"input_ids": [BOS, *WORDS, EOS], "start_positions": [2], "end_positions": [3]},
        ("question_answering", None, 0, ["w11 w12"]),
    ),
    "a class": ({"input_ids": [BOS, *WORDS, EOS], "label": [1]}, ("sequence_classification", None, 0, [])),
}


def audited(tmp_path, records):
    return report_on(tmp_path / "data", records, word_list(tmp_path / "words.txt", WITH_PAD))


def learned_text(report):
    decoded = report.to_dict()["samples"][0]["decoded"]
    first = [text for text in decoded if text["record"] == decoded[0]["record"]]
    return [text["text"][start:stop] for text in first for start, stop in text["learned"] or ()]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_task_the_shares_and_the_learned_text(tmp_path, shape):
    record, expected = SHAPES[shape]
    report = audited(tmp_path, [record] * 4)
    (dataset,) = report.to_dict()["datasets"]
    assert (dataset["task"], dataset["learned"], dataset["padding"], learned_text(report)) == expected


def test_a_long_record_shows_the_start_and_the_end_of_its_answer(tmp_path):
    prompt, answer = [BOS, *[20] * 300, 21], [30, *[31] * 300, 32, EOS]
    report = audited(tmp_path, [{"input_ids": prompt + answer, "labels": [-100] * len(prompt) + answer}])
    (text,) = learned_text(report)
    assert (text[:7], " ... " in text, text[-12:]) == ("w30 w31", True, "w31 w32 </s>")
    assert "p: causal_lm (from the data); 50% learned, 0% padding, 0% truncated; typical length 605." in str(report)
    assert "w20 w21 [[w30 w31 " in str(report)
    assert str(report).endswith("w32 </s>]]")


def test_a_record_in_which_all_is_masked_is_shown_so(tmp_path):
    records = [{"input_ids": one["input_ids"], "labels": [-100] * len(one["labels"])} for one in map(chat, sentences())]
    report = audited(tmp_path, records)
    assert (report.status, report.datasets[0].learned, report.samples[0].decoded[0].learned) == ("faulty", 0, ())
    assert "reads, with nothing learned:\n  input_ids: <s> w7" in str(report)


def test_truncated_records_are_counted_even_if_their_eos_was_put_back(tmp_path):
    lengths = [*range(10, 40), *[50] * 10]
    for last in (9, EOS):
        records = [
            {"inputs": [9, EOS], "targets": [*[20 + at] * n, last if n == 50 else EOS]} for at, n in enumerate(lengths)
        ]
        assert audited(tmp_path, records).datasets[0].truncated == 0.25


def articles(count=150):
    """Few words open a text, and they are rare inside one."""
    generator, weights = random.Random(0), [1 / rank for rank in range(1, 81)]
    lengths = (generator.randrange(5, 200) for _ in range(count))
    return [[generator.randrange(90, 100), *generator.choices(range(10, 90), weights, k=n), EOS] for n in lengths]


@pytest.mark.parametrize("bos", [[], [BOS]])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_texts_in_pieces_are_not_truncated_but_their_first_pieces_alone_are(tmp_path, bos, is_shuffled):
    pieces = [{"input_ids": bos + ids[at : at + 32]} for ids in articles() for at in range(0, len(ids), 32)]
    report = audited(tmp_path, random.Random(0).sample(pieces, len(pieces)) if is_shuffled else pieces)
    assert ("truncated_targets" in report.counts, report.datasets[0].truncated) == (False, None)
    report = audited(tmp_path, [{"input_ids": bos + ids[:32]} for ids in articles()])
    assert (report.counts, round(report.datasets[0].truncated, 1)) == ({"truncated_targets": 1}, 0.9)


@pytest.mark.parametrize(("answers", "limit"), [(sentences(), None), (sentences(12) * 8, None), (sentences(), 16)])
def test_where_no_answer_has_an_eos_only_a_pile_at_one_length_is_truncated(tmp_path, answers, limit):
    records = [{name: ids[:-1][:limit] for name, ids in chat(answer).items()} for answer in answers]
    at_limit = sum(len(record["labels"]) == limit for record in records)
    assert audited(tmp_path, records).datasets[0].truncated == (at_limit / len(records) or None)


def test_a_record_that_just_fits_the_limit_is_not_truncated(tmp_path):
    records = [chat(answer, 14) for answer in sentences(200)]
    cut = sum(record["input_ids"][-1] != TURN for record in records)
    assert 0 < cut < sum(len(record["labels"]) == 14 for record in records)
    assert audited(tmp_path, records).datasets[0].truncated == cut / len(records)


def test_the_masked_eos_is_marked_and_the_padding_after_it_is_not_shown(tmp_path):
    records = [{"input_ids": fill(ids, EOS), "labels": fill(ids, -100)} for ids in [WORDS, *sentences()]]
    (finding,) = report_on(tmp_path / "data", records, word_list(tmp_path / "words.txt", WITHOUT_PAD)).findings
    assert (finding.kind, finding.context) == ("masked_eos", "w10 w11 w12 >></s><<")


@pytest.mark.parametrize("store", ["tfrecord", "jsonl"])
def test_an_additive_mask_reads_as_the_plain_one(tmp_path, store):
    def audited_with(token, padding, width=16):
        records = [
            {
                "input_ids": fill([*ids, EOS], PAD, width),
                "attention_mask": fill([token] * (len(ids) + 1), padding, width),
            }
            for ids in sentences()
        ]
        if store == "tfrecord":
            return audited(tmp_path, records)
        (tmp_path / "train.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
        return audit(tmp_path / "train.jsonl", vocab_file=word_list(tmp_path / "words.txt", WITH_PAD))

    plain, additive = audited_with(1.0, 0.0), audited_with(0.0, -1e9)
    assert (additive.counts, additive.datasets, additive.samples) == ({}, plain.datasets, plain.samples)
    assert [(one.kind, one.severity) for one in audited_with(0.0, 0.0).findings] == [("nothing_to_learn", "warning")]
    assert audited_with(0, 0).status == "faulty"


def test_what_cannot_be_told_is_null(tmp_path):
    (dataset,) = report_on(tmp_path, [{"input_ids": ids} for ids in sentences()], vocab_size=100).datasets
    assert (dataset.task, dataset.learned, dataset.padding, dataset.truncated) == (None, None, None, None)


ODD = {
    "missing_eos": lambda ids: [BOS, *ids],
    "missing_bos": lambda ids: [*ids, EOS],
    "unknown_flood": lambda ids: [BOS, *[3] * len(ids), EOS],
}


@pytest.mark.parametrize("kind", ODD)
def test_one_odd_shard_of_64_is_named(tmp_path, kind):
    for shard in range(64):
        make = ODD[kind] if shard == 37 else lambda ids: [BOS, *ids, EOS]
        records = [{"input_ids": make(ids)} for ids in sentences(30, seed=shard)]
        write(tmp_path / f"data/train-{shard:05}-of-00064.tfrecord", records)
    report = audit(tmp_path / "data", vocab_file=word_list(tmp_path / "words.txt", WITH_PAD))
    assert [(one.kind, one.file[-23:]) for one in report.findings] == [(kind, "00037-of-00064.tfrecord")]


def test_a_report_says_how_many_shards_its_sample_left_out(tmp_path):
    for shard in range(130):
        records = [{"inputs": [*ids, EOS]} for ids in sentences(5, seed=shard)]
        write(tmp_path / f"data/train-{shard:05}-of-00130.tfrecord", records)
    report = audit(tmp_path / "data", vocab_file=word_list(tmp_path / "words.txt", WITH_PAD))
    assert "records, from all but 2 files." in str(report)


def test_one_of_eight_megatron_shards_without_an_eod_is_named(tmp_path):
    for shard in range(8):
        documents = [{"tokens": ids + [EOS] * (shard != 5)} for ids in sentences(200, seed=shard)]
        write_megatron(tmp_path / f"web_{shard}_text_document.bin", documents)
    report = audit(tmp_path, vocab_size=100, eos_id=EOS)
    assert [(one.kind, one.file[-19:]) for one in report.findings] == [("missing_eos", "5_text_document.bin")]


def test_a_megatron_shard_that_is_gone_gets_one_finding(tmp_path):
    write_megatron(tmp_path / "web_text_document.bin", [{"tokens": ids} for ids in sentences()])
    audit(tmp_path, vocab_size=100, write_manifest=True)
    (tmp_path / "web_text_document.bin").unlink()
    report = audit(tmp_path)
    assert (report.counts, ["missing" in one.evidence for one in report.diagnoses]) == ({"bad_index": 1}, [True])


def shifted_once(count):
    return [{"input_ids": ids[:-1], "labels": ids[1:]} for ids in ([*one, *one[::-1], 1] for one in sentences(count))]


def test_records_of_many_megabytes_are_sampled_too(tmp_path):
    video = {"video": [bytes(17 * 2**20)]}
    records = shifted_once(4)
    plain = report_on(tmp_path, records, vocab_size=100)
    large = report_on(tmp_path, [{**one, **video} for one in records], vocab_size=100)
    assert large.ok and large.datasets[0].learned == pytest.approx(plain.datasets[0].learned, abs=0.05)


def test_data_that_vanishes_before_its_sample_is_not_clean(tmp_path):
    write(tmp_path / SHARD, shifted_once(40))
    plan = make_plan(make_options(Request(tmp_path, vocab_size=100)), Vocabularies())
    results = scan_locally(plan, None)
    assert conclude.report_on(plan, results, Vocabularies()).status == "clean"
    (tmp_path / SHARD).unlink()
    report = conclude.report_on(plan, results, Vocabularies())
    assert report.status == "incomplete" and "no sample" in report.unchecked[0].reason
