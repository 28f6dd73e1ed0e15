"""Streams of ids, and NumPy arrays."""

import pickle
from random import Random

import numpy as np
import pytest

from t2t_guard import AuditError, audit
from t2t_guard.cli import main
from tests.support.records import causes
from tests.support.stores import TFRECORD, kinds, token_records, write_bare, write_dolma, write_llmc, write_npy

IDS = [int(2 * 450 ** Random(i).random()) for i in range(3000)]
BAD = [*IDS[:1000], 1000, *IDS[1000:2000], 1005, 1000, *IDS[2000:]]


def write_array(path, ids):
    np.save(path, np.array(ids, ">i4"))
    return path


STREAMS = {
    "bare": ("train.bin", write_bare, lambda path: np.fromfile(path, "<u2")),
    "olmo": ("part-0-00000.npy", write_bare, lambda path: np.fromfile(path, "<u2")),
    "dolma": ("part-0-00000.npy", write_dolma, lambda path: np.fromfile(path, "<u2")),
    "llm.c": ("fineweb_train_000001.bin", write_llmc, lambda path: np.fromfile(path, "<u2")[512:]),
    "npy": ("tokens.npy", write_array, np.load),
}


def written(kind, folder, ids):
    folder.mkdir(exist_ok=True)
    name, write, _ = STREAMS[kind]
    return write(folder / name, ids), {"vocab_size": 1000, "dtype": "uint16" if write is write_bare else None}


def essence(report):
    found = [(f.kind, f.record, f.position, f.value, f.context) for f in report.findings]
    return found, report.records, report.bad_records, report.counts, [f[1:] for f in map(_feature, report.features)]


def _feature(feature):
    return feature.dataset, feature.name, feature.ids, feature.min, feature.max, feature.max_length


@pytest.mark.parametrize("kind", STREAMS)
def test_a_stream_is_one_record_with_any_number_of_workers(kind, tmp_path, small_pieces):
    ids = [*BAD[:63], 1, -1, -1, 7, -1, *BAD[63:], -100] if kind == "npy" else BAD
    expected = audit(TFRECORD.written(tmp_path / "reference", [{"tokens": ids}]), vocab_size=1000)
    path, flags = written(kind, tmp_path / "data", ids)
    for workers in (1, 3):
        assert essence(audit(path.parent, workers=workers, html=tmp_path / "page.html", **flags)) == essence(expected)


@pytest.mark.parametrize("kind", STREAMS)
def test_a_repair_of_a_stream_maps_to_the_unknown_id_or_refuses(kind, tmp_path, small_pieces):
    path, flags = written(kind, tmp_path / "data", BAD)
    with pytest.raises(AuditError, match="no records to drop"):
        audit(path.parent, repair_dir=tmp_path / "copy", **flags)
    assert audit(path.parent, repair_dir=tmp_path / "copy", unknown_id=3, **flags).status == "clean"
    assert STREAMS[kind][2](tmp_path / "copy" / path.name).tolist() == [3 if id_ >= 1000 else id_ for id_ in BAD]
    assert {one.name for one in (tmp_path / "copy").iterdir()} > {one.name for one in path.parent.iterdir()}


def test_padding_in_a_stream_is_not_quietly_mapped(tmp_path):
    path = write_array(tmp_path / "tokens.npy", [*IDS, 1, -1, -1, *IDS])
    with pytest.raises(AuditError, match="look like padding"):
        audit(path, vocab_size=1000, repair_dir=tmp_path / "copy", unknown_id=3)


def test_an_unknown_id_must_fit_the_type(tmp_path):
    path = write_bare(tmp_path / "train.bin", [*IDS, -5], "int16")
    with pytest.raises(AuditError, match="does not fit in int16"):
        audit(path, vocab_size=50000, dtype="int16", repair_dir=tmp_path / "copy", unknown_id=40000, force=True)


@pytest.mark.parametrize(
    "kind, extra, expected",
    [
        *(("bare", -1, "truncated_file"), ("dolma", -2, "bad_index"), ("dolma", 2, "bad_index")),
        *(("llm.c", -2, "truncated_file"), ("llm.c", 2, "trailing_data"), ("llm.c", -6500, "truncated_file")),
        *(("npy", -4, "truncated_file"), ("npy", 4, "trailing_data"), ("npy", -12050, "truncated_file")),
    ],
)
def test_a_file_of_the_wrong_size_is_faulty(kind, extra, expected, tmp_path, small_pieces):
    path, flags = written(kind, tmp_path, IDS)
    path.write_bytes((path.read_bytes() + bytes(8))[: extra - 8])
    assert kinds(audit(tmp_path, workers=2, **flags)) == [expected]


@pytest.mark.parametrize("kind", ["llm.c", "npy"])
def test_a_repair_of_a_cut_stream_writes_its_new_count(kind, tmp_path):
    path, flags = written(kind, tmp_path / "data", IDS)
    path.write_bytes(path.read_bytes()[:-1])
    assert audit(path, repair_dir=tmp_path / "copy", **flags).status == "clean"
    assert STREAMS[kind][2](tmp_path / "copy" / path.name).tolist() == IDS[:-1]


@pytest.mark.parametrize("dtype", ["uint16", "uint32", "int64"])
def test_the_width_is_suggested_but_never_guessed(dtype, tmp_path):
    write_bare(tmp_path / "corpus.bin", IDS, dtype)
    report = audit(tmp_path, vocab_size=1000)
    assert (report.status, report.records, [gap.flag for gap in report.unchecked]) == (
        "incomplete",
        0,
        [f"--dtype {dtype}"],
    )
    assert audit(tmp_path, vocab_size=1000, dtype=dtype).findings == ()


@pytest.mark.parametrize(
    "stored, read",
    [("uint32", "uint16"), ("uint16", "uint32"), ("int64", "uint32"), ("uint32", "int64"), ("uint16", "int64")],
)
def test_the_wrong_width_is_noticed_and_never_repaired(stored, read, tmp_path):
    path = write_bare(tmp_path / "train.bin", IDS[1:], stored)
    report = audit(path, vocab_size=1000, dtype=read)
    assert [f.message.endswith(f"--dtype {stored}.") for f in report.findings if f.kind == "wrong_width"] == [True]
    assert causes(report) == ["wrong_dtype"]
    with pytest.raises(AuditError, match="look like"):
        audit(path, vocab_size=1000, dtype=read, repair_dir=tmp_path / "copy", unknown_id=3, force=True)


def test_dolmas_list_outranks_no_flag_that_contradicts_it(tmp_path):
    assert kinds(audit(write_dolma(tmp_path / "part-0.npy", IDS, "uint32"), vocab_size=1000, dtype="uint16")) == [
        "bad_index"
    ]


def test_a_header_outranks_the_flag(tmp_path):
    assert audit(write_array(tmp_path / "part-0.npy", IDS), vocab_size=1000, dtype="uint16").features[0].ids == len(IDS)


def test_showing_a_stream_gives_the_ids_around_the_first_bad_one(tmp_path, capsys):
    assert main(["--show", f"{write_llmc(tmp_path / 'a.bin', BAD)}:0", "--vocab_size=1000"]) == 1
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("ids 872 to 1,127 of a stream of 3,003", ">>1000<<", "tokens[1000] = 1000"))


class _Trap:
    def __init__(self, path):
        self._path = path

    def __reduce__(self):
        return open, (str(self._path), "w")


def test_nothing_is_unpickled(tmp_path):
    write_bare(tmp_path / "train.bin", IDS)
    (tmp_path / "meta.pkl").write_bytes(pickle.dumps({"trap": _Trap(tmp_path / "ran"), "vocab_size": 1000}))
    np.save(tmp_path / "ragged.npy", np.array([_Trap(tmp_path / "ran")], object))
    report = audit(tmp_path, dtype="uint16")
    assert (report.features[0].vocab_size, ["pickled" in gap.reason for gap in report.unchecked]) == (1000, [True])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("order", "CF")
def test_an_array_of_three_dimensions_is_read_and_repaired_by_rows(order, tmp_path, small_pieces):
    array = np.array(IDS, np.int32).reshape(100, 3, 10).copy(order)
    array[40, 1, 2] = 1000
    np.save(tmp_path / "choices.npy", array)
    assert [(f.record, f.position) for f in audit(tmp_path, vocab_size=1000).findings] == [(40, 12)]
    audit(tmp_path / "choices.npy", vocab_size=1000, repair_dir=tmp_path / "copy")
    assert np.load(tmp_path / "copy/choices.npy").tolist() == np.delete(array, 40, axis=0).tolist()


def side_by_side(folder, **others):
    folder.mkdir(exist_ok=True)
    ids = np.array([record["tokens"] for record in token_records(100)], np.int32)
    usual = {"input_ids": ids, "labels": np.where(ids > 50, ids, -100), "attention_mask": ids > 0}
    arrays = {**usual, "token_type_ids": ids * 0, **others}
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return arrays


def test_arrays_side_by_side_are_one_dataset_and_a_repair_keeps_them_aligned(tmp_path, small_pieces):
    arrays = side_by_side(tmp_path / "data")
    report = audit(tmp_path / "data", vocab_size=100, workers=2)
    assert (report.status, report.records, report.passed_over) == ("clean", 100, ())
    assert [feature.name for feature in report.features] == sorted(arrays)
    arrays["labels"][5, 3] = 100
    side_by_side(tmp_path / "data", **arrays)
    assert [(f.feature, f.record) for f in audit(tmp_path / "data", vocab_size=100).findings] == [("labels", 5)]
    assert audit(tmp_path / "data", vocab_size=100, repair_dir=tmp_path / "copy", repair_mode="drop").status == "clean"
    for name, array in arrays.items():
        copy = np.load(tmp_path / f"copy/{name}.npy")
        assert (copy.dtype, copy.tolist()) == (array.dtype, np.delete(array, 5, axis=0).tolist())


@pytest.mark.parametrize(
    "name, cut",
    [
        ("labels", np.s_[:90]),
        ("attention_mask", np.s_[:90]),
        ("attention_mask", np.s_[:, 1:]),
        ("token_type_ids", np.s_[:, 1:]),
    ],
)
def test_an_array_that_does_not_fit_its_ids_is_faulty(name, cut, tmp_path):
    side_by_side(tmp_path, **{name: side_by_side(tmp_path)[name][cut]})
    assert set(kinds(audit(tmp_path, vocab_size=100))) == {"length_mismatch"}


def test_streams_side_by_side_have_one_length(tmp_path):
    for name, count in (("input_ids", 3000), ("labels", 3000)):
        write_array(tmp_path / f"train_{name}.npy", IDS[:count])
    assert audit(tmp_path, vocab_size=1000).status == "clean"
    write_array(tmp_path / "train_labels.npy", IDS[:2990])
    assert kinds(audit(tmp_path, vocab_size=1000)) == ["length_mismatch"]


@pytest.mark.parametrize("names", [("sentence1.npy", "sentence2.npy"), ("input_ids/train.npy", "labels/train.npy")])
def test_no_row_is_dropped_from_one_of_two_parallel_arrays(names, tmp_path):
    for name, last in zip(names, (100, 5)):
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        write_npy(tmp_path / "data" / name, [*token_records(), {"tokens": [5] * 23 + [last]}])
    with pytest.raises(AuditError, match="may line up with"):
        audit(tmp_path / "data", vocab_size=100, repair_dir=tmp_path / "copy", repair_mode="drop")
