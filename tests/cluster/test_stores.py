"""Stores of columns, from a real S3 server and on Beam."""

import json

import pytest

from t2t_guard import audit
from t2t_guard.auditor.options import make_options
from t2t_guard.auditor.plan.planner import make_plan
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.request import Request
from t2t_guard.auditor.verdict.conclude import conclude
from tests.cluster.corpus import report_json, run_audit
from tests.support.installed import import_or_skip
from tests.support.stores import STORES, token_records, write_dolma, write_saved_dataset

import_or_skip("apache_beam")
import_or_skip("s3fs")

NAMES = [name for name in STORES if name != "array_record"]


def faulty_records():
    records = token_records(400)
    records[3]["tokens"][5] = records[390]["tokens"][0] = 100
    return records


@pytest.fixture
def stores(tmp_path):
    folder = write_saved_dataset(tmp_path / "data/saved", faulty_records(), token_records()).parent
    for name in NAMES:
        STORES[name].written(folder / name.replace(" ", "_"), faulty_records())
    write_dolma(folder / "part-0-00000.npy", [id_ for record in faulty_records() for id_ in record["tokens"]])
    return folder


def test_a_bucket_gives_the_report_of_its_local_copy(bucket, stores, monkeypatch):
    local = audit(stores, vocab_size=100, workers=1)
    assert local.counts == {"id_too_large": 2 * len(NAMES) + 3}
    monkeypatch.setattr("t2t_guard.auditor.run.tasks.MIN_PART_BYTES", 2**13)
    url = bucket.upload(stores)
    assert report_json(audit(url, vocab_size=100, workers=2), url) == report_json(local, stores)


@pytest.mark.parametrize("name", ["parquet", "megatron", "array_record"])
def test_a_store_in_a_bucket_is_repaired_into_a_folder(name, bucket, tmp_path):
    store = STORES[name]
    url = bucket.upload(store.written(tmp_path / "data", faulty_records()).parent)
    assert audit(url, vocab_size=100, repair_dir=tmp_path / "copy").status == "clean"
    assert store.load(tmp_path / "copy" / store.name) == [one for one in faulty_records() if 100 not in one["tokens"]]


def test_the_command_audits_a_bucket_of_stores_on_beam(bucket, stores):
    url = bucket.upload(stores)
    run = run_audit(url, "--vocab_size=100", "--json=-", "--runner=DirectRunner")
    assert run.returncode == 1, run.stderr
    assert json.loads(run.stdout) == report_json(audit(url, vocab_size=100))


def test_parts_that_beam_scanned_join_into_the_local_report(stores, monkeypatch):
    from t2t_guard.auditor.run.beam import scan_with_runner

    monkeypatch.setattr("t2t_guard.auditor.run.beam.rounds.MIN_PART_BYTES", 2**13)
    plan = make_plan(make_options(Request(stores, vocab_size=100)), Vocabularies())
    outcomes = scan_with_runner(plan, "DirectRunner", [])
    assert {one.task.shard.format for one in outcomes if one.task.part} == {
        "arrow",
        "flat",
        "jsonl",
        "megatron",
        "npy",
        "parquet",
    }
    assert report_json(conclude(plan, outcomes)) == report_json(audit(stores, vocab_size=100, workers=1))
