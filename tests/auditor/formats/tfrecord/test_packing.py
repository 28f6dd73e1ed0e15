"""Ids that an Example holds as bytes, and masks that it holds as floats."""

import json
import struct
from random import Random

import numpy as np
import pytest

from t2t_guard import AuditError, audit
from t2t_guard.auditor.formats import scanner_names
from t2t_guard.auditor.formats.tfrecord.engine import new_scanner
from t2t_guard.auditor.formats.tfrecord.mend import take_repaired
from t2t_guard.auditor.formats.tfrecord.packing import TYPES, Form, Packing
from t2t_guard.auditor.results.spec import NO_BOUND, ScanRule, Sign
from tests.support import stores, tfr
from tests.support.records import flipped, framed, places, run_audit, split_records
from tests.support.scanning import spec_for
from tests.support.stores import TFRECORD, WITH_FEATURES, token_records


def raw(ids, dtype="int32"):
    return np.array(ids, np.int64).astype(dtype).tobytes()


def tensor(ids, dtype="int32"):
    shape = b"".join(tfr.delimited(2, b"\x08" + tfr.varint(size) if size else b"") for size in np.shape(ids))
    content = tfr.delimited(4, raw(ids, dtype)) if np.size(ids) else b""
    return bytes([8, TYPES[dtype][1]]) + tfr.delimited(2, shape) + content


def features_json(**tensors):
    features = {name: {"tensor": {"encoding": "bytes", **one}} for name, one in tensors.items()}
    return json.dumps({"featuresDict": {"features": features}})


def faulty_rows():
    rows = [record["tokens"] for record in token_records(200)]
    rows[9][4], rows[20][-3:] = 100, [1, -1, -1]
    return rows


@pytest.fixture(params=[TFRECORD, WITH_FEATURES["array_record"]], ids=["tfrecord", "array_record"])
def store(request):
    return request.param


def payloads_in(path):
    if path.suffix == ".tfrecord":
        return [record[12:-4] for record in split_records(path.read_bytes())]
    return stores.array_record().ArrayRecordReader(str(path)).read_all()


@pytest.mark.parametrize("way", ["tensor", "features.json", "--dtype"])
@pytest.mark.parametrize("mode, mended", [("pad", [1, 0, 0]), ("strip", [1])])
def test_bytes_are_audited_shown_and_repaired_as_integer_lists_are(way, mode, mended, store, tmp_path):
    pack, rows, flags = tensor if way == "tensor" else raw, faulty_rows(), {"vocab_size": 100, "pad_id": 0}
    path = store.written(tmp_path / "data", [{"tokens": [pack(row)], "text": [b"Words."]} for row in rows])
    if way == "features.json":
        (path.parent / way).write_text(features_json(tokens={"dtype": "int32", "shape": {"dimensions": ["-1"]}}))
    flags.update({"dtype": "int32"} if way == "--dtype" else {})
    store.written(tmp_path / "lists", [{"tokens": row, "text": [b"Words."]} for row in rows])

    report, expected = (audit(tmp_path / folder, **flags) for folder in ("data", "lists"))
    assert [(f.kind, f.record, f.message) for f in report.findings] == [
        (f.kind, f.record, f.message) for f in expected.findings
    ]
    assert (places(report), report.features) == ([("id_too_large", 9), ("padding_leak", 20)], expected.features)
    shown = run_audit("--show", f"{path}:20", *(f"--{name}={value}" for name, value in flags.items()))
    assert "-1" in shown.stdout and "padding_leak" in shown.stdout

    assert audit(path.parent, repair_dir=tmp_path / "copy", repair_mode=mode, **flags).status == "clean"
    rows[20][-3:] = mended
    kept = [tfr.example({"tokens": [pack(row)], "text": [b"Words."]}) for row in rows[:9] + rows[10:]]
    assert payloads_in(tmp_path / "copy" / path.name) == kept


def test_bytes_that_nothing_describes_are_unchecked(store, tmp_path):
    report = audit(store.written(tmp_path, [{"tokens": [raw(row)]} for row in faulty_rows()]), vocab_size=100)
    assert (report.status, [gap.flag for gap in report.unchecked]) == ("incomplete", ["--dtype NAME"])


def test_text_and_tensors_of_floats_are_not_taken_for_ids(tmp_path):
    floats = b"\x08\x01" + tensor([0, 0])[2:]
    records = [{**record, "targets": [b"Even text."], "labels": [floats]} for record in token_records()]
    report = audit(TFRECORD.written(tmp_path, records), vocab_size=100, dtype="uint16")
    assert [feature.name for feature in report.features if feature.ids] == ["tokens"]


@pytest.mark.parametrize(
    "other", [[5, 1], [tensor([5, 1], "int64")], [tensor([5, 1])[:-1]], [b"text"], [0.5]], ids=repr
)
def test_a_record_that_the_same_parser_cannot_read_is_faulty(other, tmp_path, scanner):
    records = [{"tokens": [tensor(record["tokens"])]} for record in token_records()]
    records[40] = {"tokens": other}
    assert places(audit(TFRECORD.written(tmp_path, records), vocab_size=100)) == [("wrong_kind", 40)]


def test_a_type_that_is_too_narrow_or_not_the_writers_is_found(tmp_path):
    rows = [record["tokens"] for record in token_records()]
    TFRECORD.written(tmp_path, [{"tokens": [tensor(row, "uint16")]} for row in rows])
    assert set(audit(tmp_path, vocab_size=250002).counts) == {"narrow_dtype"}
    TFRECORD.written(tmp_path, [{"tokens": [raw(row, "uint32")]} for row in rows])
    assert "wrong_width" in audit(tmp_path, vocab_size=100, dtype="uint16").counts
    with pytest.raises(AuditError, match="wrong_width"):
        audit(tmp_path, vocab_size=100, dtype="uint16", repair_dir=tmp_path.parent / "copy")


def test_each_sequence_of_a_tensor_is_mended_alone_and_none_is_stripped(tmp_path):
    rows = [[[5, 6, 7, 1], [5, 6, 7, 1]]] * 200 + [[[5, 1, -1, -1], [5, -1, -1, 1]]]
    TFRECORD.written(tmp_path / "data", [{"targets": [tensor(row)]} for row in rows])
    audit(tmp_path / "data", vocab_size=100, pad_id=0, repair_dir=tmp_path / "copy")
    expected = tfr.example({"targets": [tensor([[5, 1, 0, 0], [5, 1, 0, 0]])]})
    assert payloads_in(tmp_path / "copy/train.tfrecord")[200] == expected
    with pytest.raises(AuditError, match="--repair_mode pad"):
        audit(tmp_path / "data", vocab_size=100, repair_dir=tmp_path / "stripped", repair_mode="strip")


@pytest.mark.parametrize("name", ["tfrecord", *WITH_FEATURES])
@pytest.mark.parametrize("one, zero", [(1.0, 0.0), (0.0, -1e9), (True, False)])
def test_a_mask_of_floats_or_booleans_has_a_length(name, one, zero, tmp_path):
    if one is True and "record" in name:
        pytest.skip("an Example has no booleans")
    store, rows = WITH_FEATURES.get(name, TFRECORD), [record["tokens"] for record in token_records()]
    records = [{"input_ids": [*row, 0], "attention_mask": [one] * len(row) + [zero]} for row in rows]
    assert audit(store.written(tmp_path, records), vocab_size=100).status == "clean"
    records[33]["attention_mask"].pop(0)
    report = audit(store.written(tmp_path, records), vocab_size=100)
    assert [(f.kind, f.record) for f in report.findings if f.severity == "error"] == [("length_mismatch", 33)]


@pytest.mark.parametrize("seed", range(12))
def test_every_scanner_agrees(seed):
    random = Random(seed)
    dtypes = [random.choice(sorted(TYPES)) for _ in range(2)]
    packings = {"inputs": Packing(Form.TENSOR, dtypes[0]), "labels": Packing(Form.BYTES, dtypes[1])}
    packings["other"] = packings["inputs"]

    def ids():
        values = [random.choice([0, 1, 5, 99] * 9 + [-1, -100, 100, 2**40]) for _ in range(random.randrange(6))]
        return values + [-1] * random.choice([0, 0, 0, 2])

    def values(pack, dtype):
        found = [pack(ids(), dtype) for _ in range(random.choice([1] * 8 + [0, 2]))]
        if found and found[0] and random.random() < 0.2:
            found[0] = flipped(found[0], random.randrange(min(10, len(found[0]))), 1 << random.randrange(8))
        one = bytes([8, TYPES[dtype][1]]) + b"\x12\0" + tfr.delimited(10, tfr.varint(-1))
        return random.choice([found] * 12 + [ids(), [0.5], [one]])

    def record():
        mask = random.choice([[float(one) for one in ids()], [0.25, -1e4, float("nan")], ids()])
        features = {name: values(tensor, dtypes[0]) for name in ("inputs", "other")}
        return {**features, "labels": values(raw, dtypes[1]), "attention_mask": mask}

    spec = spec_for(100, signs=True, histograms=bool(seed % 2), repair_mode=random.choice([None, "pad", "strip"]))
    mask = ScanRule("attention_mask", NO_BOUND, role="mask", partner="inputs", error_signs=(Sign.LENGTH_DIFFERS,))
    spec, content = spec._replace(rules=(*spec.rules, mask)), framed(*(record() for _ in range(300)))
    results = []
    for name in scanner_names():
        scanner = new_scanner(spec, name, packings)
        assert scanner.scan(memoryview(content), len(content), 0, 0) == (len(content), 300)
        results.append((scanner.tally(), take_repaired(scanner, spec)))
    assert results == [results[-1]] * len(results)
    assert 0 < results[0][0].bad_records < 300


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint16"])
def test_tensorflow_writes_what_is_read_and_parses_what_is_repaired(dtype, tensorflow, tmp_path):
    rows = [[5], [], *(record["tokens"] for record in token_records(200))]
    rows[9][4] = 100
    values = tensorflow.serialize_tensors(rows, dtype)
    TFRECORD.written(tmp_path / "data", [{"tokens": [value]} for value in values])
    assert ("id_too_large", 9) in places(audit(tmp_path / "data", vocab_size=100))
    assert audit(tmp_path / "data", vocab_size=100, unknown_id=3, repair_dir=tmp_path / "copy").status == "clean"
    rows[9][4] = 3
    assert tensorflow.parse_tensors(payloads_in(tmp_path / "copy/train.tfrecord"), "tokens", dtype) == rows


def test_tfds_describes_what_it_writes(tmp_path):
    tfds = pytest.importorskip("tensorflow_datasets", minversion="4.9")
    ids = tfds.features.Tensor(shape=(None,), dtype=np.uint16, encoding="bytes")
    label = tfds.features.ClassLabel(names=["a", "b", "c"])
    features = tfds.features.FeaturesDict(
        {"input_ids": ids, "label": label, "more": {"tags": tfds.features.Sequence(label)}}
    )
    features.save_config(str(tmp_path))
    rows = [record["tokens"] for record in token_records()]
    rows[9][4] = 100
    examples = ({"input_ids": np.array(row, np.uint16), "label": 2, "more": {"tags": [1]}} for row in rows)
    payloads = [features.serialize_example(example) for example in examples]
    payloads[12] = payloads[12].replace(struct.pack("5B", 0x1A, 3, 0x0A, 1, 2), struct.pack("5B", 0x1A, 3, 0x0A, 1, 3))
    (tmp_path / "own-train.tfrecord-00000-of-00001").write_bytes(b"".join(map(tfr.frame, payloads)))
    found = [(finding.feature, finding.record) for finding in audit(tmp_path, vocab_size=100).findings]
    assert found == [("input_ids", 9), ("label", 12)]
