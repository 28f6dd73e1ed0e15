"""Arrow and Parquet: types, Hugging Face's folders, and damage."""

import json
import shutil
import struct

import numpy as np
import pytest

from t2t_guard import AuditError, audit
from tests.support.records import causes, flipped, places, run_audit
from tests.support.shared import shared_path
from tests.support.stores import (
    STORES,
    kinds,
    load_arrow,
    load_parquet,
    pyarrow,
    token_records,
    write_arrow,
    write_jsonl,
    write_parquet,
    write_saved_dataset,
)

pa = pyarrow()
END_MARKER = b"\xff\xff\xff\xff\0\0\0\0"
ROWS = [[2 + row, 3, 4, 1] for row in range(30)]
ROWS[9], ROWS[20] = [5, 100, 6, 1], [5, 1, -1, -1]
IDS = pa.list_(pa.int32())


@pytest.fixture(params=["arrow stream", "arrow file", "parquet", "in pieces", "in compressed pieces"])
def store(request, monkeypatch):
    if "pieces" not in request.param:
        return STORES[request.param]
    request.getfixturevalue("small_pieces")
    monkeypatch.setattr("t2t_guard.auditor.formats.arrow.ipc.WHOLE_BATCH_BYTES", 0)
    return STORES["arrow stream"]._replace(
        options={"rows": 25, "compression": "lz4" if "comp" in request.param else None}
    )


def audit_table(store, folder, columns, **flags):
    return audit(store.written(folder, pa.table(columns)).parent, **{"vocab_size": 100, **flags})


LAYOUTS = {
    "large": lambda: pa.array(ROWS, pa.large_list(pa.int64())),
    "fixed": lambda: pa.array(ROWS, pa.list_(pa.int8(), 4)),
    "nested": lambda: pa.array([[row[:1], [], row[1:]] for row in ROWS], pa.large_list(IDS)),
    "nested and fixed": lambda: pa.array([[row[:2], row[2:]] for row in ROWS], pa.list_(pa.list_(pa.int16(), 2), 2)),
    "sliced": lambda: pa.array([[-5] * 4, *ROWS, [-5] * 4], IDS)[1:-1],
    "sliced and fixed": lambda: pa.array([[-5] * 4, *ROWS], pa.list_(pa.int32(), 4))[1:],
    "struct": lambda: pa.array([{"note": "a", "input_ids": row} for row in ROWS]),
    "list of structs": lambda: pa.array([[{"role": "a", "input_ids": row}] for row in ROWS]),
    "dictionary": lambda: pa.ListArray.from_arrays(range(0, 121, 4), pa.array(np.ravel(ROWS)).dictionary_encode()),
    "view": lambda: pa.array(ROWS, pa.list_view(pa.int32())),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_list_type_is_checked_and_repaired_in_its_own_type(layout, store, tmp_path):
    others = {"text": [f"text {row}" for row in range(30)], "kind": pa.array(["a", "b"] * 15).dictionary_encode()}
    columns = {**others, "none": pa.nulls(30), "input_ids": LAYOUTS[layout](), "weight": np.linspace(0, 1, 30)}
    try:
        report = audit_table(store, tmp_path / "data", columns)
    except pa.ArrowNotImplementedError:
        pytest.skip("pyarrow cannot write this type here")
    assert [(f.kind, f.record, f.position) for f in report.findings] == [
        ("id_too_large", 9, 1),
        ("padding_leak", 20, 2),
    ]
    if layout == "dictionary" and store is STORES["arrow file"]:  # Such a file can have only one dictionary.
        with pytest.raises(AuditError, match="--repair_mode drop"):
            audit(tmp_path / "data", vocab_size=100, pad_id=0, repair_dir=tmp_path / "copy")
        return
    assert audit(tmp_path / "data", vocab_size=100, pad_id=0, repair_dir=tmp_path / "copy").status == "clean"
    source = store.load(tmp_path / "data" / store.name)
    expected = [{**row, "input_ids": json.loads(json.dumps(row["input_ids"]).replace("-1", "0"))} for row in source]
    assert store.load(tmp_path / "copy" / store.name) == expected[:9] + expected[10:]


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "uint32", "int64", "uint64"])
def test_the_greatest_value_of_every_width_is_reported_as_it_is(dtype, store, tmp_path):
    top = int(np.iinfo(dtype).max)
    report = audit_table(
        store, tmp_path, {"input_ids": pa.array([[5, 1], [5, top]], pa.list_(pa.from_numpy_dtype(dtype)))}
    )
    assert [(finding.record, finding.value) for finding in report.findings] == [(1, top)]


@pytest.mark.parametrize("type_", [IDS, pa.list_(pa.int32(), 4)], ids=str)
def test_nulls_are_found_with_the_bad_ids_beside_them(type_, store, tmp_path):
    if store.name.endswith("parquet") and type_ != IDS:
        pytest.skip("some versions of pyarrow cannot read a null list of fixed size")
    rows = [*ROWS[:8], None, [5, None, 200, 1], *ROWS[:8]]
    report = audit_table(store, tmp_path / "data", {"input_ids": pa.array(rows, type_)})
    assert [(f.kind, f.record) for f in report.findings] == [("null_id", 8), ("null_id", 9), ("id_too_large", 9)]
    assert [f.message[:24] for f in report.findings[1:]] == ["input_ids[1] is null.", "input_ids[2] = 200 is no"]
    assert "null_values" in causes(report)
    audit(tmp_path / "data", vocab_size=100, repair_dir=tmp_path / "copy", unknown_id=3, force=True)
    assert store.load(tmp_path / "copy" / store.name) == [{"input_ids": row} for row in ROWS[:8] * 2]


def test_null_labels_are_a_fault_except_in_a_test_split(tmp_path):
    table = pa.table({"input_ids": ROWS[:8], "label": pa.nulls(8, pa.int64())})
    assert audit(write_parquet(tmp_path / "test.parquet", table), vocab_size=100).status == "clean"
    table = table.set_column(1, "label", pa.array([0, 1, 0, 1, 0, 1, 0, None]))
    assert places(audit(write_parquet(tmp_path / "train.parquet", table), vocab_size=100)) == [("null_id", 7)]


def test_ids_stored_as_floats_or_as_text_are_never_clean(store, tmp_path):
    report = audit_table(store, tmp_path / "floats", {"input_ids": [[5.0, 1.0]] * 3})
    assert (report.counts, causes(report)) == ({"wrong_kind": 3}, ["not_integers"])
    assert audit_table(store, tmp_path / "text", {"input_ids": ["[5, 1]"] * 3}).status == "incomplete"


def test_a_repair_keeps_floats_and_words_beside_their_ids(tmp_path):
    rows = [
        {"input_ids": [5] * n + [1], "weights": [0.5] * n + [2.0], "words": ["a"] * n + ["."]} for n in range(2, 30)
    ]
    rows[4] = {"input_ids": [5, -1, -1, 1], "weights": [0.5, 0.0, None, 2.0], "words": ["a", "", "", "."]}
    write_parquet(tmp_path / "train.parquet", pa.Table.from_pylist(rows).replace_schema_metadata({"by": "us"}))
    audit(tmp_path / "train.parquet", vocab_size=100, repair_dir=tmp_path / "copy", repair_mode="strip")
    assert load_parquet(tmp_path / "copy/train.parquet")[4] == {
        "input_ids": [5, 1],
        "weights": [0.5, 2.0],
        "words": ["a", "."],
    }
    assert pa.parquet.read_schema(tmp_path / "copy/train.parquet").metadata == {b"by": b"us"}


def test_lists_of_a_fixed_size_cannot_be_stripped(tmp_path):
    with pytest.raises(AuditError, match="--repair_mode pad"):
        columns = {"input_ids": LAYOUTS["fixed"]()}
        audit_table(STORES["parquet"], tmp_path / "data", columns, repair_dir=tmp_path / "copy", repair_mode="strip")


def test_a_stream_that_is_cut_anywhere_is_faulty(tmp_path):
    content = write_arrow(tmp_path / "train.arrow", token_records(21, 3)).read_bytes()
    between_batches = [at for at in range(8, len(content), 8) if content[at : at + 4] == END_MARKER[:4]]
    assert len(between_batches) == 4
    for size in [*between_batches, *range(64, len(content), 37)]:
        (tmp_path / "train.arrow").write_bytes(content[:size])
        assert kinds(audit(tmp_path, vocab_size=100)) == ["truncated_file"], size


@pytest.mark.parametrize("as_file", [False, True])
def test_a_repair_keeps_the_batches_before_a_cut_and_the_original(as_file, tmp_path):
    path, records = tmp_path / "data/train.arrow", token_records(140)
    content = write_arrow(path, records, as_file).read_bytes()
    path.write_bytes(content[: content.rindex(END_MARKER) - 50])
    assert audit(path.parent, vocab_size=100, repair_dir=tmp_path / "copy").status == "clean"
    assert load_arrow(tmp_path / "copy/train.arrow") == records[:133]
    assert (tmp_path / "copy/.t2t_guard/t2t_guard_quarantine/00000.original").read_bytes() == path.read_bytes()


def test_two_streams_in_one_file_are_faulty(tmp_path):
    path = write_arrow(tmp_path / "train.arrow", token_records())
    path.write_bytes(path.read_bytes() * 2)
    assert kinds(audit(tmp_path, vocab_size=100)) == ["trailing_data"]


def test_a_batch_with_bad_offsets_is_lost_alone(store, tmp_path):
    if store.name.endswith("parquet") or (store.options or {}).get("compression"):
        pytest.skip("its offsets are not stored as they are")
    path = store.written(tmp_path, token_records())
    path.write_bytes(path.read_bytes().replace(struct.pack("<2i", 24, 48), struct.pack("<2i", 49, 48), 1))
    report = audit(tmp_path, vocab_size=100)
    assert (places(report), report.records) == ([("corrupt_record", 0)], 60)
    assert report.features[0].ids == 24 * (60 - report.bad_records)


def test_state_json_chooses_the_shards_and_a_repair_leaves_the_rest_behind(tmp_path):
    bad = [{"tokens": row} for row in ROWS]
    write_saved_dataset(tmp_path / "data", bad, bad, bad)
    folder = write_saved_dataset(tmp_path / "data", token_records())
    write_arrow(folder / "cache-0123456789abcdef.arrow", bad)
    report = audit(folder, vocab_size=100)
    assert (report.status, report.findings, report.records) == ("clean", (), 60)
    assert sum(file.path.endswith(".arrow") for file in report.passed_over) == 4
    assert audit(str(folder / "*"), vocab_size=100).records == 60
    assert audit(folder / "cache-0123456789abcdef.arrow", vocab_size=100).status == "faulty"
    audit(folder, vocab_size=100, repair_dir=tmp_path / "copy")
    names = [".t2t_guard", "data-00000-of-00001.arrow", "dataset_info.json", "state.json"]
    assert sorted(path.name for path in (tmp_path / "copy").iterdir()) == names


def test_a_missing_shard_or_split_is_an_error_that_no_repair_hides(tmp_path):
    folder = write_saved_dataset(tmp_path / "data/train", token_records(), token_records()).parent
    (folder / "dataset_dict.json").write_text(json.dumps({"splits": ["train", "validation"]}))
    (folder / "train/data-00001-of-00002.arrow").unlink()
    report = audit(folder, vocab_size=100)
    assert (report.status, report.counts, causes(report)) == ("faulty", {"missing_shard": 2}, ["index_mismatch"] * 2)
    with pytest.raises(AuditError, match="This is gone"):
        audit(folder, vocab_size=100, repair_dir=tmp_path / "copy", force=True)


@pytest.mark.parametrize("state", ["", '{"_data_files": 3}', '{"_data_files": [{"filename": "../other.arrow"}]}'])
def test_a_state_file_that_lists_no_shards_leaves_the_audit_incomplete(state, tmp_path):
    (write_saved_dataset(tmp_path, token_records()) / "state.json").write_text(state)
    report = audit(tmp_path, vocab_size=100)
    assert (report.status, report.records) == ("incomplete", 60)


def test_parquets_page_checksums_are_verified_and_other_row_groups_are_still_read(tmp_path):
    options = {"write_page_checksum": True, "compression": "none", "use_dictionary": False}
    path = write_parquet(tmp_path / "train.parquet", token_records(140), **options)
    content = path.read_bytes()
    path.write_bytes(flipped(content, content.index(struct.pack("<2q", 2, 5)), 1))
    report = audit(path, vocab_size=100)
    assert (places(report), report.records, report.bad_records) == ([("corrupt_record", 0)], 140, 7)
    assert audit(path, vocab_size=100, repair_dir=tmp_path / "copy").repair.quarantined == 7
    assert load_parquet(tmp_path / "copy/train.parquet") == token_records(140)[7:]


def test_parquets_statistics_are_not_trusted(tmp_path):
    path = write_parquet(tmp_path / "train.parquet", token_records(), compression="none", use_dictionary=False)
    path.write_bytes(path.read_bytes().replace(struct.pack("<2q", 2, 5), struct.pack("<2q", 2, 500), 1))
    assert places(audit(path, vocab_size=100)) == [("id_too_large", 0)]


def test_a_sibling_that_is_cut_or_was_never_downloaded_is_faulty(tmp_path):
    content = write_parquet(tmp_path / "train-0.parquet", token_records()).read_bytes()
    (tmp_path / "train-1.parquet").write_bytes(content[:-1])
    (tmp_path / "train-2.parquet").write_text("version https://git-lfs.github.com/spec/v1\n")
    report = audit(tmp_path, vocab_size=100)
    assert (report.counts, causes(report)) == ({"truncated_file": 2}, ["not_downloaded", "unfinished_write"])


def test_a_schema_that_holds_a_pickle_is_not_unpickled(tmp_path):
    marker = tmp_path / "ran"
    pickled = f"cos\nmkdir\n(V{marker.as_posix()}\ntR.".encode()
    metadata = {b"ARROW:extension:name": b"arrow.py_extension_type", b"ARROW:extension:metadata": pickled}
    table = pa.table([pa.array(ROWS, IDS)], pa.schema([pa.field("input_ids", IDS, metadata=metadata)]))
    assert audit(write_arrow(tmp_path / "train.arrow", table), vocab_size=100).status != "clean"
    assert not marker.exists()


def test_a_last_batch_that_damage_turned_into_a_dictionary_is_not_passed_over(tmp_path):
    table = pa.table({"tokens": [[5, 1]] * 4, "kind": pa.array(["a"] * 4).dictionary_encode()})
    path = write_arrow(tmp_path / "train.arrow", table, rows=2)
    content = bytearray(path.read_bytes())
    start = content.rindex(b"\xff" * 4, 0, -8)
    assert content[start + 33] == 3
    content[start + 33] = 2
    path.write_bytes(content)
    assert audit(tmp_path, vocab_size=100).counts == {"corrupt_record": 1}


def loaded(path):
    try:
        table = pa.ipc.open_file(path.read_bytes()).read_all()
        table.validate(full=True)
    except (pa.ArrowException, OSError, UnicodeError):
        return None
    return table


def test_a_file_whose_footer_makes_pyarrow_fail_or_read_other_ids_is_not_clean(tmp_path):
    table = pa.table({"input_ids": pa.array([[200, 1]] * 4, pa.list_(pa.int32()))})
    path = write_arrow(tmp_path / "train.arrow", table, as_file=True, rows=2)
    content, harmful = path.read_bytes(), 0
    for at in range(len(content) - 10 - int.from_bytes(content[-10:-6], "little"), len(content)):
        for bit in (1, 8, 32):
            path.write_bytes(content[:at] + bytes([content[at] ^ bit]) + content[at + 1 :])
            read = loaded(path)
            if read is None or not read.equals(table.slice(0, len(read))):
                harmful += 1
                assert audit(path, vocab_size=300).status != "clean", (at, bit)
    assert harmful > 200


def test_a_text_column_of_another_length_than_its_batch_is_damage(tmp_path, scanner):
    path = write_arrow(tmp_path / "train.arrow", pa.table({"text": ["a", "b", "c"], "input_ids": [[5, 1]] * 3}))
    path.write_bytes(path.read_bytes().replace(struct.pack("<4q", 3, 0, 3, 0), struct.pack("<4q", 7, 0, 3, 0)))
    assert audit(tmp_path, vocab_size=100).counts == {"corrupt_record": 3}


@pytest.mark.parametrize("write", [write_arrow, write_parquet])
def test_nulls_are_left_out_of_a_feature_without_a_rule_and_are_faults_once_it_has_one(write, tmp_path):
    rows = [[None, 3, 9, None], [], [None], [4, None, 2]] * 5
    write(tmp_path / "train", pa.table({"input_ids": [[5, 1]] * 20, "word_ids": rows}))
    report = audit(tmp_path, vocab_size=100)
    (words,) = (feature for feature in report.features if feature.name == "word_ids")
    assert (report.status, words.ids, words.min, words.max, words.min_length, words.max_length) == (
        "clean",
        20,
        2,
        9,
        0,
        2,
    )
    assert audit(tmp_path, vocab_size={"input_ids": 100, "word_ids": 10}).counts["null_id"] == 15


def test_a_dictionary_inside_an_extension_type_is_no_damage(tmp_path):
    class Tag(pa.ExtensionType):
        def __init__(self):
            super().__init__(pa.dictionary(pa.int32(), pa.string()), "test.tag")

        def __arrow_ext_serialize__(self):
            return b""

        @classmethod
        def __arrow_ext_deserialize__(cls, storage_type, serialized):
            return cls()

    tags = pa.ExtensionArray.from_storage(Tag(), pa.array(["a", "b"]).dictionary_encode())
    write_arrow(tmp_path / "train.arrow", pa.table({"tokens": [[5, 1]] * 2, "tag": tags}))
    pa.register_extension_type(Tag())
    try:
        assert audit(tmp_path, vocab_size=100).status == "clean"
    finally:
        pa.unregister_extension_type("test.tag")


@pytest.mark.parametrize("name", ["aborts.parquet", "footer.parquet", "lz4.feather"])
def test_files_that_pyarrow_fails_on_are_faulty_and_end_no_process(name):
    outcome = run_audit(shared_path(f"stores/damaged/{name}"), "--vocab_size=1000")
    assert (outcome.returncode, "corrupt_record" in outcome.stdout) == (1, True)


def test_a_footer_that_lists_three_of_four_batches_is_faulty(tmp_path):
    path = write_arrow(tmp_path / "train.feather", token_records(28), as_file=True)
    content = path.read_bytes()
    count = content.rindex(struct.pack("<Iq", 4, content.index(END_MARKER[:4], 16)))
    path.write_bytes(content[:count] + b"\3" + content[count + 1 :])
    assert (len(load_arrow(path)), kinds(audit(path, vocab_size=100))) == (21, ["bad_index"])


def test_a_failed_checksum_in_a_column_of_text_is_faulty(tmp_path):
    records = [{**record, "text": f"Text {number}."} for number, record in enumerate(token_records())]
    options = {"write_page_checksum": True, "compression": "none", "write_statistics": False}
    path = write_parquet(tmp_path / "train.parquet", records, **options)
    path.write_bytes(path.read_bytes().replace(b"Text 9.", b"Test 9."))
    assert places(audit(path, vocab_size=100)) == [("corrupt_record", 7)]


def test_a_large_batch_whose_text_does_not_inflate_to_its_size_is_faulty(tmp_path, monkeypatch):
    monkeypatch.setattr("t2t_guard.auditor.formats.arrow.ipc.WHOLE_BATCH_BYTES", 0)
    table = pa.table({"tokens": [[5, 1]], "text": ["a" * 1001]})
    path = write_arrow(tmp_path / "train.feather", table, as_file=True, compression="lz4")
    content = path.read_bytes()
    for size, status in ((1001, "clean"), (1000, "faulty"), (1002, "faulty")):
        path.write_bytes(content.replace(struct.pack("<q", 1001) + b"\4", struct.pack("<q", size) + b"\4"))
        assert (audit(path, vocab_size=100).status, loaded(path) is None) == (status, status == "faulty")


@pytest.mark.parametrize("left", [[], ["dataset_info.json"], ["data-00000-of-00001.arrow"]], ids=str)
def test_a_split_that_is_empty_or_lacks_its_state_is_a_missing_shard(left, tmp_path):
    write_saved_dataset(tmp_path / "validation", token_records())
    (tmp_path / "dataset_dict.json").write_text(json.dumps({"splits": ["train", "validation"]}))
    (tmp_path / "train").mkdir()
    for name in left:
        shutil.copy(tmp_path / "validation" / name, tmp_path / "train")
    assert audit(tmp_path, vocab_size=100, ignore="split_overlap").counts == {"missing_shard": 1}
    assert audit(tmp_path, vocab_size=100, exclude="train").status == "clean"


def test_ids_that_are_only_in_a_cache_are_pointed_to(tmp_path):
    write_saved_dataset(tmp_path, [{"text": "Words."}])
    write_arrow(tmp_path / "cache-0123456789abcdef.arrow", token_records())
    with pytest.raises(AuditError, match=r"cache-0123456789abcdef\.arrow.*name it"):
        audit(tmp_path, vocab_size=100)


def test_a_shard_without_its_siblings_ids_is_not_passed_over(tmp_path):
    write_parquet(tmp_path / "part-00000-1c4fa.parquet", token_records())
    write_parquet(tmp_path / "part-00001-9be2d.parquet", [{"text": "Words."}])
    report = audit(tmp_path, vocab_size=100)
    assert (report.ok, report.records) == (False, 61)


@pytest.mark.parametrize("way", ["save_to_disk", "to_parquet"])
def test_class_labels_give_bounds(way, tmp_path):
    datasets = pytest.importorskip("datasets")
    label = datasets.ClassLabel(names=["a", "b", "c"])
    rows = [{"input_ids": [5, 6, 1], "label": 2, "more": {"labels": [0, 2]}} for _ in range(20)]
    features = {"input_ids": datasets.List(datasets.Value("int32")), "label": label}
    features["more"] = {"labels": datasets.List(label)}
    for name, status in (("good", "clean"), ("bad", "faulty")):
        table = pa.Table.from_pylist(rows, datasets.Features(features).arrow_schema)
        getattr(datasets.Dataset(table), way)(tmp_path / name)
        report = audit(tmp_path / name, vocab_size=100)
        assert report.status == status
        rows[4], rows[7] = {**rows[4], "label": 3}, {**rows[7], "more": {"labels": [3, 0]}}
    assert [(finding.feature, finding.record) for finding in report.findings] == [("label", 4), ("more.labels", 7)]


def test_masks_and_labels_of_other_types_are_checked_and_keep_their_types(store, tmp_path):
    masks = {"attention_mask": [[True, True, id_ >= 0, id_ >= 0] for *_, id_ in ROWS]}
    masks["loss_mask"] = pa.array([[0.0, 0.5, 1.0, 1.0]] * 29 + [[0.0, 0.5, 1.0]], pa.list_(pa.float32()))
    columns = {"input_ids": ROWS, **masks, "label": [True, False] * 15}
    report = audit_table(store, tmp_path / "data", columns)
    assert {("id_too_large", 9), ("padding_leak", 20), ("length_mismatch", 29)} == set(places(report))
    audit(tmp_path / "data", vocab_size=100, repair_dir=tmp_path / "copy", repair_mode="strip", force=True)
    expected = {"input_ids": [5, 1], "attention_mask": [True, True], "loss_mask": [0.0, 0.5], "label": True}
    assert store.load(tmp_path / "copy" / store.name)[19] == expected


def test_the_longest_choice_is_held_to_the_length_and_not_all_choices(store, tmp_path):
    rows = [[[5] * 31 + [1]] * 4] * 29 + [[[5, 1], [5] * 64 + [1]]]
    write_jsonl(tmp_path / "train.jsonl", [{"input_ids": row} for row in rows])
    reports = [audit(tmp_path / "train.jsonl", vocab_size=100, max_length=64)]
    reports.append(audit_table(store, tmp_path / "table", {"input_ids": rows}, max_length=64))
    for report in reports:
        assert [(f.record, "65" in f.message) for f in report.findings if f.kind == "too_long"] == [(29, True)]


def test_encrypted_columns_under_a_plain_footer_are_unchecked(tmp_path):
    encryption = pytest.importorskip("pyarrow.parquet.encryption")

    class Keys(encryption.KmsClient):
        def wrap_key(self, key, name):
            return key.hex()

    columns = encryption.EncryptionConfiguration("a", column_keys={"b": ["input_ids"]}, plaintext_footer=True)
    keys = encryption.CryptoFactory(lambda _: Keys())
    properties = keys.file_encryption_properties(encryption.KmsConnectionConfig(), columns)
    table = pyarrow().table({"input_ids": [[5, 6, 1]]})
    pyarrow().parquet.write_table(table, tmp_path / "a.parquet", encryption_properties=properties)
    report = audit(tmp_path, vocab_size=100)
    assert (report.status, report.unchecked[0].reason) == ("incomplete", "has encrypted columns")


@pytest.mark.parametrize("workers", [2, 5])
def test_batches_that_lie_inside_a_column_do_not_mislead_workers(tmp_path, small_pieces, workers):
    """From the middle of such a column, a reader would find good batches up to the end of the file."""

    def table_with(blob):
        return pa.table({"input_ids": pa.array(ROWS * 31, IDS), "blob": [blob] * 930})

    table = table_with(table_with(b"").to_batches(3)[0].serialize().to_pybytes())
    with pa.ipc.new_stream(str(tmp_path / "train.arrow"), table.schema) as writer:
        writer.write_table(table, max_chunksize=8)  # So many need no padding.
    one, many = (audit(tmp_path, vocab_size=100, workers=count) for count in (1, workers))
    assert (many.records, many.counts) == (930, {"id_too_large": 31, "padding_leak": 31}) and many == one
