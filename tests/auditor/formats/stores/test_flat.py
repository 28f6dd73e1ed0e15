"""Streams of ids, and NumPy arrays."""

import pickle
from random import Random

import numpy as np
import pytest

from t2t_guard import AuditError, audit
from t2t_guard.cli import main
from tests.support.records import causes, places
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


def test_arrays_beside_the_ids_are_known_by_name_and_stay_aligned(tmp_path):
    (tmp_path / "data").mkdir()
    ids = np.load(write_npy(tmp_path / "data/input_ids.npy", token_records()))
    for name, array in (
        ("labels", np.where(ids > 50, ids, -100)),
        ("attention_mask", ids * 0 + 1),
        ("token_type_ids", ids * 0),
    ):
        np.save(tmp_path / f"data/{name}.npy", array)
    assert audit(tmp_path / "data", vocab_size=100).status == "clean"
    ids[5, -3:] = [-1, -1, 1]
    np.save(tmp_path / "data/input_ids.npy", ids)
    assert places(audit(tmp_path / "data", vocab_size=100)) == [("padding_leak", 5)]
    for mode in ("drop", "pad"):
        with pytest.raises(AuditError, match="may line up with"):
            audit(tmp_path / "data", vocab_size=100, repair_dir=tmp_path / "copy", repair_mode=mode)
    ids[5, -3:] = [1, -1, -1]
    np.save(tmp_path / "data/input_ids.npy", ids)
    assert audit(tmp_path / "data", vocab_size=100, repair_dir=tmp_path / "copy").repair.mended == 1
