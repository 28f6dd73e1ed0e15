"""The numbers behind the charts, against counts made here from the data."""

import random
from collections import Counter

import pytest

from t2t_guard import audit
from t2t_guard.auditor.formats.compiled import scanner_names
from t2t_guard.auditor.output.page.histograms import id_chart
from t2t_guard.auditor.output.page.render import render_page
from t2t_guard.auditor.results.spec import NO_BOUND
from t2t_guard.auditor.results.tally import HISTOGRAM_BINS, HISTOGRAM_REACH
from tests.auditor.output.page.samples import histogram, write_shard

ALLOWED = -7


@pytest.fixture(params=scanner_names(), autouse=True)
def scanner(request, monkeypatch):
    monkeypatch.setenv("T2T_GUARD_SCANNER", request.param)


def counted(values):
    shift = (max(values, default=0) // HISTOGRAM_BINS).bit_length()
    return histogram(Counter(value >> shift for value in values), shift)


def audit_shards(folder, shards, **flags):
    for index, records in enumerate(shards):
        path = folder / "data" / f"p-train-{index:05}-of-{len(shards):05}"
        write_shard(path, [{"inputs": ids} for ids in records])
    (feature,) = audit(folder / "data", html=folder / "report.html", **flags).features
    return feature._histograms


def varied_shards(limit):
    """Each shard needs other bin widths, so merging them must widen some."""
    chance, reach = random.Random(limit), HISTOGRAM_REACH * limit
    shards = [
        [[chance.randrange(top) for _ in range(chance.randrange(longest))] for _ in range(20)]
        for top, longest in ((min(limit, 50), 10), (limit, 300), (2 * reach, 40))
    ]
    edges = [0, limit - 1, limit, reach - 1, reach, 2**63 - 1, -1, -(2**63), ALLOWED]
    return [*shards, [edges, []]]


@pytest.mark.parametrize("bound", [1, 128, 129, 31488, None])
def test_every_id_and_length_is_counted_in_its_bin(tmp_path, bound):
    limit = bound or NO_BOUND
    shards = varied_shards(limit)
    found = audit_shards(tmp_path, shards, vocab_size=bound, allow={"inputs": ALLOWED}, workers=2)

    records = [record for shard in shards for record in shard]
    ids = [id_ for record in records for id_ in record if id_ != ALLOWED]
    assert found.lengths == counted([len(record) for record in records])
    assert found.good == counted([id_ for id_ in ids if 0 <= id_ < limit])
    assert found.past_bound == counted([id_ for id_ in ids if limit <= id_ < HISTOGRAM_REACH * limit])
    assert found.negative == sum(id_ < 0 for id_ in ids)
    assert found.far_past_bound == sum(id_ >= HISTOGRAM_REACH * limit for id_ in ids)

    bars = id_chart(found, bound).bars
    assert sum(bar.value for bar in bars) == len(ids)
    assert sum(bar.value for bar in bars if bar.style == "bad") == sum(not 0 <= id_ < limit for id_ in ids)


def test_clean_data_is_counted_although_it_could_take_the_fast_path(tmp_path):
    records = [list(range(start, start + 200)) for start in range(300)]
    found = audit_shards(tmp_path, [records], vocab_size=500)
    assert found.good == counted([id_ for record in records for id_ in record])
    assert found.lengths == counted([200] * 300)


def test_a_large_dataset_is_drawn_from_a_stated_sample_with_every_bad_id(tmp_path, monkeypatch):
    monkeypatch.setattr("t2t_guard.auditor.plan.planner.SAMPLE_BYTES", 2**14)
    chance = random.Random(0)
    records = [[chance.randrange(100) for _ in range(chance.randrange(5, 15))] for _ in range(4000)]
    for number in range(0, 4000, 400):
        records[number][1:3] = [-5, 150]
    found = audit_shards(tmp_path / "one", [records], vocab_size=100, workers=1)

    assert (found.sample_step, found.negative, found.past_bound) == (8, 10, counted([150] * 10))
    assert sum(found.lengths.bins) == pytest.approx(4000, rel=0.15)
    assert sum(found.good.bins[:50]) == pytest.approx(sum(map(len, records)) / 2, rel=0.15)
    assert "estimated from a sample of 1 in 8" in (tmp_path / "one/report.html").read_text("utf-8")
    assert audit_shards(tmp_path / "many", [records[i::7] for i in range(7)], vocab_size=100, workers=2) == found


def test_a_shard_that_is_read_again_is_drawn_once_and_so_are_the_others(tmp_path):
    for index, targets in enumerate([[3], [3], [b"text"]]):
        write_shard(tmp_path / f"data/p-train-{index:05}-of-00003", [{"inputs": [5, 6], "targets": targets}] * 4)
    report = audit(tmp_path / "data", vocab_size=100, html=tmp_path / "report.html")
    assert report.features[0]._histograms.good == counted([5, 6] * 12)


def test_a_page_without_histograms_still_counts_the_bad_ids(tmp_path):
    shard = write_shard(tmp_path / "p.tfrecord", [{"inputs": [1, -3, 9, 9, 2]}])
    assert "1 negative, 2 too large" in render_page(audit(shard, vocab_size=5))


def test_an_audit_without_a_page_gathers_no_histograms(tmp_path):
    shard = write_shard(tmp_path / "p.tfrecord", [{"inputs": [1, 2]}])
    assert audit(shard, vocab_size=5).features[0]._histograms is None
