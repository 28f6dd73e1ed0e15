"""ArrayRecord: damage that its reader hides, and records of other kinds."""

import pytest

from t2t_guard import audit
from tests.support.records import flipped, places
from tests.support.stores import array_record, kinds, load_array_record, token_records, write_array_record

array_record()


@pytest.mark.parametrize("size", [64, 1000, 2**16, 2**17, 2**17 + 2**16, -1])
def test_a_cut_file_is_faulty_and_not_empty(size, tmp_path):
    path = write_array_record(tmp_path / "train.array_record", token_records(4000), "group_size:1,uncompressed")
    path.write_bytes(path.read_bytes()[:size])
    assert kinds(audit(tmp_path, vocab_size=100)) == ["truncated_file"]


def test_a_damaged_chunk_is_lost_alone(tmp_path, small_pieces):
    records = token_records(140)
    path = write_array_record(tmp_path / "train.array_record", records, "group_size:7,uncompressed")
    content = path.read_bytes()
    path.write_bytes(flipped(content, content.index(bytes(records[8]["tokens"]))))
    for workers in (1, 3):
        report = audit(path, vocab_size=100, workers=workers)
        assert (places(report), report.records, report.bad_records) == ([("corrupt_record", 7)], 140, 7)
    assert audit(path, vocab_size=100, repair_dir=tmp_path / "copy").status == "clean"
    assert load_array_record(tmp_path / "copy/train.array_record") == records[:7] + records[14:]


def test_records_of_another_kind_are_unchecked_and_not_faulty(tmp_path):
    report = audit(write_array_record(tmp_path / "train.array_record", [b'{"text": "a"}'] * 9), vocab_size=100)
    assert (report.status, report.unchecked[0].reason) == ("incomplete", "holds records that are not tf.train.Example")


def test_a_file_without_records_is_an_empty_shard(tmp_path):
    assert kinds(audit(write_array_record(tmp_path / "train.array_record", []), vocab_size=100)) == ["empty_shard"]
