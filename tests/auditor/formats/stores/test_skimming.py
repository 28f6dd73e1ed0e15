"""What the C extension counts straight from a file against what NumPy and pyarrow make of the same file."""

import json
import os
import struct
from random import Random

import numpy as np
import pytest

from t2t_guard import audit
from t2t_guard.auditor.formats import FALLBACK, FORMATS, scanner_names
from t2t_guard.auditor.formats.base import Shard
from t2t_guard.auditor.formats.columnar.format import Details
from t2t_guard.auditor.formats.columnar.skimming import ColumnScanner
from t2t_guard.auditor.formats.file_names import ShardName
from t2t_guard.auditor.results.spec import ScanRule, ScanSpec, Sign
from t2t_guard.schema import roles
from tests.support import stores
from tests.support.stores import STORES, pyarrow, token_records

pytestmark = pytest.mark.skipif(scanner_names() == [FALLBACK], reason="needs the C extension")
SPEC = ScanSpec(
    (
        ScanRule("input_ids", 100, fillers=(0, 1), usual_length=3),
        ScanRule("labels", 100, (-100,), roles.LABEL, partner="input_ids", error_signs=(Sign.LENGTH_DIFFERS,)),
    ),
    histograms=True,
    sample_step=2,
)


@pytest.fixture
def both_ways(monkeypatch):
    """Gives the result of some work, and how many ids the C counted. Without the C, the result must be the same."""
    counted, tally = [], ColumnScanner.tally

    def watched(scanner):
        counted.extend(stats.ids for stats in tally(scanner).features.values())
        return tally(scanner)

    def run(work):
        counted.clear()
        monkeypatch.setenv("T2T_GUARD_SCANNER", FALLBACK)
        expected = work()
        monkeypatch.delenv("T2T_GUARD_SCANNER")
        assert work() == expected
        return expected, sum(counted)

    monkeypatch.setattr(ColumnScanner, "tally", watched)
    return run


def scan_of(path, spec=SPEC):
    shard = Shard(str(path), path.stat().st_size, ShardName("train", "train"), "arrow", details=Details())
    return FORMATS["arrow"].scan(shard, None, spec, lambda size: None)


def essence(folder, **flags):
    report = audit(folder, **{"vocab_size": 100, "dtype": "uint16", **flags})
    return report.status, report.records, report.counts, report.findings, report.features


def chat_table(list_type, rows=30, bad=()):
    pa, random = pyarrow(), Random(0)
    ids = [[random.choice([0, 1, 1, 2 + row]) for _ in range(3)] for row in range(rows)]
    labels = [[-100, one[1], 100 if row in bad else 7] for row, one in enumerate(ids)]
    return pa.table(
        {
            "input_ids": pa.array(ids, list_type(pa, pa.uint16())),
            "labels": pa.array(labels, list_type(pa, pa.int64())),
            "source": pa.array([2**40 + row for row in range(rows)]),
        }
    )


LIST_TYPES = {
    "list": lambda pa, type_: pa.list_(type_),
    "large list": lambda pa, type_: pa.large_list(type_),
    "fixed list": lambda pa, type_: pa.list_(type_, 3),
}


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize("name", LIST_TYPES)
def test_only_the_batch_with_a_bad_id_is_left_to_pyarrow(name, as_file, tmp_path, both_ways):
    path = stores.write_arrow(tmp_path / "train.arrow", chat_table(LIST_TYPES[name], bad=[17]), as_file, rows=5)
    scan, counted = both_ways(lambda: scan_of(path))
    assert ([finding.record for finding in scan.tally.findings], len(scan.landmarks.places)) == ([17], 6)
    assert counted == 25 * (3 + 3 + 1)


@pytest.mark.parametrize("name", ["list", "fixed list"])
def test_no_change_to_a_batch_is_seen_differently(name, tmp_path, both_ways):
    table = chat_table(LIST_TYPES[name], rows=6)
    path = stores.write_arrow(tmp_path / "train.arrow", table, rows=2)
    content, (_, start, stop) = path.read_bytes(), scan_of(path).landmarks.places
    changes = [(at, bytes([content[at] ^ bit])) for at in range(start, stop) for bit in (1, 8)]
    changes += [(at, struct.pack("<i", value)) for at in range(start, stop, 4) for value in (0, -1, 2**31 - 1)]
    faulty = 0
    for at, new in changes:
        path.write_bytes(content[:at] + new + content[at + len(new) :])
        scan, _ = both_ways(lambda: scan_of(path))
        faulty += bool(scan.damage or scan.tally.bad_records or scan.unread)
    assert len(changes) // 3 < faulty < len(changes)


@pytest.mark.parametrize("place", [1, 2], ids=["in the middle", "at the end"])
@pytest.mark.parametrize("at, value", [(34, 9), (33, 2)], ids=["a wrong version", "the kind of a dictionary"])
def test_a_damaged_header_costs_its_own_batch_and_no_other(place, at, value, tmp_path, both_ways):
    path = stores.write_arrow(tmp_path / "train.arrow", chat_table(LIST_TYPES["list"], rows=6), rows=2)
    content, start = bytearray(path.read_bytes()), scan_of(path).landmarks.places[place]
    content[start + at] = value
    path.write_bytes(content)
    scan, _ = both_ways(lambda: scan_of(path))
    assert [(finding.fault.kind, finding.offset) for finding in scan.tally.findings] == [("corrupt_record", start)]
    assert scan.tally.features["input_ids"].records == 4


@pytest.mark.parametrize("name", [name for name in STORES if name != "array_record"])
@pytest.mark.parametrize("workers", [1, 3])
def test_good_rows_around_a_bad_one_are_counted_in_c(name, workers, tmp_path, both_ways, small_pieces):
    records = token_records(200)
    records[120]["tokens"][4] = 100
    STORES[name].written(tmp_path, records)
    (status, count, counts, *_), counted = both_ways(lambda: essence(tmp_path, workers=workers))
    assert (status, count, counts) == ("faulty", 200, {"id_too_large": 1})
    assert counted > 0 or name == "column-major npy"  # That is one batch.


@pytest.mark.parametrize("dtype", ["uint16", "int32", "int64"])
def test_a_bad_id_is_found_at_every_edge_of_a_long_stream(dtype, tmp_path, both_ways):
    ids = np.random.RandomState(0).randint(2, 99, 2**22 + 5).astype(dtype)
    for position in (0, 2**14 - 1, 2**17, 2**21 - 1, 2**21, len(ids) - 1):
        ids[position] = 100
        ids.tofile(tmp_path / "train.bin")
        (_, _, _, findings, (feature,)), _ = both_ways(lambda: essence(tmp_path, dtype=dtype, workers=1))
        assert ([finding.position for finding in findings], feature.ids, feature.min) == ([position], len(ids), 2)
        ids[position] = 5


def test_a_row_too_long_for_the_c_is_still_checked(tmp_path, both_ways):
    records = [*token_records(3), {"tokens": [5] * 2**20 + [100, 1]}, *token_records(3)]
    stores.write_megatron(tmp_path / "train.bin", records)
    (_, count, _, findings, _), _ = both_ways(lambda: essence(tmp_path))
    assert (count, [(finding.record, finding.position) for finding in findings]) == (7, [(3, 2**20)])


def test_a_file_that_shrinks_under_the_c_is_not_counted(tmp_path):
    path, scanner = tmp_path / "ids", ColumnScanner.of(SPEC)
    np.full(1000, 5, "u2").tofile(path)
    with open(path, "rb") as stream:
        os.truncate(path, 1998)
        assert scanner.count_rows(0, "input_ids", np.dtype("u2"), stream, 0, [0, 500, 1000]) == 0
        assert scanner.count_rows(0, "input_ids", np.dtype("u2"), stream, 0, [0, 500, 999]) == 2


@pytest.mark.parametrize("sequence", [0, 1, 4095, 4096, 4097, 4098, 8999])
@pytest.mark.parametrize("table, change", [("lengths", 1), ("lengths", -(2**31)), ("starts", 1), ("starts", 2**60)])
def test_a_wrong_entry_in_a_long_megatron_index_is_seen_alike(sequence, table, change, tmp_path, both_ways):
    stores.write_megatron(tmp_path / "train.bin", [{"tokens": [2, 3 + n % 90, 1]} for n in range(9000)])
    assert both_ways(lambda: essence(tmp_path)[0])[0] == "clean"
    dtype, start = {"lengths": ("<i4", 34), "starts": ("<i8", 34 + 4 * 9000)}[table]
    entries = np.memmap(tmp_path / "train.idx", dtype, "r+", start, 9000)
    entries[sequence] += change
    entries.flush()
    (status, records, counts, *_), _ = both_ways(lambda: essence(tmp_path))
    assert (status, counts) == ("faulty", {"bad_index": 1}) and sequence - 1 <= records <= sequence


def chat_line(random, length=None):
    ids = [random.randrange(2, 100) for _ in range(length or random.randrange(3, 9))]
    row = {"input_ids": ids, "attention_mask": [True] * len(ids), "labels": [-100, *ids[1:]], "word_ids": [None, 0, 1]}
    return json.dumps({**row, "spans": [[0, 4], [5, 9]], "meta": {"source": "web", "score": 0.5}})


@pytest.fixture
def lines_in_c(monkeypatch):
    """The rows of each run of lines that the C reads by itself, after a short first block."""
    runs, count_json = [], ColumnScanner.count_json

    def watched(*arguments):
        counted = count_json(*arguments)
        runs.append(sum(counted.rows))
        return counted

    monkeypatch.setattr(ColumnScanner, "count_json", watched)
    monkeypatch.setattr("t2t_guard.auditor.formats.jsonl.reader._BLOCK_BYTES", 2**12)
    return runs


@pytest.mark.parametrize(
    "old, new, status",
    [
        ("", "", "clean"),
        ("[-100, ", "[100, ", "faulty"),
        ("[-100, ", "[null, ", "faulty"),
        ("[-100, ", "[1.5, ", "faulty"),
        ("[-100, ", "[true, ", "faulty"),
        ("[-100, ", '["7", ', "faulty"),
        ("[-100, ", f"[{2**70}, ", "faulty"),
        ("[-100, ", "[", "faulty"),
        ("[true, ", "[", "faulty"),
        ('"labels"', '"other"', "faulty"),
        ('"labels"', '"l\\u0061bels"', "clean"),
        ('"word_ids"', '"labels"', "faulty"),
        ('"word_ids": [null, 0, 1]', '"word_ids": null', "clean"),
        ('"spans"', '"decoder_input_ids": [100], "spans"', "faulty"),
        ('"web"', "[]", "clean"),
        ('{"input', '\n \n{"input', "clean"),
        ('{"input', '["input', "faulty"),
        ("}}", "}", "faulty"),
    ],
)
@pytest.mark.parametrize("place", [1200, 1999])
def test_an_odd_line_among_lookalikes_is_seen_alike(old, new, status, place, tmp_path, both_ways, lines_in_c):
    random = Random(0)
    lines = [chat_line(random) for _ in range(2000)]
    assert old in lines[place]
    lines[place] = lines[place].replace(old, new, 1)
    (tmp_path / "train.jsonl").write_text("\n".join(lines) + "\n")
    found, _ = both_ways(lambda: essence(tmp_path, workers=1))
    assert found[:2] == (status, 2000) and sum(lines_in_c) > 1000


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("ending", ["\n", "\r\n", ""])
def test_lines_of_any_length_are_each_counted_once(workers, ending, tmp_path, both_ways, lines_in_c, monkeypatch):
    monkeypatch.setattr("t2t_guard.auditor.run.tasks.MIN_PART_BYTES", 2**17)
    random = Random(1)
    lines = [chat_line(random, {300: 9000, 301: 30_000, 900: 12_000}.get(number)) for number in range(3000)]
    lines[-1] = lines[-1].replace("[-100", "[100")
    (tmp_path / "train.jsonl").write_bytes(((ending or "\n").join(lines) + ending).encode())
    (_, records, _, findings, _), _ = both_ways(lambda: essence(tmp_path, workers=workers))
    assert (records, [one.record for one in findings if one.kind == "id_too_large"]) == (3000, [2999])
    assert sum(lines_in_c) > 1500


def test_lists_of_lists_are_too_long_only_by_their_longest(tmp_path, both_ways, lines_in_c):
    rows = [{"input_ids": [[2, 3 + number % 90, 4]]} for number in range(9000)]
    rows[7000], rows[8000] = {"input_ids": [[2, 3, 4], [5, 6, 7]]}, {"input_ids": [[2, 3, 4, 5, 6]]}
    (tmp_path / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (*_, findings, _), _ = both_ways(lambda: essence(tmp_path, max_length=4))
    assert [one.record for one in findings if one.kind == "too_long"] == [8000] and sum(lines_in_c)


@pytest.mark.parametrize("names", [["input_ids"], ["inputs", "targets"]])
def test_a_held_out_record_is_found_among_lookalikes(names, tmp_path, both_ways, lines_in_c):
    random = Random(2)
    rows = [{name: [random.randrange(2, 100) for _ in range(40)] for name in names} for _ in range(3010)]
    for split, own in {"train": rows[:3000], "dev": [*rows[3000:], rows[2000]]}.items():
        (tmp_path / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in own))
    (*_, findings, _), _ = both_ways(lambda: essence(tmp_path))
    (overlap,) = [one for one in findings if one.kind == "split_overlap"]
    assert "record 2000 of train.jsonl" in overlap.message and sum(lines_in_c) > 1000


@pytest.mark.parametrize("documents", [2, 7, 61])
def test_every_wrong_boundary_of_a_megatron_index_is_found_in_any_part(documents, tmp_path, monkeypatch):
    monkeypatch.setattr("t2t_guard.auditor.run.tasks.MIN_PART_BYTES", 16)
    stores.write_megatron(tmp_path / "train.bin", [{"tokens": [2, 3 + n, 1]} for n in range(60)])
    index = tmp_path / "train.idx"
    head = index.read_bytes()[:26] + struct.pack("<Q", documents) + index.read_bytes()[34 : 34 + 12 * 60]
    good = np.linspace(0, 60, documents).astype("<i8")
    index.write_bytes(head + good.tobytes())
    assert essence(tmp_path, workers=3)[0] == "clean"
    for place, value in ((place, value) for place in range(documents) for value in (-1, 61)):
        index.write_bytes(head + np.where(np.arange(documents) == place, value, good).astype("<i8").tobytes())
        assert essence(tmp_path, workers=3)[:3] == ("faulty", 60, {"bad_index": 1})
