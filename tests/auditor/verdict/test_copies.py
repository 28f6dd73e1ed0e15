"""Shards that are copies, and held-out records that are in training."""

import gzip
import random
import re

import numpy as np
import pytest

from t2t_guard import audit
from t2t_guard.auditor.run import tasks
from tests.support import stores, tfr
from tests.support.records import flipped, framed, write

FLAGS = {"vocab_size": 5000}
FIX = " Leave such records out of one of the splits; --max_findings 0 names them all."
EVERY_STORE = {"tfrecord": stores.TFRECORD, **stores.STORES}


def ids(chance, length=None):
    return [chance.randrange(2, 5000) for _ in range(length or chance.randrange(20, 150))] + [1]


def documents(count, seed, length=None):
    chance = random.Random(seed)
    return [{"tokens": ids(chance, length)} for _ in range(count)]


def pairs(count, seed):
    chance = random.Random(seed)
    return [{"inputs": ids(chance), "targets": ids(chance)} for _ in range(count)]


def write_all(folder, files, writer=stores.write_tfrecord):
    for name, records in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        writer(folder / name, records)
    return folder


def found(report, kind):
    assert all(one.severity == "warning" for one in report.findings if one.kind == kind)
    return [(one.file.rpartition("/")[2], one.record, one.message) for one in report.findings if one.kind == kind]


def copies(folder, **flags):
    report = audit(folder, **{**FLAGS, **flags})
    return [(name, message.split(". ")[0]) for name, _, message in found(report, "duplicate_shard")]


def overlaps(source, **flags):
    return found(audit(source, **{**FLAGS, **flags}), "split_overlap")


def test_four_megatron_shards_with_the_same_documents(tmp_path):
    same, names = documents(50, 0), [f"corpus_{index}_text_document.bin" for index in range(5)]
    files = {name: random.Random(name).sample(same, 50) for name in names[:4]}
    write_all(tmp_path, {**files, names[4]: documents(50, 1)}, stores.write_megatron)

    assert copies(tmp_path) == [(name, f"It holds the same 50 records as {names[0]}") for name in names[1:4]]
    assert audit(tmp_path, **FLAGS).status == "clean"
    assert audit(tmp_path, ignore="duplicate_shard", **FLAGS).counts == {}


@pytest.mark.parametrize("store", EVERY_STORE)
def test_every_store_shows_both(tmp_path, store):
    name, writer, _, options = EVERY_STORE[store]
    ending, (first, second) = name[len("train") :], (documents(300, seed, 120) for seed in (0, 1))
    held_out = [*documents(7, 2, 120), second[250], first[3], second[0]]
    files = {"train-0": first, "train-1": second, "train-2": first, "validation": held_out}
    write_all(tmp_path, {n + ending: one for n, one in files.items()}, lambda *a: writer(*a, **(options or {})))

    assert copies(tmp_path) == [(f"train-2{ending}", f"It holds the same 300 records as train-0{ending}")]
    assert overlaps(tmp_path) == [
        (
            f"validation{ending}",
            7,
            "3 of 10 records of validation (30%) are also in training, with the same tokens. "
            f"This one is record 250 of train-1{ending}.{FIX}",
        ),
        (f"validation{ending}", 8, f"It is record 3 of train-0{ending}."),
        (f"validation{ending}", 9, f"It is record 0 of train-1{ending}."),
    ]


def test_a_row_id_and_the_order_of_features_hide_nothing_but_other_targets_are_no_copy(tmp_path, scanner):
    train = pairs(40, 0)
    again = [{"id": [n], "targets": one["targets"], "inputs": one["inputs"]} for n, one in enumerate(train)]
    crossed = [{**one, "targets": other["targets"]} for one, other in zip(train, train[1:] + train[:1])]
    swapped = {"inputs": train[0]["targets"], "targets": train[0]["inputs"]}
    shards = {f"p-train-0000{n}-of-00003": one for n, one in enumerate([train, crossed, again])}
    near = {**train[5], "targets": [*train[5]["targets"][:-2], 7, 1]}
    other = {**train[1], "targets": train[9]["targets"]}
    write_all(tmp_path, {**shards, "p-dev-00000-of-00001": [other, swapped, near, again[30]]})

    assert [name for name, _ in copies(tmp_path)] == ["p-train-00002-of-00003"]
    ((_, record, message),) = overlaps(tmp_path)
    assert record == 3
    assert message.startswith("1 of 4 records of p-dev (25%) is also in training, with the same inputs and targets.")


SPELLINGS = {
    "unpacked": tfr.UNPACKED,
    "padded": tfr.Spelling(value_width=3),
    "reversed": tfr.Spelling(value_first=True),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("odd", ["train", "dev"])
def test_any_spelling_of_the_ids_matches(tmp_path, scanner, spelling, odd):
    for split, records in {"train": pairs(20, 0), "dev": pairs(5, 0)}.items():
        spelled = [tfr.example(one, SPELLINGS[spelling] if split == odd else tfr.CANONICAL) for one in records]
        write(tmp_path / f"p-{split}-00000-of-00001", spelled)
    assert overlaps(tmp_path)[0][2].startswith("5 of 5 records")


@pytest.mark.parametrize("train", ["tfrecord", "megatron", "jsonl"])
@pytest.mark.parametrize("test", ["tfrecord", "datatrove"])
def test_splits_may_be_in_different_stores(tmp_path, scanner, train, test):
    EVERY_STORE[train].written(tmp_path, documents(200, 0))
    EVERY_STORE[test].write(tmp_path / EVERY_STORE[test].name.replace("train", "test"), documents(9, 0))
    assert overlaps(tmp_path)[0][2].startswith("9 of 9 records")


def test_the_report_is_the_same_in_parts_and_bundles_and_past_damage(tmp_path, monkeypatch, scanner):
    train = pairs(600, 0)
    small = {f"p-train-{n:05d}-of-00030": pairs(3, 100 + n) for n in range(2, 30)}
    write_all(tmp_path, {**small, "p-train-00000-of-00030": train[:300]})
    write(tmp_path / "p-train-00001-of-00030", flipped(framed(*train[300:]), 50))
    for name, held_out in {"dev": train[290], "test": train[590], "dev2": pairs(3, 120)[2]}.items():
        write(tmp_path / f"p-{name[:4].strip('2')}-0000{int(name == 'dev2')}-of-00002", [held_out])
    whole = audit(tmp_path, workers=1, **FLAGS)
    monkeypatch.setattr(tasks, "MIN_PART_BYTES", 5000)

    assert audit(tmp_path, workers=2, **FLAGS) == whole
    (_, _, of_dev), (_, _, in_small_shard), (_, _, of_test) = found(whole, "split_overlap")
    assert of_dev.startswith("2 of 2") and of_dev.endswith(f"record 290 of p-train-00000-of-00030.{FIX}")
    assert in_small_shard == "It is record 2 of p-train-00020-of-00030."
    assert of_test.endswith(f"record 290 of p-train-00001-of-00030.{FIX}")


def test_records_that_share_a_prompt_and_padding_are_told_apart(tmp_path, scanner):
    prompt = ids(random.Random(0), 200)
    rows = [{"tokens": [*prompt, 2 + n, 1, *[0] * 100]} for n in range(400)]
    write_all(tmp_path, {"train.bin": rows[:300], "val.bin": rows[298:]}, stores.write_megatron)
    assert overlaps(tmp_path)[0][2].startswith("2 of 102 records")


def test_records_so_short_that_they_match_by_chance_are_not_compared(tmp_path, scanner):
    thanks = {"tokens": [101, 4067, 2017, 1012, 102, *[0] * 60]}
    write_all(tmp_path / "a", {"train-0.tfrecord": [thanks] * 50, "train-1.tfrecord": [thanks] * 50})
    write_all(tmp_path / "a", {"train-2.tfrecord": documents(5, 0), "dev.tfrecord": [thanks]})
    chance = random.Random(0)
    bits = [{"tokens": [chance.choice((2, 3)) for _ in range(40)]} for _ in range(20)]
    write_all(tmp_path / "b", {"train.tfrecord": bits, "dev.tfrecord": bits[:2]})
    assert not overlaps(tmp_path) and not copies(tmp_path)

    write_all(tmp_path / "a", {"dev.tfrecord": [thanks, *documents(1, 0)]})
    assert overlaps(tmp_path)[0][2].endswith(f"Of the others, 1 is too short to compare.{FIX}")


PAIRED = [
    ("train/data-00000-of-00001", "validation/data-00000-of-00001"),
    ("c4-train.00001", "c4-validation.00001"),
    ("train_sft", "test_sft"),
    ("wiki_train", "heldout"),
    ("fold1/train", "fold1/val"),
]
APART = [
    ("a-train-00000-of-00001", "b-dev-00000-of-00001"),
    ("mnli/train", "rte/validation"),
    ("fold0/train", "fold1/val"),
    ("train_fold0", "val_fold1"),
    ("train_val", "val"),
    ("train", "train_eval"),
    ("dev", "test"),
    ("train_input_ids", "train_labels"),
    ("epoch_0", "epoch_1"),
    ("v1/train", "v2/train"),
    ("a-dev-00000-of-00001", "a2-dev-00000-of-00001"),
]


@pytest.mark.parametrize("names", PAIRED + APART, ids="+".join)
def test_names_say_what_is_compared(tmp_path, names):
    write_all(tmp_path, {f"{name}.tfrecord": documents(10, 0) for name in names})
    assert audit(tmp_path, **FLAGS).counts == ({"split_overlap": 10} if names in PAIRED else {})


def test_a_backup_is_only_a_stray_file(tmp_path):
    write_all(tmp_path, {f"p-train-00000-of-00001{ending}": pairs(10, 0) for ending in ("", ".bak", ".gz")})
    path = tmp_path / "p-train-00000-of-00001.gz"
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert audit(tmp_path, **FLAGS).counts["stray_file"] == 2 and not copies(tmp_path)


def test_parallel_arrays_and_text_that_is_masked_again_are_no_copies(tmp_path):
    for name in ("input_ids.npy", "labels.npy"):
        stores.write_npy(tmp_path / name, documents(20, 0, 40))
    for seed in (0, 1):
        chance = random.Random(seed)
        masked = [[103 if chance.random() < 0.15 else id_ for id_ in one["tokens"]] for one in documents(20, 0)]
        write(tmp_path / f"bert-{seed}.tfrecord", [{"input_ids": one} for one in masked])
    assert not copies(tmp_path)


def test_two_recordings_of_one_sentence_are_no_copies(tmp_path):
    for seed, split in enumerate(("train", "dev")):
        spoken = [{"waveforms": [0.5, seed + 0.25], "targets": one["tokens"]} for one in documents(5, 0)]
        write(tmp_path / f"p-{split}-00000-of-00001", spoken)
    report = audit(tmp_path, **FLAGS)
    assert not report.counts
    assert "No records of p-dev were sought in p-train, since ids alone do not tell its records apart." in report.notes


def test_streams_are_compared_whole(tmp_path, scanner):
    same, other = (np.random.RandomState(seed).randint(0, 5000, 50_000) for seed in (0, 1))
    late = np.append(same[:-2], same[:-3:-1])
    files = {"train_0": same, "train_1": other, "train_2": same, "train_3": late, "val_0": other}
    write_all(tmp_path, {f"web_{name}.bin": one for name, one in files.items()}, stores.write_llmc)

    assert copies(tmp_path) == [("web_train_2.bin", "It holds the same 50,000 ids as web_train_0.bin")]
    assert overlaps(tmp_path) == [("web_val_0.bin", None, "All its 50,000 ids are in training, as web_train_1.bin.")]
    assert any("a stream has none" in note for note in audit(tmp_path, **FLAGS).notes)


def test_splits_with_other_features_are_said_not_to_be_compared(tmp_path):
    inputs = [{"inputs": one["inputs"]} for one in pairs(3, 0)]
    write_all(tmp_path, {"train.jsonl": pairs(9, 0), "test.jsonl": inputs}, stores.write_jsonl)
    assert "No records of test were sought in train, since their features differ." in audit(tmp_path, **FLAGS).notes


@pytest.mark.parametrize("is_in_memory", [False, True])
def test_past_the_cap_the_report_says_what_was_compared(tmp_path, monkeypatch, scanner, is_in_memory):
    monkeypatch.setattr("t2t_guard.auditor.plan.copies.MAX_HELD_OUT", 8)
    splits = {"train": pairs(30, 0), "dev": pairs(30, 0)[6:26][::-1]}
    source = splits if is_in_memory else write_all(tmp_path, {f"{n}.tfrecord": one for n, one in splits.items()})
    report = audit(source, **FLAGS)

    assert found(report, "split_overlap")[0][2].startswith("8 of the first 8 records of dev (100%)")
    assert any(note.startswith("Only the first 8 of the 20 records") for note in report.notes)


def test_splits_in_memory_are_read_once(scanner):
    splits = {"train": iter(pairs(3000, 0)), "validation": iter([*pairs(3, 1), pairs(3000, 0)[2999]])}
    report = audit(splits, **FLAGS)

    assert [one.name for one in report.datasets] == ["train", "validation"]
    message = "1 of 4 records of validation (25%) is also in training, with the same inputs and targets."
    assert found(report, "split_overlap") == [("validation", 3, f"{message} This one is record 2999 of train.{FIX}")]


@pytest.mark.parametrize("flags", [{"exclude": "dev*"}, {"ignore": "split_overlap"}], ids=str)
def test_good_shards_are_read_once_where_no_overlap_is_sought(tmp_path, monkeypatch, flags):
    write_all(tmp_path, {f"{name}.tfrecord": pairs(50, name) for name in ("train-0", "train-1", "dev")})
    done, run_task = [], tasks.run_task
    monkeypatch.setattr("t2t_guard.auditor.run.bundles.run_task", lambda t, *a: done.append(t) or run_task(t, *a))
    report = audit(tmp_path, **FLAGS, **flags)

    assert [task.search for task in done] == [None] * len(report.files)


def test_the_audit_of_a_repaired_copy_shows_both(tmp_path):
    train = [{"inputs": [5000, 1], "targets": [2, 1]}, *pairs(20, 0)]
    files = {"train-0.tfrecord": train, "train-1.tfrecord": train[1:], "dev.tfrecord": train[4:5]}
    report = audit(write_all(tmp_path / "data", files), repair_dir=tmp_path / "out", repair_mode="drop", **FLAGS)

    assert report.counts == {"duplicate_shard": 1, "split_overlap": 1}
    assert found(report, "split_overlap")[0][2].endswith(f"record 3 of train-0.tfrecord.{FIX}")


@pytest.mark.parametrize("held_out", ["bytes", "integers"])
def test_ids_in_bytes_are_compared_as_ids(tmp_path, scanner, held_out):
    def packed(records):
        return [{"input_ids": [np.array(one["tokens"], "<i4").tobytes()]} for one in records]

    dev = packed(documents(4, 0)) if held_out == "bytes" else [{"input_ids": one["tokens"]} for one in documents(4, 0)]
    write_all(tmp_path, {"train.tfrecord": packed(documents(30, 0)[1:]), "dev.tfrecord": dev})
    assert overlaps(tmp_path, dtype="int32")[0][2].startswith("3 of 4 records")


@pytest.mark.parametrize("store", ["tfrecord", "megatron", "arrow stream", "jsonl"])
@pytest.mark.parametrize("odd_length", [None, 2, 300], ids=["all short", "some tiny", "some long"])
def test_no_copy_is_lost_among_many_short_records(tmp_path, scanner, store, odd_length):
    chance, own = random.Random(0), EVERY_STORE[store]
    lengths = [odd_length if odd_length and n % 450 == 7 else chance.randrange(14, 40) for n in range(6000)]
    train = [{"tokens": ids(chance, length)} for length in lengths]
    copied = [n for n in range(5999, 0, -61) if len(train[n]["tokens"]) > 12]
    own.write(tmp_path / own.name, train)
    own.write(tmp_path / own.name.replace("train", "dev"), [*documents(30, 1, 20), *(train[n] for n in copied)])
    named = [(record, int(re.findall(r"record (\d+) of", text)[0])) for _, record, text in overlaps(tmp_path)]
    assert named == list(enumerate(copied, 30))


def test_ids_of_every_size_hash_alike_as_varints_and_in_columns(tmp_path, scanner):
    chance = random.Random(0)
    sizes = [sign * (2**bits - less) for bits in range(1, 63) for less in (0, 1) for sign in (1, -1)]
    rows = [{"tokens": chance.choices(sizes, k=length)} for length in (*range(20, 90), 700, 3000)]
    stores.write_tfrecord(tmp_path / "dev.tfrecord", rows)
    stores.write_jsonl(tmp_path / "train.jsonl", rows)
    assert audit(tmp_path, **FLAGS).counts["split_overlap"] == len(rows)


def test_leaving_out_the_records_that_are_named_ends_the_overlap(tmp_path):
    train, dev = documents(300, 0), [*documents(5, 1), *documents(300, 0)[::2]]
    report = audit(write_all(tmp_path, {"train.tfrecord": train, "dev.tfrecord": dev}), max_findings=0, **FLAGS)
    named = {one.record for one in report.findings}
    write_all(tmp_path, {"dev.tfrecord": [one for number, one in enumerate(dev) if number not in named]})
    assert (report.counts, audit(tmp_path, **FLAGS).counts) == ({"split_overlap": 150}, {})


def test_many_records_in_training_crowd_out_no_other_finding(tmp_path):
    same = documents(150, 0)
    report = audit(write_all(tmp_path, {f"{n}.tfrecord": same for n in ("dev", "train-0", "train-1")}), **FLAGS)
    assert len(report.findings) == 100 and "train-1.tfrecord  duplicate_shard" in str(report)


def test_a_held_out_split_without_a_train_is_said_not_to_be_compared(tmp_path):
    files = {f"{name}_text_document.bin": documents(9, 0) for name in ("pile", "pile_valid")}
    report = audit(write_all(tmp_path / "corpus", files, stores.write_megatron), **FLAGS)
    assert any("of pile_valid_text_document were sought in pile_text_document." in note for note in report.notes)
    files = {f"{name}.tfrecord": documents(9, name) for name in ("web", "books")}
    assert not any("sought" in note for note in audit(write_all(tmp_path / "test", files), **FLAGS).notes)
