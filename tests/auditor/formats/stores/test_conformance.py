"""The same records give the same report and the same repaired ids in every store. TFRecord is the reference."""

import json
from pathlib import Path
from random import Random

import numpy as np
import pytest

from t2t_guard import audit
from t2t_guard.cli import main
from tests.support.records import run_audit, write_vocab
from tests.support.stores import BARE, STORES, TFRECORD, WITH_FEATURES, load_jsonl, token_records

FLAGS = {"vocab_size": 100, "pad_id": 0, "eos_id": 1}
REPAIRS = [{"repair_mode": mode} for mode in ("drop", "pad", "strip")] + [{"repair_mode": "unknown", "unknown_id": 3}]


def chat_records(seed):
    random, records = Random(seed), []
    for row in range(150):
        ids = [random.randrange(2, 100) for _ in range(random.randrange(3, 40))] + [1]
        record = {"input_ids": ids, "attention_mask": [1] * len(ids), "labels": [-100, *ids[1:]], "source": [row]}
        fault = random.randrange(70)
        if fault < 3:
            for name, filler in (("input_ids", -1), ("attention_mask", 0), ("labels", -100)):
                at = (len(record[name]), 0, -1)[fault]
                record[name][at:at] = [filler] * 3
        elif fault < 7:
            ids[1] = (-1, -7, 100, 2**40)[fault - 3]
        elif fault == 7:
            record["attention_mask"].pop()
        elif fault == 8:
            record["labels"] = [-100] * len(ids)
        records.append(record)
    return records


def bare_records(store):
    records = token_records(150)
    records[3]["tokens"][5] = records[149]["tokens"][0] = 100
    if store != "datatrove":  # Its ids are unsigned.
        records[0]["tokens"][-3:] = [1, -1, -1]
        records[70]["tokens"][-3:] = [-1, -1, 1]
        records[71]["tokens"][9] = -1
    return records


def records_for(store):
    return bare_records(store) if store in BARE else chat_records(1)


def essence(report):
    found = [(f.kind, f.severity, f.record, f.feature, f.position, f.value, f.context) for f in report.findings]
    features = [(f.name, f.role, f.checked, f.ids, f.min, f.max, f.min_length, f.max_length) for f in report.features]
    totals = report.status, report.records, report.bad_records, report.counts
    return totals, sorted(found, key=str), features, [(d.cause, d.fix) for d in report.diagnoses]


def audited(store, folder, records, **flags):
    return audit(store.written(folder, records).parent, **{**FLAGS, **flags})


@pytest.mark.parametrize("name", STORES)
def test_findings_are_those_of_tfrecord_with_any_number_of_workers(name, tmp_path, request):
    expected = audited(TFRECORD, tmp_path / "reference", records_for(name))
    assert expected.bad_records > 1
    assert essence(audited(STORES[name], tmp_path / "data", records_for(name), workers=1)) == essence(expected)
    request.getfixturevalue("small_pieces")
    for workers in (1, 2, 5):
        assert essence(audit(tmp_path / "data", workers=workers, **FLAGS)) == essence(expected)


def in_batches(records, size=16):
    return [columns_of(records[start : start + size]) for start in range(0, len(records), size)]


def columns_of(records):
    return {name: [record[name] for record in records] for name in records[0]}


IN_MEMORY = {
    "list": list,
    "iterator": iter,
    "arrays": lambda records: ({name: np.array(values) for name, values in one.items()} for one in records),
    "columns": columns_of,
    "batches": lambda records: iter(in_batches(records)),
    "table": lambda records: pytest.importorskip("pyarrow").Table.from_pylist(records),
    "dataset": lambda records: pytest.importorskip("datasets").Dataset.from_list(records),
    "stream": lambda records: pytest.importorskip("datasets").Dataset.from_list(records).to_iterable_dataset(),
}


@pytest.mark.parametrize("name", IN_MEMORY)
def test_findings_in_memory_are_those_of_tfrecord_in_stretches_of_any_size(name, tmp_path, monkeypatch):
    records, flags = chat_records(1), {**FLAGS, "vocab_file": write_vocab(tmp_path, name="words.txt")}
    expected = audited(TFRECORD, tmp_path / "reference", records, **flags)
    assert expected.bad_records > 1
    assert essence(audit(IN_MEMORY[name](records), **flags)) == essence(expected)
    for size in ("scan.FIRST_BYTES", "sources._ROWS_BYTES"):
        monkeypatch.setattr(f"t2t_guard.auditor.objects.{size}", 9000)
    assert essence(audit(IN_MEMORY[name](records), **flags)) == essence(expected)


@pytest.mark.parametrize("name", STORES)
@pytest.mark.parametrize("repair", REPAIRS, ids=lambda repair: repair["repair_mode"])
def test_repaired_ids_are_those_of_tfrecord(name, repair, tmp_path, small_pieces):
    if "npy" in name and repair["repair_mode"] == "strip":
        pytest.skip("its rows have one length")
    store, copies = STORES[name], [tmp_path / "expected", tmp_path / "copy"]
    reports = [
        audited(one, tmp_path / f"source-{number}", records_for(name), repair_dir=copy, force=True, **repair)
        for number, (one, copy) in enumerate(zip((TFRECORD, store), copies))
    ]
    assert store.load(copies[1] / store.name) == TFRECORD.load(copies[0] / TFRECORD.name) != records_for(name)
    assert [report.status for report in reports] == ["clean", "clean"]
    assert len({(report.repair.mended, report.repair.quarantined) for report in reports}) == 1
    logs = [load_jsonl(Path(report.repair.log))[1:] for report in reports]
    changes = [sorted((one["action"], one["record"], one.get("feature", "")) for one in log) for log in logs]
    assert changes[0] == changes[1]


@pytest.mark.parametrize("name", STORES)
def test_every_dropped_record_can_be_loaded_from_the_quarantine(name, tmp_path):
    store, records = STORES[name], records_for(name)
    bad = sorted({f.record for f in audited(store, tmp_path / "data", records).findings if f.severity == "error"})
    report = audit(tmp_path / "data", repair_dir=tmp_path / "copy", repair_mode="drop", force=True, **FLAGS)
    dropped = (load_jsonl if name in BARE else store.load)(
        Path(report.repair.log).parent / "t2t_guard_quarantine/00000.records"
    )
    assert [{key: one[key] for key in records[0]} for one in dropped] == [records[row] for row in bad]


@pytest.mark.parametrize("name", STORES)
def test_a_record_is_shown_as_tfrecord_shows_it(name, tmp_path, small_pieces, capsys):
    vocabulary, shown = write_vocab(tmp_path, name="words.txt"), []
    number = audited(TFRECORD, tmp_path / "reference", records_for(name)).findings[-1].record
    for store in (TFRECORD, STORES[name]):
        path = store.written(tmp_path / store.name, records_for(name))
        status = main(["--show", f"{path}:{number}", "--vocab_file", str(vocabulary)])
        shown.append((status, capsys.readouterr().out.splitlines()[1:]))
    assert shown[0] == shown[1]
    assert "<EOS>" in "".join(shown[1][1])
    assert main(["--show", f"{path}:150"]) == 2
    assert "has no record 150: it holds 150 records" in capsys.readouterr().err


@pytest.mark.parametrize("name", STORES)
def test_a_manifest_notices_lost_records_and_the_page_is_drawn(name, tmp_path):
    store, page = STORES[name], tmp_path / "page.html"
    report = audited(store, tmp_path / "data", token_records(60), write_manifest=True, html=page)
    assert (report.status, report.findings) == ("clean", ())
    assert "<svg" in page.read_text("utf-8")
    store.written(tmp_path / "data", token_records(59))
    assert audit(tmp_path / "data").counts == {"stale_data": 1}


@pytest.mark.parametrize("name", WITH_FEATURES)
def test_a_translation_whose_labels_have_their_own_lengths_is_clean(name, tmp_path):
    records = [{"input_ids": [5] * (2 + row % 7) + [1], "labels": [60] * (11 + row % 5) + [1]} for row in range(40)]
    assert audited(STORES[name], tmp_path, records).status == "clean"


def test_the_json_report_names_each_format(tmp_path):
    names = ["jsonl", "megatron", "datatrove", "npy"]
    for name in names:
        STORES[name].written(tmp_path, token_records())
    report = json.loads(run_audit(tmp_path, "--vocab_size=100", "--json=-").stdout)
    assert (report["status"], report["findings"]) == ("clean", [])
    assert sorted(file["format"] for file in report["files"]) == ["flat", "jsonl", "megatron", "npy"]
