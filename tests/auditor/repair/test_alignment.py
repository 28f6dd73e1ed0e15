"""A repair uses the tokenizer's own ids, and each token keeps its mask and its label."""

import json
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t_guard import AuditError, audit
from tests.support import tfr
from tests.support.decoding import records_of
from tests.support.records import SHARD, contents, write
from tests.support.special_ids import BERT, GPT2, ROBERTA, T2T, T5
from tests.support.strategies import seeded


@pytest.fixture
def repaired(tmp_path):
    """Repairs one record, and gives it back; None if it was quarantined."""

    def run(record, family=T2T, **flags):
        write(tmp_path / "in" / "train.tfrecord", [record])
        audit(
            tmp_path / "in", vocab_file=family.write(tmp_path / "in"), repair_dir=tmp_path / "out", force=True, **flags
        )
        return next(iter(records_of(tmp_path / "out" / "train.tfrecord")), None)

    return run


def test_roberta_is_padded_with_its_own_pad_id(repaired, scanner):
    assert repaired({"input_ids": [0, 4, 5, 2, -1, -1]}, ROBERTA) == {"input_ids": [0, 4, 5, 2, 1, 1]}


def test_a_tokenizer_without_a_pad_token_needs_a_mask_or_a_flag(repaired):
    with pytest.raises(AuditError, match=r"no pad token.* Pass --pad_id N"):
        repaired({"input_ids": [4, 5, -1]}, GPT2)
    assert repaired({"input_ids": [4, 5, -1], "attention_mask": [1, 1, 0]}, GPT2)["input_ids"] == [4, 5, 199]


def test_a_repair_says_when_it_assumed_the_special_ids(tmp_path):
    write(tmp_path / "in" / "a.tfrecord", [[5, -1]])
    assumed = audit(tmp_path / "in", vocab_size=100, repair_dir=tmp_path / "a")
    told = audit(tmp_path / "in", vocab_size=100, pad_id=0, eos_id=1, repair_dir=tmp_path / "b")

    assert "assumed that the pad id is 0 and the EOS is 1" in assumed.notes[0]
    assert not any("assumed that" in note for note in told.notes)


LEAKY = {
    "input_ids": [5, 6, -1, -1, 1],
    "attention_mask": [1, 1, 0, 0, 1],
    "labels": [5, 6, -100, -100, 1],
    "weights": [0.5, 1.5, 0.0, 0.0, 2.5],
    "words": [b"a", b"b", b"", b"", b"."],
    "score": [2],
}


@pytest.mark.parametrize(("mode", "order"), [("pad", [0, 1, 4, 3, 2]), ("strip", [0, 1, 4])])
def test_every_parallel_feature_moves_with_the_ids(repaired, scanner, tmp_path, mode, order):
    source = {**LEAKY, "input_ids": [5, 6, 0, 0, 1]}
    expected = {name: values if name == "score" else [values[i] for i in order] for name, values in source.items()}

    assert repaired(LEAKY, repair_mode=mode) == expected
    log = [json.loads(line) for line in (tmp_path / "out/repair-log.jsonl").read_text().splitlines()[1:]]
    assert [entry["action"] for entry in log] == [mode, *["realign"] * 4]


def test_nothing_moves_under_stored_positions(repaired):
    record = {"input_ids": [5, -1, 1], "position_ids": [0, 1, 2], "attention_mask": [1, 0, 1]}
    assert repaired(record) == {**record, "input_ids": [5, 0, 1]}


def test_a_mask_that_missed_the_padding_is_corrected(repaired):
    record = {"input_ids": [5, 1, -1], "attention_mask": [1, 1, 1], "token_type_ids": [0, 0, -1]}
    assert repaired(record) == {"input_ids": [5, 1, 0], "attention_mask": [1, 1, 0], "token_type_ids": [0, 0, 0]}


def test_no_loss_is_taken_on_repaired_padding(repaired):
    record = {"input_ids": [5, 1, -1], "loss_mask": [1, 1, 1], "special_tokens_mask": [0, 1, 1], "weights": [1.0] * 3}
    assert repaired(record) == {**record, "input_ids": [5, 1, 0], "loss_mask": [1, 1, 0], "weights": [1.0, 1.0, 0.0]}


def test_berts_predictions_are_stripped_together(repaired):
    record = {"input_ids": [5, 6, 7, 1], "masked_lm_ids": [8, 9, -1], "masked_lm_positions": [1, 2, 0]}
    stripped = repaired({**record, "masked_lm_weights": [1.0, 1.0, 0.0]}, repair_mode="strip")
    assert stripped == {
        **record,
        "masked_lm_ids": [8, 9],
        "masked_lm_positions": [1, 2],
        "masked_lm_weights": [1.0] * 2,
    }


def test_zero_is_not_assumed_to_be_the_pad_id_where_it_starts_every_sequence(tmp_path):
    write(tmp_path / "in" / "a.tfrecord", [{"input_ids": [0, 7, 2, -1]}] * 5)
    with pytest.raises(AuditError, match="0 is not its pad id"):
        audit(tmp_path / "in", vocab_size=100, repair_dir=tmp_path / "out")


def test_two_texts_padded_to_one_length_are_mended_apart(repaired):
    record = {"inputs": [5, -1, -1, 1], "targets": [7, 8, -1, 1]}
    assert repaired(record, repair_mode="strip") == {"inputs": [5, 1], "targets": [7, 8, 1]}


def test_a_sequence_examples_lists_are_stripped_together(tmp_path):
    lists = {"input_ids": [[5], [6], [-1]], "attention_mask": [[1], [1], [0]]}
    write(tmp_path / "in" / SHARD, [tfr.sequence_example({"label": [1]}, lists)])
    audit(tmp_path / "in", vocab_size=100, repair_dir=tmp_path / "out", repair_mode="strip")
    assert records_of(tmp_path / "out" / SHARD) == [{"label": [1], "input_ids": [5, 6], "attention_mask": [1, 1]}]


@pytest.mark.parametrize(
    ("record", "flags"),
    [
        ({"targets": [-100, -100, 7, 8]}, {}),
        ({"input_ids": [-100, -100, 7, 8]}, {}),  # A prompt that was masked in place.
        ({"input_ids": [-100, 7, 8], "attention_mask": [1, 1, 1]}, {"repair_mode": "strip"}),
        ({"targets": [7, 8, -100]}, {"repair_mode": "unknown", "unknown_id": 2}),
        ({"input_ids": [5, 6, 7], "segment_ids": [0, 1, -1]}, {"unknown_id": 2}),
        ({"input_ids": [-1, 6, 0], "attention_mask": [1, 1, 0]}, {}),  # The mask says that it was a word.
        ({"input_ids": [5, 6, -1], "labels": [5, 6, 7]}, {}),  # So does the label.
        ({"input_ids": [-1, 6, 7], "heads": [0, 2, 1]}, {"repair_mode": "strip"}),
        ({"input_ids": [-1, 6, 7], "start_positions": [1]}, {"repair_mode": "strip"}),
        ({"input_ids": [-1, 6, 7], "masked_lm_positions": [1]}, {"repair_mode": "strip"}),
    ],
)
def test_what_cannot_be_mended_without_a_guess_is_quarantined(repaired, scanner, record, flags):
    assert repaired(record, **flags) is None


def random_record(random, family, number, layout):
    """Every position has a label, a segment and a weight of its own."""
    words = [random.randrange(110, 190) for _ in range(random.randint(2, 6))]
    ids, run = [*([] if family.bos is None else [family.bos]), *words, family.eos], [-1] * random.randint(0, 4)
    ids = {
        "right": ids + run,
        "left": run + ids,
        "before the EOS": ids[:-1] + run + ids[-1:],
        "packed": ids + run + ids + run,
    }[layout]
    mask = [int(id_ != -1) for id_ in ids]
    if random.random() < 0.1:
        ids[ids.index(words[0])] = random.choice([-7, 5000])
    tags = [i + 1 if bit else 0 for i, bit in enumerate(mask)]
    return {
        "number": [number],
        "input_ids": ids,
        "attention_mask": mask,
        "input_ids_segmentation": tags,
        "labels": [110 + tag if tag else -100 for tag in tags],
        "weights": [tag / 2 for tag in tags],
    }


def tokens_of(record, bad_becomes=None):
    columns = (record[name] for name in ("input_ids", "attention_mask", "labels", "input_ids_segmentation", "weights"))
    return [(id_ if 0 <= id_ < 200 else bad_becomes, *rest) for id_, *rest in zip(*columns) if rest[0]]


@pytest.mark.parametrize("family", [T2T, BERT, ROBERTA, T5], ids=["t2t", "bert", "roberta", "t5"])
@pytest.mark.parametrize("mode", ["pad", "strip", "drop", "unknown"])
@seeded(12)
@given(random=st.randoms(use_true_random=True))
def test_each_token_keeps_its_mask_and_label_and_no_record_is_lost(tmp_path_factory, family, mode, random):
    folder, layout = tmp_path_factory.mktemp("repair"), random.choice(["right", "left", "before the EOS", "packed"])
    source = [random_record(random, family, number, layout) for number in range(random.choice([1, 30]))]
    write(folder / "in" / SHARD, source)
    unknown = 9 if mode == "unknown" or (mode != "drop" and random.random() < 0.5) else None
    flags = {"repair_mode": mode, "unknown_id": unknown, "force": True}
    report = audit(folder / "in", vocab_file=family.write(folder / "in"), repair_dir=folder / "out", **flags)
    kept, dropped = (records_of(folder / "out" / name) for name in (SHARD, "t2t_guard_quarantine/00000.records"))

    assert report.bad_records == 0
    assert sorted(record["number"][0] for record in kept + dropped) == list(range(len(source)))
    assert all(record == source[record["number"][0]] for record in dropped)
    if mode != "drop":
        assert all({-7, 5000} & set(record["input_ids"]) and unknown is None for record in dropped)
    for record in kept:
        original = source[record["number"][0]]
        assert tokens_of(record) == tokens_of(original, unknown)
        assert {len(record[name]) for name in record if name != "number"} == {len(record["input_ids"])}
        padding = [id_ for id_, bit in zip(record["input_ids"], record["attention_mask"]) if not bit]
        expected = {"strip": [], "pad": [family.pad], "unknown": [unknown], "drop": []}[mode]
        assert padding == expected * original["input_ids"].count(-1)


@pytest.mark.parametrize("pad", [0, 300])
def test_the_c_mends_under_masks_and_labels_as_the_batches_do(tmp_path, monkeypatch, pad):
    random, records = Random(pad), []
    for _ in range(400):
        words = [random.randrange(2, 400) for _ in range(random.randint(1, 9))]
        left, right = ([-1] * random.choice([0, 1, 3]) for _ in range(2))
        ids = random.choice([[*left, *words, 1, *right], [*left, *words, *right, 1]])
        record = {
            "input_ids": ids,
            "attention_mask": [int(id_ > 0) for id_ in ids],
            "labels": [id_ if id_ > 0 else -100 for id_ in ids],
        }
        odd = record[random.choice(["attention_mask", "labels"])]
        if random.random() < 0.4:
            odd[random.randrange(len(odd))] = random.choice([0, 1, -1, 128, 156])
        records.append({name: values for name, values in record.items() if values is not odd or random.random() < 0.9})
    write(tmp_path / "in" / "a.tfrecord", records)
    for name in ("", "python"):
        monkeypatch.setenv("T2T_GUARD_SCANNER", name)
        audit(tmp_path / "in", vocab_size=400, pad_id=pad, repair_dir=tmp_path / f"by-{name}", force=True)
    assert contents(tmp_path / "by-") == contents(tmp_path / "by-python")
    assert len(records_of(tmp_path / "by-" / "a.tfrecord")) > 300
