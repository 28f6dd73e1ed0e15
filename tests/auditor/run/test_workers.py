"""The report is the same however the work is divided."""

import dataclasses
import gzip
import random

import pytest

from t2t_guard import audit
from t2t_guard.auditor.formats import FALLBACK, FORMATS
from t2t_guard.auditor.formats.base import Shard
from t2t_guard.auditor.results.spec import ScanRule, ScanSpec
from t2t_guard.auditor.run import tasks
from tests.support.records import SHARD, flipped, framed, good_records, write

LEAKY = framed(*good_records(40), [5, -1], *good_records(40), [100]) * 20
# A part that starts inside one of these first meets the header of a record that is not one.
NESTED = framed(*[{"inputs": [4], "blob": [framed([100], [100]) * 30]}] * 20)
CONTENTS = {
    "leaky": LEAKY,
    "records inside records": NESTED,
    "a record longer than a part": LEAKY + framed([7] * 30_000) + LEAKY,
    "damaged": flipped(flipped(LEAKY, 9000), 40_000),
    "cut": LEAKY[:-5],
}


@pytest.mark.parametrize("name", CONTENTS)
@pytest.mark.parametrize("max_findings", [0, 5])
def test_a_file_cut_into_parts_gives_the_report_of_the_whole(tmp_path, monkeypatch, scanner, name, max_findings):
    write(tmp_path / SHARD, CONTENTS[name])
    whole = audit(tmp_path, vocab_size=100, workers=1, max_findings=max_findings)
    parts, run_task = [], tasks.run_task
    monkeypatch.setattr(tasks, "MIN_PART_BYTES", 1000)
    monkeypatch.setattr("t2t_guard.auditor.run.bundles.run_task", lambda t, *a: parts.append(t.part) or run_task(t, *a))

    assert audit(tmp_path, vocab_size=100, workers=3, max_findings=max_findings) == whole
    assert sum(map(bool, parts)) > 8


def test_the_first_findings_by_file_and_record_are_listed_whatever_the_workers(tmp_path):
    chance = random.Random(0)
    for index in range(40):
        write(tmp_path / f"p-train-{index:05d}-of-00040", good_records(chance.randrange(2000)) + [[100]] * 3)
    first = audit(tmp_path, vocab_size=100, max_findings=0, workers=1).findings[:10]

    assert list(first) == sorted(first, key=lambda finding: (finding.file, finding.record))
    for workers in (1, 2, 16):
        assert audit(tmp_path, vocab_size=100, max_findings=10, workers=workers).findings == first


@pytest.mark.parametrize("workers", [1, 3])
def test_small_shards_in_bundles_give_the_report_of_single_ones(tmp_path, monkeypatch, workers):
    data, good = tmp_path / "data", framed(*good_records(5))
    contents = [good, good, LEAKY[:3000], good, gzip.compress(good), b"", good + framed([5, -1]), flipped(good, 40)]
    data.mkdir()
    for index in range(80):
        write(data / f"p-{'dev' if index % 10 == 0 else 'train'}-{index:05d}-of-00080", contents[index % 7 + index % 2])

    def report_and_page():
        report = audit(data, vocab_size=100, workers=workers, max_findings=0, html=tmp_path / "page.html")
        return report, (tmp_path / "page.html").read_bytes()

    bundled = report_and_page()
    monkeypatch.setattr("t2t_guard.auditor.run.bundles._MOST_FILES", 1)
    assert bundled == report_and_page()
    assert {"padding_leak", "corrupt_record", "truncated_file", "empty_shard"} <= set(bundled[0].counts)


def test_a_small_shard_that_has_grown_or_gone_gets_no_shortcut(tmp_path, scanner):
    good = framed(*good_records(5))
    for name, content in (("same", good), ("grown", good + framed([100]))):
        write(tmp_path / name, content)
    shards = [Shard(str(tmp_path / name), len(good), None, "tfrecord") for name in ("same", "grown", "gone")]
    scans = FORMATS["tfrecord"].scan_small(shards, ScanSpec((ScanRule("inputs", 100),)))
    assert [scan and scan.records for scan in scans] == [None if scanner == FALLBACK else 5, None, None]


@pytest.mark.parametrize("obstacle", ["none", "a long record", "damage", "a cut"])
def test_a_file_of_many_pieces_reads_alike_wherever_the_c_stops(tmp_path, monkeypatch, obstacle):
    records = [framed([2 + n % 90] * (200 + n % 50) + [-1 if n % 1500 == 7 else 1]) for n in range(6000)]
    middle = {"a long record": framed([5] * 700_000), "damage": b"junk" * 9}.get(obstacle, b"")
    content = b"".join([*records[:4000], middle, *records[4000:]])
    write(tmp_path / SHARD, content[:-9] if obstacle == "a cut" else content)
    monkeypatch.setattr(tasks, "MIN_PART_BYTES", 600_000)
    quick = [audit(tmp_path, vocab_size=100, workers=workers) for workers in (1, 2)]
    monkeypatch.setenv("T2T_GUARD_SCANNER", "python")
    expected = audit(tmp_path, vocab_size=100, workers=1)

    assert expected.counts["padding_leak"] == 4
    assert [dataclasses.replace(report, scanner="python") for report in quick] == [expected] * 2
