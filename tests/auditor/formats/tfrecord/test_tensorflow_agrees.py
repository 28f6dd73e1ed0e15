"""The auditor against real TensorFlow: its parser, its reader and its writer."""

import gzip
import zlib
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t_guard import AuditError, audit
from t2t_guard.auditor.formats.compiled import scanner_names
from t2t_guard.auditor.formats.tfrecord import faults
from tests.support.eager_tensorflow import RAISED
from tests.support.records import SHARD, flipped, framed, good_records, split_records, write
from tests.support.scanning import scan, spec_for
from tests.support.spellings import EXAMPLES, RAISES, SEQUENCE_EXAMPLES
from tests.support.strategies import ID_FEATURES, datasets, mangled, readable_payload, seeded

RANDOMS = st.randoms(use_true_random=True)


@pytest.mark.parametrize("name", [name for name, case in EXAMPLES.items() if case.tensorflow is not None])
def test_tensorflow_parses_each_example_as_the_table_says(tensorflow, name):
    (parsed,) = tensorflow.parse([EXAMPLES[name].payload], ["inputs"])
    assert (RAISES if parsed == RAISED else parsed["inputs"]) == EXAMPLES[name].tensorflow


@pytest.mark.parametrize("name", SEQUENCE_EXAMPLES)
def test_tensorflow_parses_each_sequence_example_as_the_table_says(tensorflow, name):
    parsed = tensorflow.parse_sequence(SEQUENCE_EXAMPLES[name].payload, "inputs")
    assert (RAISES if parsed == RAISED else parsed) == SEQUENCE_EXAMPLES[name].tensorflow


def expected_findings(ids, bound, allowed):
    """The contract's kinds, worked out apart from both scanners: {fault: (position, value)}."""
    found = {}
    body = ids[:-1] if ids[-1:] == [1] else ids
    for position, value in enumerate(ids):
        if 0 <= value < bound or value in allowed:
            continue
        touches_an_end = {value} in (set(body[: position + 1]), set(body[position:]))
        touches_an_end |= [one for one in ids[:position] if one != value][-1:] == [1]  # As in a packed record.
        kind = (
            "id_too_large"
            if value >= 0
            else "padding_leak"
            if value in (-1, -100) and touches_an_end
            else "negative_id"
        )
        found.setdefault(kind, (position, value))
    return found


@seeded(60)
@given(datasets(readable_payload), RANDOMS, st.sampled_from([16, 300, 2**18]))
def test_every_scanner_agrees_with_tensorflow_on_counts_ranges_and_findings(
    tensorflow, tmp_path, dataset, random, chunk
):
    bound, payloads = dataset
    path = write(tmp_path / SHARD, payloads)
    records, raised = tensorflow.read(path)
    parsed = tensorflow.parse(records, [*ID_FEATURES, "mask"])
    findings = {
        (number, name, kind, *first)
        for number, record in enumerate(parsed)
        for name in ID_FEATURES
        for kind, first in expected_findings(record[name], bound, [-100] * (name == "labels")).items()
    }
    columns = {name: [value for record in parsed for value in record[name]] for name in (*ID_FEATURES, "mask")}
    ranges = {name: (len(ids), min(ids), max(ids)) for name, ids in columns.items() if ids}
    kinds = Counter(kind for _, kind in {(number, kind) for number, _, kind, _, _ in findings})

    assert not raised
    for name in scanner_names():
        result = scan(name, path.read_bytes(), spec_for(bound), random, chunk)[0]
        tally = result.tally
        assert result.records == len(records)
        assert {(e.record, e.feature, e.fault.kind, e.position, e.value) for e in tally.findings} == findings
        assert {n: s[1:4] for n, s in tally.features.items() if s.ids and n in columns} == ranges
        assert tally.counts == kinds
        assert tally.bad_records == len({finding[0] for finding in findings})


@seeded(40)
@given(RANDOMS)
def test_a_mangled_record_is_an_error_unless_tensorflow_reads_the_ids_that_we_counted(tensorflow, random):
    payloads = [mangled(random, readable_payload(random, 1000, 0)) for _ in range(25)]
    for payload, parsed in zip(payloads, tensorflow.parse(payloads, ID_FEATURES)):
        tally = scan(scanner_names()[0], framed(payload), spec_for(1000))[0].tally
        if parsed == RAISED:
            is_value_first = any(found.fault == faults.VALUE_FIRST for found in tally.findings)
            is_bytes = any(tally.features[n].bytes_records for n in tally.features if n in ID_FEATURES)
            assert tally.bad_records or is_value_first or is_bytes
        elif not tally.bad_records:
            ours = {n: s[1:4] for n, s in tally.features.items() if s.ids and n in ID_FEATURES}
            assert ours == {name: (len(ids), min(ids), max(ids)) for name, ids in parsed.items() if ids}


def test_tensorflow_stops_where_the_report_says_and_loses_as_many(tensorflow, tmp_path):
    records = split_records(framed(*good_records(10)))
    for index in (0, 9, 13, len(records[6]) - 1):
        path = write(tmp_path / SHARD, b"".join([*records[:6], flipped(records[6], index), *records[7:]]))
        (finding,) = audit(path, vocab_size=100).findings
        read, raised = tensorflow.read(path)
        assert raised
        assert finding.record == len(read) == 6
        assert "loses 4 records" in finding.message


def test_a_cut_file_is_said_to_be_silent_exactly_when_tensorflow_is(tensorflow, tmp_path):
    plain = framed(*good_records(4))
    for compression, content in (("", plain), ("GZIP", gzip.compress(plain)), ("ZLIB", zlib.compress(plain))):
        for size in range(2, len(content)):
            path = write(tmp_path / "data.tfrecord", content[:size])
            report = audit(path, vocab_size=100)
            read, raised = tensorflow.read(path, compression)
            assert report.records == len(read)
            assert raised == any("TensorFlow raises" in finding.message for finding in report.findings)


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_files_that_tensorflow_writes_are_clean(tensorflow, tmp_path, scanner, compression):
    tensorflow.write(
        tmp_path / "data.tfrecord", [{"inputs": ids, "targets": ids} for ids in good_records(500)], compression
    )
    report = audit(tmp_path, vocab_size=100)
    assert (report.status, report.records, report.counts) == ("clean", 500, {})
    assert report.files[0].compression == (compression.lower() or "none")


@seeded(40)
@given(
    datasets(readable_payload),
    RANDOMS,
    st.sampled_from([{}, {"repair_mode": "strip"}, {"repair_mode": "drop"}, {"unknown_id": 1}]),
    st.sampled_from(["", "GZIP"]),
)
def test_a_repair_accounts_for_every_record_and_tensorflow_reads_its_output(
    tensorflow, tmp_path_factory, dataset, random, options, compression
):
    bound, payloads = dataset
    root = tmp_path_factory.mktemp("repair")
    records = split_records(framed(*payloads, {"inputs": [1]}))
    corrupt = [i for i in range(len(payloads)) if random.random() < 0.05]
    content = b"".join(flipped(record, 14) if i in corrupt else record for i, record in enumerate(records))
    write(root / "in" / "data.tfrecord", gzip.compress(content) if compression else content)

    try:
        report = audit(root / "in", vocab_size=bound, pad_id=0, repair_dir=root / "out", force=True, **options)
    except AuditError as refusal:  # The random features beside the ids may be positions.
        assert options == {"repair_mode": "strip"} and "may depend on where its ids lie" in str(refusal)
        return

    def quarantined(name):
        path = root / "out" / "t2t_guard_quarantine" / name
        return split_records(path.read_bytes()) if path.exists() else []

    kept, raised = tensorflow.read(root / "out" / "data.tfrecord", compression)
    dropped, damaged = quarantined("00000.records"), quarantined("00000.damaged")
    assert not raised and {gap.feature for gap in report.unchecked} <= {"mask"}  # Nothing explains a -1 in it.
    # A few random labels may be all ignored, or as long as their ids by chance.
    assert {f.kind for f in report.findings if f.severity == "error"} <= {"length_mismatch", "nothing_to_learn"}
    assert len(records) == len(kept) + len(dropped) + len(damaged) == report.repair.records_in
    assert (report.repair.records_out, report.repair.quarantined) == (len(kept), len(dropped) + len(damaged))
    assert damaged == [flipped(records[i], 14) for i in corrupt]
    assert not Counter(dropped) - Counter(records)
    for record in tensorflow.parse(kept, ID_FEATURES):
        assert all(0 <= value < bound or (name, value) == ("labels", -100) for name in record for value in record[name])


@pytest.mark.parametrize("name", ["a.tfrecord", "no_telling_name"])
@pytest.mark.parametrize("count", [1, 60, 20_000])
def test_snappy_is_never_called_damage(tensorflow, tmp_path, name, count):
    tensorflow.write_dataset(tmp_path / name, [r[12:-4] for r in split_records(framed(*good_records(count)))], "SNAPPY")
    report = audit(tmp_path, vocab_size=100)

    assert not report.findings
    # TensorFlow 1.15 knows no Snappy, and writes a plain file.
    assert report.records == count or (report.status, "Snappy" in report.unchecked[0].reason) == ("incomplete", True)
