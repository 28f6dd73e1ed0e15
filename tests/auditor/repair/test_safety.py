"""Changes that would alter what a record means are refused, and what a repair does not touch stays the same."""

import gzip
import json
from datetime import datetime

import numpy as np
import pytest

from t2t_guard import AuditError, audit, load_rules
from tests.support import tfr
from tests.support.decoding import records_of
from tests.support.records import contents, flipped, write, write_vocab
from tests.support.stores import (
    STORES,
    TFRECORD,
    load_jsonl,
    load_megatron,
    pyarrow,
    token_records,
    write_jsonl,
    write_megatron,
    write_parquet,
)

IDS = {"pad_id": 0, "eos_id": 1}


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def repair(source, tmp_path):
    def run(**flags):
        report = audit(source, **{"vocab_size": 100, "repair_dir": tmp_path / "out", **flags})
        assert report.status == "clean"
        return tmp_path / "out"

    return run


@pytest.fixture
def refused(repair, tmp_path):
    def run(match, **flags):
        with pytest.raises(AuditError, match=match):
            repair(**flags)
        assert [path.name for path in tmp_path.iterdir()] == ["in"]

    return run


@pytest.fixture
def repaired(source, repair):
    def run(rows, **flags):
        write_jsonl(source / "train.jsonl", rows)
        return load_jsonl(repair(**flags) / "train.jsonl")

    return run


@pytest.mark.parametrize("name", ["history", "inputs"])
def test_padding_never_invents_an_item_0(source, refused, repair, name):
    write_jsonl(source / "train.jsonl", [{name: [7, 0, 9, -1, -1]}] * 3)
    refused("0 is a word.*--pad_id N.*--repair_mode strip", vocab_size={name: 100})
    assert load_jsonl(repair(vocab_size={name: 100}, repair_mode="strip") / "train.jsonl")[0] == {name: [7, 0, 9]}


@pytest.mark.parametrize("name", ["input_ids", "chosen_ids"])
@pytest.mark.parametrize("flags", [{"pad_id": 9, "eos_id": 9}, {"pad_id": 9}, {}], ids=str)
def test_nothing_that_would_be_learned_is_written_as_padding(source, refused, name, flags):
    write_jsonl(source / "train.jsonl", [{name: [5, 6, 9, -1, -1]}] * 3)
    refused("--repair_mode strip", **flags)


@pytest.mark.parametrize("cover", [{"attention_mask": [1, 1, 0]}, {"labels": [5, 9, -100]}], ids=str)
def test_under_a_mask_or_labels_any_pad_id_will_do(source, repair, scanner, cover):
    write(source / "train.tfrecord", [{"input_ids": [5, 300, -1], **cover}] * 99 + [{"input_ids": [5, 300, -1]}])
    copy = repair(vocab_size=400, pad_id=300, eos_id=300)
    assert records_of(copy / "train.tfrecord") == [{"input_ids": [5, 300, 300], **cover}] * 99


@pytest.mark.parametrize(
    "beside",
    [
        {"seq_lengths": [2, 3]},
        {"prompt_length": 2},
        {"offset_mapping": [[0, 1], [1, 2], [0, 0], [0, 0], [2, 3]]},
        {"input_ids/ragged_row_lengths_0": [2, 3]},
        {"anything": 4},
        {"logprobs": [0.5, 0.25, 0.75, 0.125]},
        {"joined": [0.5] * 12, "prompt_ids": [7] * 7},
    ],
    ids=lambda beside: next(iter(beside)),
)
def test_nothing_moves_beside_a_feature_that_may_depend_on_it(source, refused, repair, beside):
    write_jsonl(source / "train.jsonl", [{"input_ids": [5, 6, -1, -1, 1], **beside}] * 3)
    refused(f"{next(iter(beside))} may depend.*--repair_mode pad", repair_mode="strip", **IDS)
    assert load_jsonl(repair(**IDS) / "train.jsonl") == [{"input_ids": [5, 6, 0, 0, 1], **beside}] * 3


def test_an_embedding_of_the_size_that_the_ids_are_padded_to_stays_whole(repaired):
    rows = [{"input_ids": [5, -1, -1, 1], "embedding": [row + place / 8 for place in range(4)]} for row in range(9)]
    assert repaired(rows, **IDS) == [{**row, "input_ids": [5, 0, 0, 1]} for row in rows]


def test_the_labels_of_a_translation_are_not_stripped_with_ids_of_their_length(source, refused):
    row = {"input_ids": [5, 6, 1, -1], "attention_mask": [1, 1, 1, 0], "labels": [70, 80, 90, 1]}
    write_jsonl(source / "train.jsonl", [row] * 3)
    refused("over a tenth.*--repair_mode pad may keep them", repair_mode="strip", **IDS)


def test_text_and_a_row_id_are_no_obstacle(repaired):
    rows = [
        {"inputs": [5, 6, -1, -1, 1], "text": "a b", "id": row, "idx": row, "serial": 900 - row} for row in range(3)
    ]
    assert repaired(rows) == [{**row, "inputs": [5, 6, 1, 0, 0]} for row in rows]


def left_padded(row):
    return [-1] * (1 + row % 3) + [5, 6, 7, 8, 9, 1]


@pytest.mark.parametrize("name", ["answer_token_id", "answer_label", "answer_labels", "entity_tags", "idx", "score"])
@pytest.mark.parametrize("missing", [0, 9999, float("nan")])
def test_no_name_makes_positions_harmless(source, refused, name, missing):
    rows = [{"input_ids": left_padded(row), name: 4 + row % 4 if row % 5 > 2 else missing} for row in range(40)]
    write_jsonl(source / "train.jsonl", [{**row, name: type(missing)(row[name])} for row in rows])
    refused(f"{name} may depend", repair_mode="strip", **IDS)


@pytest.mark.parametrize("cursor", [3, [3, 4]])
def test_constant_positions_hold_the_start_still(source, refused, cursor):
    rows = [{"inputs": [-1, -1, 5, 6, 7, *[8] * (row % 3), 1], "cursor": cursor} for row in range(40)]
    write_jsonl(source / "train.jsonl", rows)
    refused("cursor may depend", repair_mode="strip")


@pytest.mark.parametrize("name", ["tfrecord", "jsonl"])
def test_constant_positions_hold_still_a_record_outside_the_sample(source, tmp_path, name):
    rows = [{"inputs": [5, 6, 7, *[8] * (row % 3), 1], "cursor": [2]} for row in range(5000)]
    rows[4001]["inputs"] = [-1, 5, 6, 7, 1]
    (write_jsonl if name == "jsonl" else write)(source / f"train.{name}", rows)
    repair = audit(source, vocab_size=100, repair_dir=tmp_path / "out", repair_mode="strip").repair
    assert (repair.mended, repair.quarantined) == (0, 1)


def test_the_name_id_does_not_make_positions_row_numbers(source, refused):
    write_jsonl(source / "train.jsonl", [{"inputs": left_padded(row), "id": 3 * row % 7} for row in range(40)])
    refused("id may depend", repair_mode="strip")


def test_what_points_from_the_targets_into_the_inputs_holds_them_still(source, refused):
    rows = [{"inputs": left_padded(row), "targets": [7, 8, 1][row % 2 :]} for row in range(40)]
    write_jsonl(source / "train.jsonl", [{**row, "copied": [4, 5, 6][: len(row["targets"])]} for row in rows])
    refused("copied may depend", repair_mode="strip")


@pytest.mark.parametrize(("mode", "end"), [("pad", [1, 0, 0]), ("strip", [1])])
def test_a_class_is_no_obstacle_where_no_id_that_it_could_point_at_moves(repaired, mode, end):
    words = [5, 6, 7, 8, 9]
    rows = [{"inputs": [*words, -1, -1, 1], "topic": row % 5, "key": 7 * row % 40} for row in range(40)]
    assert repaired(rows, repair_mode=mode) == [{**row, "inputs": words + end} for row in rows]


@pytest.mark.parametrize("name", ["tfrecord", "parquet"])
@pytest.mark.parametrize("mode", ["pad", "strip"])
@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ([0], [6]),
        ([float("nan")], [6.0]),
        ([2], [6]),
        ([1, 1], [3, 4]),
        ([0.5, 0.25], [0.5] * 7),
        ([1, 0], [1, 0, 0, 1, 0, 0, 1]),
    ],
    ids=["a flag", "mostly missing", "a constant", "lengths", "floats", "a mask"],
)
def test_a_record_that_is_unlike_the_sample_keeps_its_ids_in_place(source, repair, name, mode, usual, odd):
    ids, odd_row = [5, 6, 7, 8, -1, -1, 1], 40
    rows = [{"inputs": [9] * (row % 2) + ids, "beside": usual} for row in range(1000)]
    rows[odd_row] = {"inputs": ids, "beside": odd}
    store = TFRECORD._replace(load=records_of) if name == "tfrecord" else STORES[name]
    store.written(source, rows)
    copy = store.load(repair(repair_mode=mode) / store.name)
    assert [row["inputs"] for row in copy if row["beside"] == odd] == [[5, 6, 7, 8, 0, 0, 1]] * (mode == "pad")
    assert sum(row["inputs"][-3:] in ([1, 0, 0], [7, 8, 1]) for row in copy) == len(rows) - 1


def test_only_the_records_whose_number_could_point_past_their_words_stay_as_they_lie(source, repair, scanner):
    rows = [{"inputs": [5] * (9 if row % 7 else 3) + [-1, -1, 1], "topic": [row % 5]} for row in range(70)]
    write(source / "train.tfrecord", rows)
    ends = [[0, 0, 1] if row % 7 == 0 and row % 5 == 4 else [1, 0, 0] for row in range(70)]
    assert [row["inputs"][-3:] for row in records_of(repair() / "train.tfrecord")] == ends


def test_a_list_that_is_mostly_empty_moves_with_the_ids_where_it_is_not(repaired):
    rows = [{"inputs": left_padded(row), "marks": []} for row in range(20)]
    for row in rows[::2]:
        row["marks"] = [id_ / 4 for id_ in row["inputs"]]
    assert repaired(rows, repair_mode="strip")[2] == {"inputs": [5, 6, 7, 8, 9, 1], "marks": rows[2]["marks"][3:]}


@pytest.mark.parametrize("name", ["jsonl", "parquet", "arrow stream"])
@pytest.mark.parametrize(
    ("mode", "after"), [("pad", [[5, 6, 0, 0], [0, 0, 0, 1], [7, 1, 0, 0]]), ("strip", [[5, 6], [1], [7, 1]])]
)
def test_each_sequence_of_a_record_is_mended_alone(source, repair, name, mode, after):
    STORES[name].written(source, [{"input_ids": [[5, 6, -1, -1], [-1, -1, -1, 1], [7, -1, -1, 1]]}])
    assert STORES[name].load(repair(repair_mode=mode, **IDS) / STORES[name].name) == [{"input_ids": after}]


def test_so_is_each_of_an_array_and_of_a_sequence_example(source, repair):
    before, after = [[5, 6, -1, -1], [7, -1, -1, 1]], [[5, 6, 0, 0], [7, 1, 0, 0]]
    np.save(source / "a.npy", np.array([before]))
    write(source / "b.tfrecord", [tfr.sequence_example({}, {"input_ids": before})])
    copy = repair(**IDS)
    assert np.load(copy / "a.npy").tolist() == [after]
    assert (copy / "b.tfrecord").read_bytes()[12:-4] == tfr.sequence_example({}, {"input_ids": after})


def with_a_bad_row():
    records = token_records(100)
    records[7]["tokens"][3] = -7
    return records


@pytest.mark.parametrize(
    ("store", "names"),
    [
        ("npy", ["sentence1.npy", "sentence2.npy"]),
        ("npy", ["input_ids/train.npy", "labels/train.npy"]),
        ("megatron", ["p_text1_document.bin", "p_text2_document.bin"]),
        ("jsonl", ["train.src.jsonl", "train.tgt.jsonl"]),
        ("jsonl", ["sentence_1.jsonl", "sentence_2.jsonl"]),
        ("parquet", ["en/part-0.parquet", "de/part-0.parquet"]),
    ],
)
def test_no_record_is_dropped_from_one_of_two_parallel_files(source, refused, repair, store, names):
    for name, records in zip(names, (with_a_bad_row(), token_records(100))):
        (source / name).parent.mkdir(exist_ok=True)
        STORES[store].write(source / name, records)
    refused("may line up with.*--unknown_id")
    assert len(STORES[store].load(repair(unknown_id=3) / names[0])) == 100


@pytest.mark.parametrize(
    "names", [["part-1.jsonl", "part-2.jsonl"], ["web_0.jsonl", "web_1.jsonl"], ["train.jsonl", "test.jsonl"]]
)
def test_shards_and_splits_of_one_size_are_not_parallel(source, repair, names):
    for name, records in zip(names, (with_a_bad_row(), token_records(100))):
        write_jsonl(source / name, records)
    assert len(load_jsonl(repair() / names[0])) == 99


def test_raw_text_with_as_many_lines_may_be_parallel_until_it_is_excluded(source, refused, repair):
    write_jsonl(source / "tokens.jsonl", with_a_bad_row())
    write_jsonl(source / "raw.jsonl", [{"text": "a b"}] * 100)
    refused("raw.jsonl.*--exclude")
    assert len(load_jsonl(repair(exclude=["raw.jsonl"]) / "tokens.jsonl")) == 99


def test_so_may_a_text_that_is_too_large_to_be_copied(source, refused):
    write_jsonl(source / "tokens.jsonl", with_a_bad_row())
    with open(source / "raw.txt", "wb") as text:
        text.write((b"a word " * 9 + b"\n") * 99)
        text.truncate(2**28 + 1)
    refused("raw.txt.*--exclude")


def test_the_ignored_labels_of_neox_are_kept(source, repair):
    labels = [{"tokens": [-100] * 5 + record["tokens"][5:]} for record in token_records(100)]
    write_megatron(source / "p_text_document.bin", with_a_bad_row())
    write_megatron(source / "p_label_document.bin", labels)
    assert load_megatron(repair(repair_mode="unknown", unknown_id=3) / "p_label_document.bin") == labels


def test_minus_100_is_never_mapped_to_the_unknown_id(repaired):
    rows = [{"tokens": [-100, -100, 5, 6]}, {"tokens": [5, 6, -100]}, {"tokens": [5, -1, 6]}]
    assert repaired(rows, repair_mode="unknown", unknown_id=3, force=True) == [{"tokens": [5, 3, 6]}]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def test_rows_that_failed_a_checksum_never_get_a_new_one(source, refused):
    content = gzip.compress(lines(token_records(100)), 0)
    write(source / "train.jsonl.gz", flipped(content, content.index(b"23"), 1))
    refused("fails its checksum", force=True)


def test_a_cut_compressed_file_needs_force(source, refused, repair):
    content = gzip.compress(lines(token_records(1000)), 0)
    write(source / "train.jsonl.gz", content[: len(content) // 5])
    refused("is cut.*--force")
    assert load_jsonl(repair(force=True) / "train.jsonl.gz")[:150] == token_records(150)


def test_a_few_bad_rows_of_a_compressed_file_are_a_small_loss(repair, source):
    write_jsonl(source / "train.jsonl.gz", [{"tokens": [5, -7 if row % 50 == 0 else 6, 1] * 9} for row in range(1000)])
    assert len(load_jsonl(repair() / "train.jsonl.gz")) == 980


def leaky_table(**columns):
    return pyarrow().table({"input_ids": [[5, 6, -1, -1], [5, -7, 6, 1], [7, 8, 9, 1]], **columns})


@pytest.mark.parametrize("time", [datetime(9999, 12, 31, 1, 2, 3, 4), 1_600_000_000_123_456_789], ids=str)
def test_int96_times_and_the_footers_metadata_stay(source, repair, time):
    pa, pq, unit = pyarrow(), pytest.importorskip("pyarrow.parquet"), "ns" if isinstance(time, int) else "us"
    table = leaky_table(until=pa.array([time] * 3, pa.timestamp(unit)))
    with pq.ParquetWriter(source / "a.parquet", table.schema, use_deprecated_int96_timestamps=True) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"written by": "Spark"})
    old, new = (
        pq.ParquetFile(folder / "a.parquet", coerce_int96_timestamp_unit=unit)
        for folder in (source, repair(force=True, **IDS))
    )
    assert new.read()["until"].equals(table["until"][:2])
    assert (new.metadata.metadata, new.schema) == (old.metadata.metadata, old.schema)


@pytest.mark.parametrize("name", ["parquet", "arrow stream"])
def test_tensors_and_nanoseconds_in_a_struct_stay(source, repair, refused, name):
    pa, store = pyarrow(), STORES[name]
    ids = np.array(leaky_table()["input_ids"].to_pylist())
    times = pa.array([1_600_000_000_123_456_789] * 3, pa.timestamp("ns"))

    def table_of(ids):
        tensor = pa.FixedShapeTensorArray.from_numpy_ndarray(ids)
        encoded = pa.StructArray.from_arrays([pa.array(ids.tolist()), times], ["input_ids", "at"])
        return pa.table({"tokens": tensor, "enc": encoded}).replace_schema_metadata({"by": "us"})

    store.written(source, table_of(ids))
    refused("--repair_mode pad", repair_mode="strip", force=True, **IDS)
    path = repair(force=True, **IDS) / store.name
    copy = pa.parquet.read_table(path) if name == "parquet" else pa.ipc.open_stream(path.read_bytes()).read_all()
    assert copy.equals(table_of(ids.clip(0)).take([0, 2])) and copy.schema.metadata == {b"by": b"us"}


def test_files_without_a_fault_are_copied_byte_for_byte(source, repair):
    write_jsonl(source / "train.jsonl", with_a_bad_row())
    write_jsonl(source / "valid.jsonl.gz", token_records(9))
    write_megatron(source / "test.bin", token_records(8))
    np.save(source / "train_idx.npy", np.arange(5))
    before = {name: content for name, content in contents(source).items() if name != "train.jsonl"}
    assert before.items() <= contents(repair()).items()


@pytest.mark.parametrize(
    ("before", "flags", "after"),
    [
        ({"labels": [5, 6, -1], "attention_mask": [1, 1, 0]}, {}, {"labels": [5, 6, -100]}),
        ({"labels": [-1, 6, 7], "loss_mask": [0, 1, 1]}, {}, {"labels": [-100, 6, 7]}),
        ({"labels": [-1, 6, 7]}, {"repair_mode": "unknown"}, {"labels": [-100, 6, 7]}),
        ({"input_ids": [5, 6, -1], "labels": [5, 6, -1]}, {}, {"input_ids": [5, 6, 0], "labels": [5, 6, -100]}),
        ({"segment_ids": [0, 1, -1], "input_mask": [1, 1, 0]}, {}, {"segment_ids": [0, 1, 0]}),
    ],
)
def test_minus_one_beside_the_ids_is_mended_where_it_is_certain(repaired, before, flags, after):
    row = {"input_ids": [5, 6, 7], **before}
    assert repaired([row] * 3, **flags) == [{**row, **after}] * 3


def test_and_not_where_it_is_not(source, refused):
    write_jsonl(source / "train.jsonl", [{"input_ids": [5, 6, 7], "labels": [-1, 6, 7], "input_mask": [1, 1, 0]}] * 3)
    refused("would lose over a tenth")


@pytest.mark.parametrize("name", ["train.tfrecord", "train.jsonl"])
@pytest.mark.parametrize(("feature", "values"), [("labels", [-100, 6, 1]), ("loss_mask", [0, 1, 1])])
def test_strict_drops_records_with_nothing_to_learn(source, repair, name, feature, values):
    rows = [{"input_ids": [5 + row, 6, 1], feature: values if row else values[:1] * 3} for row in range(20)]
    (write_jsonl if name.endswith("jsonl") else write)(source / name, rows)
    assert (load_jsonl if name.endswith("jsonl") else records_of)(repair(strict=True) / name) == rows[1:]


def test_a_copy_that_is_still_faulty_never_takes_its_name(source, refused):
    """Labels are held to the ids' length only if most have it, which is so once the first rows are dropped."""
    good, short = ({"input_ids": [5, 6, 7], "labels": labels} for labels in ([60, 61, 62], [60, 61]))
    write_jsonl(source / "train.jsonl", [{**short, "input_ids": [5, -7, 7]}] * 9 + [good] * 73 + [short] * 18)
    refused("would still have 18 bad records")


def test_our_own_files_are_hidden_among_files_that_loaders_gather(source, repair, tmp_path):
    write_parquet(source / "part-0.parquet", with_a_bad_row())
    vocabulary = write_vocab(tmp_path / "elsewhere", name="words.txt")
    copy = repair(vocab_size=None, vocab_file=vocabulary, write_manifest=True)

    assert sorted(path.name for path in copy.iterdir()) == [".t2t_guard", "part-0.parquet"]
    own = ["manifest.part.json", "repair-log.jsonl", "t2t_guard_quarantine", "words.txt"]
    assert sorted(path.name for path in (copy / ".t2t_guard").iterdir()) == own
    assert [audit(path).status for path in (copy, copy / "part-0.parquet")] == ["clean"] * 2
    assert [load_rules(path)["tokens"].vocab_size for path in (copy, copy / "manifest.part.json")] == [100] * 2
    with pytest.raises(AuditError, match="holds a finished repair"):
        repair()


def test_a_manifest_in_its_released_place_still_opens_and_a_repair_moves_it(source, repair):
    write_jsonl(source / "train.jsonl", token_records(100))
    audit(source, vocab_size=100, write_manifest=True)
    (source / ".t2t_guard/manifest.train.json").rename(source / "manifest.train.json")
    audit(source, vocab_size=100, write_manifest=True)
    assert sorted(contents(source)) == ["manifest.train.json", "train.jsonl"]
    assert load_rules(source)["tokens"].vocab_size == 100

    write_jsonl(source / "train.jsonl", with_a_bad_row())
    copy = repair(vocab_size=None)
    assert sorted(path.name for path in copy.iterdir()) == [".t2t_guard", "train.jsonl"]
    write_jsonl(copy / "train.jsonl", token_records(100))
    assert audit(copy).counts == {"stale_data": 1}
