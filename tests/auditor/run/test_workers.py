"""The report is the same however the work is divided."""

import random

import pytest

from t2t_guard import audit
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
    monkeypatch.setattr("t2t_guard.auditor.run.threads.run_task", lambda t, *a: parts.append(t.part) or run_task(t, *a))

    assert audit(tmp_path, vocab_size=100, workers=3, max_findings=max_findings) == whole
    assert sum(map(bool, parts)) > 10


def test_the_first_findings_by_file_and_record_are_listed_whatever_the_workers(tmp_path):
    chance = random.Random(0)
    for index in range(40):
        write(tmp_path / f"p-train-{index:05d}-of-00040", good_records(chance.randrange(2000)) + [[100]] * 3)
    first = audit(tmp_path, vocab_size=100, max_findings=0, workers=1).findings[:10]

    assert list(first) == sorted(first, key=lambda finding: (finding.file, finding.record))
    for workers in (1, 2, 16):
        assert audit(tmp_path, vocab_size=100, max_findings=10, workers=workers).findings == first
