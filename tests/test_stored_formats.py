"""What released versions wrote must stay readable. Never edit a folder of tests/stored: add one."""

import json
from pathlib import Path

import pytest

from t2t_guard import audit
from t2t_guard.manifest import parse_manifest
from tests.support.records import contents

WORDING = {"message", "evidence", "fix", "reason", "notes", "context", "scanner", "t2t_guard"}


@pytest.fixture(params=sorted(Path(__file__).with_name("stored").glob("format-*")), ids=lambda path: path.name)
def stored(request, monkeypatch):
    monkeypatch.chdir(request.param)
    return request.param


def assert_keeps(now, then):
    """New keys and new wording are no break."""
    if isinstance(then, dict):
        assert set(now) >= set(then)
        for key in set(then) - WORDING:
            assert_keeps(now[key], then[key])
    elif isinstance(then, list):
        assert len(now) == len(then)
        for pair in zip(now, then):
            assert_keeps(*pair)
    else:
        assert now == then


def log_of(folder):
    return [json.loads(line) for line in (folder / "repair-log.jsonl").read_text().splitlines()]


def test_a_stored_manifest_gives_the_stored_report(stored):
    assert_keeps(audit("data").to_dict(), json.loads((stored / "report.json").read_text()))


def test_a_stored_repair_is_still_clean_and_its_quarantine_is_passed_over(stored):
    report = audit("repaired")
    assert (report.status, len(report.files), report.features[0].vocab_source) == ("clean", 1, "manifest.p.json")


def test_a_repair_still_writes_the_stored_log_and_quarantine(stored, tmp_path):
    audit("data", repair_dir=tmp_path / "out", force=True)

    assert_keeps(log_of(tmp_path / "out"), log_of(stored / "repaired"))
    assert contents(tmp_path / "out/t2t_guard_quarantine") == contents(stored / "repaired/t2t_guard_quarantine")


@pytest.mark.parametrize("name", ["trained_vocabularies.json", "manifest.train.json"])
def test_every_key_of_a_stored_manifest_is_read(stored, name):
    content = (stored / "manifests" / name).read_bytes()
    assert_keeps(json.loads(parse_manifest(content).to_bytes()), json.loads(content))
