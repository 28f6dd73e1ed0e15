"""Megatron, fairseq and datatrove: an index against its data."""

import struct

import numpy as np
import pytest

from t2t_guard import AuditError, audit
from tests.support.records import causes, places
from tests.support.stores import kinds, load_datatrove, load_megatron, token_records, write_datatrove, write_megatron

COUNT = 60
OFFSETS, BOUNDARIES = 34 + 4 * COUNT, 34 + 12 * COUNT


def put(at, code, value):
    return lambda content: content[:at] + struct.pack(code, value) + content[at + struct.calcsize(code) :]


def changed(path, change):
    path.write_bytes(change(path.read_bytes()))


def with_bad_ids(*rows):
    records = token_records(COUNT)
    for row in rows:
        records[row]["tokens"][2] = 100
    return records


DAMAGE = {
    "a cut .bin": (".bin", lambda content: content[:-96]),
    "a longer .bin": (".bin", lambda content: content + bytes(4)),
    "another dataset's .bin": (".bin", lambda content: content[:1000] * 7),
    "a cut index": (".idx", lambda content: content[:-8]),
    "an index cut to fairseq's size": (".idx", lambda content: content[: 26 + 12 * COUNT]),
    "an empty index": (".idx", lambda content: b""),
    "another dtype code": (".idx", put(17, "B", 8)),
    "an unknown dtype code": (".idx", put(17, "B", 77)),
    "a huge count": (".idx", put(18, "<Q", 2**63)),
    "a changed offset": (".idx", put(OFFSETS + 8 * 30, "<q", 96)),
    "a changed first offset": (".idx", put(OFFSETS, "<q", 4)),
    "a negative length": (".idx", put(34 + 4 * (COUNT - 1), "<i", -1)),
    "documents out of order": (".idx", put(BOUNDARIES + 8 * 5, "<q", 2)),
    "documents past the end": (".idx", put(BOUNDARIES + 8 * COUNT, "<q", COUNT + 1)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_an_index_that_disagrees_with_its_data_is_found_and_never_repaired(damage, tmp_path, small_pieces):
    suffix, change = DAMAGE[damage]
    (tmp_path / "data").mkdir()
    changed(write_megatron(tmp_path / "data/corpus.bin", token_records(COUNT)).with_suffix(suffix), change)
    one, many = (audit(tmp_path / "data", vocab_size=100, workers=workers) for workers in (1, 4))
    assert (kinds(one), causes(one), one.findings) == (["bad_index"], ["index_mismatch"], many.findings)
    with pytest.raises(AuditError, match="cannot repair"):
        audit(tmp_path / "data", vocab_size=100, repair_dir=tmp_path / "copy", force=True)


@pytest.mark.parametrize("lost", [".bin", ".idx"])
def test_half_of_a_pair_is_faulty(lost, tmp_path):
    write_megatron(tmp_path / "corpus_text_document.bin", token_records()).with_suffix(lost).unlink()
    assert kinds(audit(tmp_path, vocab_size=100, dtype="int32")) == ["bad_index"]


@pytest.mark.parametrize("named", ["corpus.bin", "corpus.idx", "corpus.*"])
def test_either_file_names_the_pair(named, tmp_path):
    write_megatron(tmp_path / "corpus.bin", with_bad_ids(4))
    assert places(audit(str(tmp_path / named), vocab_size=100)) == [("id_too_large", 4)]


def test_the_old_index_is_named_and_unchecked(tmp_path):
    changed(write_megatron(tmp_path / "a.bin", token_records()).with_suffix(".idx"), lambda rest: b"TNTIDX\0\0" + rest)
    assert ["TNTIDX" in gap.reason for gap in audit(tmp_path, vocab_size=100).unchecked] == [True]


def test_a_repair_keeps_documents_and_modes_with_their_sequences(tmp_path, small_pieces):
    records = with_bad_ids(0, 10, 11, 59)
    path = write_megatron(tmp_path / "corpus.bin", records, boundaries=[0, 10, 12, 12, 40, 60], modes=range(COUNT))
    assert audit(path, vocab_size=100, repair_dir=tmp_path / "copy").status == "clean"
    kept = [row for row in range(COUNT) if row not in (0, 10, 11, 59)]
    expected = write_megatron(tmp_path / "x.bin", [records[r] for r in kept], boundaries=[0, 9, 9, 37, 56], modes=kept)
    assert (tmp_path / "copy/corpus.idx").read_bytes() == expected.with_suffix(".idx").read_bytes()
    assert (tmp_path / "copy/corpus.bin").read_bytes() == expected.read_bytes()


@pytest.mark.parametrize(
    "dtype, bound, is_narrow",
    [
        ("uint16", 65536, False),
        ("uint16", 65537, True),
        ("uint16", 65664, True),
        ("int16", 50304, True),
        ("int32", 10**6, False),
    ],
)
def test_a_type_that_cannot_hold_the_vocabulary_is_an_error(dtype, bound, is_narrow, tmp_path):
    report = audit(write_megatron(tmp_path / "corpus.bin", token_records(), dtype), vocab_size=bound)
    assert (kinds(report), causes(report)) == ((["narrow_dtype"], ["narrow_type"]) if is_narrow else ([], []))


@pytest.fixture
def fairseq(tmp_path):
    (tmp_path / "data").mkdir()
    for language, words in (("de", 96), ("en", 97)):
        write_megatron(tmp_path / f"data/train.de-en.{language}.bin", with_bad_ids(7), "uint16", is_fairseq=True)
        (tmp_path / f"data/dict.{language}.txt").write_text("".join(f"w{i} {200 - i}\n" for i in range(words)))
    return tmp_path / "data"


def test_each_of_fairseqs_languages_has_its_own_dictionary(fairseq):
    report = audit(fairseq)
    assert [(f.vocab_size, f.vocab_source) for f in report.features] == [(100, "dict.de.txt"), (101, "dict.en.txt")]
    assert [(f.file[-6:], f.record) for f in report.findings if f.severity == "error"] == [("de.bin", 7)]


def test_a_repair_never_drops_one_side_of_a_pair(fairseq, tmp_path):
    with pytest.raises(AuditError, match="none can be dropped"):
        audit(fairseq, repair_dir=tmp_path / "copy", force=True)
    assert audit(fairseq, repair_dir=tmp_path / "copy", repair_mode="unknown", force=True).bad_records == 0
    expected = token_records(COUNT)
    expected[7]["tokens"][2] = 3
    assert load_megatron(tmp_path / "copy/train.de-en.de.bin", header_bytes=26) == expected


def test_nor_a_sequence_that_another_keys_file_lines_up_with(tmp_path):
    write_megatron(tmp_path / "corpus_answer_document.bin", token_records(COUNT))
    path = write_megatron(tmp_path / "corpus_question_document.bin", with_bad_ids(7))
    with pytest.raises(AuditError, match="line up with corpus_answer_document"):
        audit(path, vocab_size=100, repair_dir=tmp_path / "copy")


@pytest.mark.parametrize(
    "suffix, change",
    [
        (".ds", lambda content: content[:-2]),
        (".ds", lambda content: content[: len(content) // 2]),
        (".ds.index", lambda content: content[:-8]),
        (".ds.index", lambda content: content[:-3]),
        (".ds.index", put(80, "<Q", 2**64 - 1)),
        (".ds.loss", lambda content: content[:-1]),
        (".ds.metadata", lambda content: content.replace(b"|2", b"|4")),
        (".ds.metadata", lambda content: b""),
    ],
)
def test_datatroves_files_must_agree(suffix, change, tmp_path):
    changed(write_datatrove(tmp_path / "00000_doc.ds", token_records()).with_suffix(suffix), change)
    assert kinds(audit(tmp_path, vocab_size=100)) == ["bad_index"]


@pytest.mark.parametrize("lost", [".ds.index", ".ds.metadata"])
def test_either_of_datatroves_sidecars_gives_the_width(lost, tmp_path):
    write_datatrove(tmp_path / "00000_doc.ds", token_records(), "uint32").with_suffix(lost).unlink()
    report = audit(tmp_path, vocab_size=100)
    assert (report.status, report.features[0].ids) == ("clean", 60 * 24)


def test_a_repair_keeps_datatroves_loss_mask_aligned(tmp_path, small_pieces):
    audit(write_datatrove(tmp_path / "a.ds", with_bad_ids(3, 40)), vocab_size=100, repair_dir=tmp_path / "copy")
    ids = np.ravel([record["tokens"] for record in load_datatrove(tmp_path / "copy/a.ds")])
    assert np.fromfile(tmp_path / "copy/a.ds.loss", "u1").tolist() == (ids % 2).tolist()
    assert (tmp_path / "copy/a.ds.metadata").read_text() == "gpt2|2\n1392\n1.39 kT"


def test_numbered_prefixes_are_one_dataset_whose_manifest_notices_a_lost_one(tmp_path):
    for number in range(3):
        write_megatron(tmp_path / f"web_{number:02}_text_document.bin", token_records(10 + number))
    assert audit(tmp_path, vocab_size=1000, write_manifest=True).ok
    for path in tmp_path.glob("*web_01*"):
        path.unlink()
    assert audit(tmp_path).counts == {"stale_data": 1}
