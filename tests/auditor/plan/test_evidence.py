"""A file is passed over only on evidence, and an audit that read nothing is not clean."""

import bz2
import gzip
import json
import os
import pickle
import struct

import numpy as np
import pytest

from t2t_guard import AuditError, audit
from t2t_guard.cli import main
from tests.auditor.plan.test_every_file import GOOD, OPAQUE, tar, zipped
from tests.support import tfr
from tests.support.records import SHARD, causes, flipped, framed, write
from tests.support.stores import (
    kinds,
    token_records,
    write_bare,
    write_datatrove,
    write_dolma,
    write_megatron,
    write_npy,
    write_parquet,
)

IDS = [value for record in token_records() for value in record["tokens"]]
BAD_RECORDS = [*token_records(), {"tokens": [5] * 23 + [100]}]


@pytest.fixture
def folder(tmp_path):
    """It holds a good file."""
    write_npy(tmp_path / "val.npy", token_records())
    return tmp_path


def gaps(report):
    return [os.path.basename(gap.file) for gap in report.unchecked]


@pytest.mark.parametrize(
    "names",
    [
        [f"{SHARD}.incomplete"],
        ["p-unshuffled-train-00000-of-00001"],
        ["p-unshuffled-train-00000-of-00001.incomplete", "p-dev-00000-of-00001"],
        ["train.tfrecord.incomplete", "val.tfrecord"],
    ],
)
@pytest.mark.parametrize("content", [b"", GOOD], ids=["empty", "with records"])
def test_what_a_crashed_generation_leaves_is_faulty(names, content, tmp_path):
    for name in names:
        write(tmp_path / name, content if name == names[0] else GOOD)
    report = audit(tmp_path, vocab_size=100)
    assert (report.status, causes(report)) == ("faulty", ["generation_stopped"])


def test_a_backup_alone_is_not_clean_unless_it_is_named(tmp_path):
    path = write(tmp_path / "train.tfrecord.bak", GOOD)
    assert (audit(tmp_path, vocab_size=100).status, audit(path, vocab_size=100).status) == ("incomplete", "clean")


@pytest.mark.parametrize(
    "name", ["train_shuffled.npy", "masked.npy", "model.npy", "train_index_000.npy", "lengths.npy"]
)
def test_a_word_in_an_arrays_name_hides_no_bad_id(name, folder):
    write_npy(folder / name, BAD_RECORDS)
    assert audit(folder, vocab_size=100).status == ("incomplete" if "index" in name or "len" in name else "faulty")


@pytest.mark.parametrize("name", ["masked_train.bin", "language_model_train.bin", "model.bin", "corpus.bin"])
def test_a_word_in_the_name_of_bare_ids_hides_none(name, folder):
    write_bare(folder / name, [*IDS, 100])
    assert [audit(folder, vocab_size=100, dtype=dtype).status for dtype in (None, "uint16")] == ["incomplete", "faulty"]


@pytest.mark.parametrize("name, shift", [("train_001.npy", 0), ("train_001.npy", 0.5), ("other.npy", 0)])
def test_floats_among_shards_or_that_are_whole_are_unchecked(name, shift, tmp_path):
    np.save(tmp_path / name, np.load(write_npy(tmp_path / "train_000.npy", token_records())).astype("f4") + shift)
    assert gaps(audit(tmp_path, vocab_size=100)) == [name]


RANDOM = np.random.RandomState(0)
ABOUT_THE_TEXT = {
    "doc_ids": RANDOM.randint(10**5, 10**5 + 9, 60),
    "train_doc_ids": np.repeat(np.arange(500), 3),
    "user_ids": RANDOM.randint(10**6, size=60),
    "lengths": RANDOM.randint(90, size=333),
    "offsets": np.cumsum(RANDOM.randint(900, size=61)),
    "train_idx": RANDOM.permutation(5000)[:80],
    "spans": np.sort(RANDOM.randint(900, size=(77, 2))),
    "loss_mask": RANDOM.randint(2, size=(7, 24)),
    "y": RANDOM.randint(5, size=60).astype("f4"),
    "corpus_text_document_train_indexmap_100ns_2048sl_1234s_shuffle_idx": RANDOM.randint(900, size=900),
    "corpus_text_document_train_0_indexmap_100ns_2048sl_1234s_packedpi_ac_sample_idx": RANDOM.randint(900, size=(9, 2)),
    "corpus_train_indexmap_100mns_512msl_0.10ssp_1234s": RANDOM.randint(900, size=(90, 3)),
    f"{'0a' * 16}-GPTDataset-train-document_index": RANDOM.randint(900, size=900),
}


@pytest.mark.parametrize("name", ABOUT_THE_TEXT)
def test_an_array_of_numbers_about_the_text_is_passed_over(name, folder):
    np.save(folder / f"{name}.npy", ABOUT_THE_TEXT[name])
    report = audit(folder, vocab_size=100)
    assert (report.status, report.records, len(report.passed_over)) == ("clean", 60, 1)


def test_a_sibling_with_a_hash_in_its_name_is_audited_with_the_others(tmp_path):
    write_parquet(tmp_path / "part-00000-4f1ac.parquet", token_records())
    write_parquet(tmp_path / "part-00001-9be2d.parquet", [{"text": "Words."}])
    assert kinds(audit(tmp_path, vocab_size=100)) == ["missing_feature"]


@pytest.mark.parametrize("name", ["00001.ds", "part-0-00001.npy"])
def test_a_shard_that_has_left_its_sidecars_behind_is_missing(name, folder):
    is_dolma = name.endswith(".npy")
    path = write_dolma(folder / name, IDS) if is_dolma else write_datatrove(folder / name, token_records())
    assert (audit(folder, vocab_size=100).status, audit(folder, vocab_size=100).passed_over) == ("clean", ())
    path.unlink()
    report = audit(folder, vocab_size=100)
    assert (report.status, [(f.kind, f.file) for f in report.findings]) == ("faulty", [("missing_shard", str(path))])


def test_a_split_that_tfds_lists_must_be_there(tmp_path):
    splits = [{"name": "train", "shardLengths": ["30", "30"]}, {"name": "validation", "shardLengths": ["30"]}]
    write(tmp_path / "dataset_info.json", json.dumps({"name": "c4", "splits": splits}).encode())
    paths = [write(tmp_path / f"c4-train.tfrecord-0000{number}-of-00002", GOOD) for number in (0, 1)]
    write(tmp_path / "c4-validation.tfrecord-00000-of-00001", GOOD)
    assert (audit(tmp_path, vocab_size=100).status, audit(tmp_path, vocab_size=100).passed_over) == ("clean", ())
    for path in paths:
        path.unlink()
        assert audit(tmp_path, vocab_size=100).counts["missing_shard"]
        assert audit(tmp_path, vocab_size=100).status == "faulty"


def test_neoxs_labels_are_labels_and_a_prefix_finds_its_pair(tmp_path):
    write_megatron(tmp_path / "p_text_document.bin", token_records())
    write_megatron(tmp_path / "p_label_document.bin", [{"tokens": [-100, *r["tokens"][1:]]} for r in token_records()])
    report = audit(tmp_path, vocab_size=100)
    assert (report.status, [feature.name for feature in report.features]) == ("clean", ["labels", "tokens"])
    assert audit(tmp_path / "p_text_document", vocab_size=100).records == 60


@pytest.mark.parametrize("content", [OPAQUE, b"Words.\n", b"\x89PNG" + OPAQUE], ids=["unknown", "text", "a picture"])
@pytest.mark.parametrize("name", ["export", "export.xyz"])
def test_a_named_file_is_neither_passed_over_nor_called_damaged(name, content, folder):
    write(folder / "README", b"Mine.\n")
    for paths in ([write(folder / name, content)], [folder / name, folder / "val.npy"]):
        report = audit(paths, vocab_size=100)
        assert (report.status, gaps(report)) == ("incomplete", [name])


def test_records_after_a_damaged_start_show_what_a_file_is(folder):
    write(folder / "export.png", flipped(GOOD, 1))
    assert kinds(audit(folder, vocab_size=100)) == ["corrupt_record"]


def test_the_likely_file_is_named_when_nothing_was_found(tmp_path):
    write(tmp_path / ".gitkeep", b"")
    write(tmp_path / "corpus.txt", b"Words.\n" * 9)
    with pytest.raises(AuditError, match=r"corpus\.txt \(text\)"):
        audit(tmp_path)


def length_and_example(text):
    example = tfr.example({"article": [text]})
    return struct.pack("<q", len(example)) + example


@pytest.mark.parametrize(
    "content, bound",
    [
        (length_and_example(b"the cat sat on the mat . " * 20) * 9, 50257),
        (RANDOM.bytes(9000), 50257),
        (np.array(IDS, "<u2").tobytes(), 128256),
        (np.array(IDS, "<u4").tobytes(), 10),
    ],
    ids=["text Examples", "noise", "too narrow", "too large"],
)
def test_no_width_is_advised_that_the_content_or_the_bound_rules_out(content, bound, tmp_path):
    write(tmp_path / "train_000.bin", content)
    assert [gap.flag for gap in audit(tmp_path, vocab_size=bound).unchecked] == ["--exclude train_000.bin"]


LINES = b"5 17 23 9 41 8 77 100 2\n" * 9


@pytest.mark.parametrize(
    "name, content",
    [
        ("blob", OPAQUE),
        ("train.txt", LINES),
        ("notes.txt.bz2", bz2.compress(LINES)),
        ("run.log", b'input_ids,label\n"[5, -1]",0\n'),
        ("x.txt.gz", gzip.compress(np.array(IDS, "<u2").tobytes())),
        ("texts.zip", zipped("a.txt", np.array(IDS, "<u2").tobytes())),
        ("cache.pkl", pickle.dumps([{"input_ids": IDS}])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_shows_no_evidence_is_unchecked(name, content, folder):
    write(folder / name, content)
    assert gaps(audit(folder, vocab_size=100)) == [name]


@pytest.mark.parametrize(
    "files, reader",
    [
        ({"index.json": b'{"shards": []}', "shard.00000.mds": OPAQUE}, "streaming.StreamingDataset(local="),
        ({"index.json": b'{"chunks": []}', "chunk-0-0.bin": OPAQUE}, "litdata.StreamingDataset("),
        ({"a.zarr/.zarray": b'{"dtype": "<u2", "shape": [9]}', "a.zarr/0": OPAQUE}, "zarr.open("),
        ({"a/zarr.json": b'{"data_type": "int32", "shape": [9]}', "a/c/0": OPAQUE}, "zarr.open("),
        ({"model_inputs.h5": b"\x89HDF\r\n\x1a\n" + OPAQUE}, "h5py.File("),
        ({"00000.tar": tar("0001.tokens.npy", OPAQUE)}, "webdataset.WebDataset("),
    ],
)
def test_a_store_that_is_not_read_comes_with_the_line_that_audits_it(files, reader, folder):
    for name, content in files.items():
        write(folder / name, content)
    report = audit(folder, vocab_size=100)
    (line,) = (gap.reason.partition("Audit it in Python: ")[2] for gap in report.unchecked)
    assert (reader in line, line.endswith("vocab_size=100)"), report.passed_over) == (True, True, ())
    compile(line, "the report", "eval")


def test_show_takes_a_folder_and_counts_through_its_shards_for_training(tmp_path, capsys):
    for name in ("p-train-00000-of-00002", "p-dev-00000-of-00001"):
        write(tmp_path / "data" / name, framed([5, 1]))
    write(tmp_path / "data/p-train-00001-of-00002", framed([77, 100, 1]))
    statuses = [main(["--show", f"{tmp_path / 'data'}:{number}", "--vocab_size=100"]) for number in (0, 1, 2)]
    shown = capsys.readouterr()
    assert (statuses, "p-train-00001-of-00002:0" in shown.out, "holds 2 records" in shown.err) == (
        [0, 1, 2],
        True,
        True,
    )
    write(tmp_path / "data/q-train-00000-of-00001", GOOD)
    assert main(["--show", f"{tmp_path / 'data'}:0", "--vocab_size=100"]) == 2
    assert "holds 2 datasets" in capsys.readouterr().err
