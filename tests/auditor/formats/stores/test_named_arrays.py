"""`.npz`, `.pt` and `.safetensors` files, from their real writers."""

import os
import pickle
import random
from collections import OrderedDict

import numpy as np
import pytest

from t2t_guard import AuditError, audit
from t2t_guard.cli import main
from tests.support.stores import TFRECORD, kinds, token_records


def torch():
    return pytest.importorskip("torch")


def tensors(arrays):
    return {name: torch().from_numpy(np.ascontiguousarray(array)) for name, array in arrays.items()}


def rows_of(arrays):
    return [dict(zip(arrays, row)) for row in zip(*arrays.values())]


def batch_encoding(content):
    return pytest.importorskip("transformers").BatchEncoding(content)


def as_pt(arrange, **options):
    return "train.pt", lambda path, arrays: torch().save(arrange(arrays), str(path), **options)


def save_safetensors(path, arrays):
    pytest.importorskip("safetensors.numpy").save_file(arrays, str(path))


FORMS = {
    "npz": ("train.npz", lambda path, arrays: np.savez(path, **arrays)),
    "compressed npz": ("train.npz", lambda path, arrays: np.savez_compressed(path, **arrays)),
    "column-major npz": (
        "train.npz",
        lambda path, arrays: np.savez_compressed(path, **{name: np.asfortranarray(a) for name, a in arrays.items()}),
    ),
    "safetensors": ("train.safetensors", save_safetensors),
    "dict": as_pt(tensors),
    "old pt": as_pt(tensors, _use_new_zipfile_serialization=False),
    "list of dicts": as_pt(lambda arrays: [{k: v.clone() for k, v in row.items()} for row in rows_of(tensors(arrays))]),
    "list of views": as_pt(lambda arrays: rows_of(tensors(arrays))),
    "list of batches": as_pt(lambda arrays: rows_of({k: v.split(7) for k, v in tensors(arrays).items()})),
    "transposed": as_pt(lambda arrays: {k: v.t().contiguous().t() for k, v in tensors(arrays).items()}),
    "plain lists": as_pt(lambda arrays: rows_of({name: array.tolist() for name, array in arrays.items()})),
    "NumPy in a pt": as_pt(OrderedDict),
    "BatchEncoding": as_pt(lambda arrays: batch_encoding(tensors(arrays))),
    "BatchEncoding of lists": as_pt(lambda arrays: batch_encoding({k: v.tolist() for k, v in arrays.items()})),
}


def good_arrays(rows=60):
    ids = np.array([record["tokens"] for record in token_records(rows)], np.int64)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids, np.int8), "labels": np.where(ids > 50, ids, -100)}


def written(form, folder, arrays):
    name, write = FORMS[form]
    folder.mkdir(exist_ok=True)
    write(folder / name, arrays)
    return folder / name


def essence(report):
    findings = [(f.kind, f.record, f.feature, f.position, f.value, f.context) for f in report.findings]
    features = [(f.name, f.role, f.ids, f.min, f.max, f.min_length, f.max_length) for f in report.features]
    return report.status, report.records, report.counts, sorted(findings), features


@pytest.mark.parametrize("form", FORMS)
def test_named_arrays_give_the_report_that_the_same_tfrecords_do(form, tmp_path, small_pieces):
    arrays = good_arrays()
    for is_faulty in (False, True):
        if is_faulty:
            arrays["input_ids"][3, 4], arrays["input_ids"][41, -2:], arrays["labels"][59, 0] = 100, -1, -7
        records = rows_of({name: array.tolist() for name, array in arrays.items()})
        expected = essence(audit(TFRECORD.written(tmp_path / "reference", records), vocab_size=100))
        written(form, tmp_path / "data", arrays)
        assert expected[0] == ("faulty" if is_faulty else "clean")
        assert [essence(audit(tmp_path / "data", vocab_size=100, workers=n)) for n in (1, 3)] == [expected] * 2


@pytest.mark.parametrize("form", ["npz", "safetensors", "dict"])
@pytest.mark.parametrize("name, cut", [("labels", np.s_[:50]), ("attention_mask", np.s_[:, 1:])])
def test_arrays_that_do_not_line_up_are_faulty(form, name, cut, tmp_path):
    arrays = good_arrays()
    written(form, tmp_path, {**arrays, name: arrays[name][cut].copy()})
    assert set(kinds(audit(tmp_path, vocab_size=100))) == {"length_mismatch"}


@pytest.mark.parametrize(
    "arrange, record",
    [
        (lambda ids: ids, 41),
        (lambda ids: ids.to(torch().int16), 41),
        (lambda ids: list(ids), 41),
        (lambda ids: ids.tolist(), 41),
        (lambda ids: ids[1::2, 2:], 20),
        (lambda ids: ids.view(-1), 0),
        (lambda ids: ids.view(-1).unfold(0, 24, 24), 41),
        (lambda ids: {"train": ids[:30], "val": ids[30:]}, 41),
        (lambda ids: {"train": {"input_ids": ids[:40], "label": ids[:40, 0] % 2}, "val": {"input_ids": ids[40:]}}, 41),
        (lambda ids: [{"input_ids": row[None], "label": 1, "text": "Words."} for row in ids], 41),
    ],
)
def test_a_bad_id_is_found_however_the_tensors_are_arranged(arrange, record, tmp_path):
    ids = torch().from_numpy(good_arrays()["input_ids"])
    torch().save(arrange(ids), tmp_path / "model.pt")
    assert audit(tmp_path, vocab_size=100).status == "clean"
    ids[41, 5] = 100
    torch().save(arrange(ids), tmp_path / "model.pt")
    assert [(f.kind, f.record, f.value) for f in audit(tmp_path, vocab_size=100).findings] == [
        ("id_too_large", record, 100)
    ]


def test_a_long_stream_is_cut_into_records_that_no_length_limit_applies_to(tmp_path):
    ids = np.random.RandomState(0).randint(2, 100, 2**20 + 50).astype(np.uint16)
    ids[-1] = 100
    np.savez(tmp_path / "corpus.npz", ids)
    report = audit(tmp_path, vocab_size=100, max_length=512)
    assert [(f.kind, f.record, f.position) for f in report.findings] == [("id_too_large", 1, 49)]


def test_arrays_whose_names_say_nothing_are_never_clean_until_one_is_named(tmp_path):
    arrays = good_arrays()
    TFRECORD.written(tmp_path, token_records())
    np.savez(tmp_path / "unnamed.npz", *arrays.values())
    assert audit(tmp_path, vocab_size=100).status == "incomplete"
    np.savez(tmp_path / "unnamed.npz", x=arrays["input_ids"], y=np.arange(60) % 2)
    assert [gap.feature or gap.file for gap in audit(tmp_path, vocab_size=100).unchecked] == [
        str(tmp_path / "unnamed.npz")
    ]
    assert audit(tmp_path / "unnamed.npz", vocab_size={"x": 50}).status == "faulty"


@pytest.mark.parametrize("form", ["npz", "dict"])
def test_ids_as_floats_are_faulty(form, tmp_path):
    written(form, tmp_path, {"input_ids": good_arrays()["input_ids"].astype(np.float32)})
    assert set(kinds(audit(tmp_path, vocab_size=100))) == {"wrong_kind"}


@pytest.mark.parametrize("name", ["input_ids", "val"])
def test_ids_as_pickled_objects_are_unchecked(name, tmp_path):
    ragged = np.empty(2, object)
    ragged[:] = [5, 6], [7]
    np.savez(tmp_path / "corpus.npz", train=good_arrays()["input_ids"], **{name: ragged})
    report = audit(tmp_path, vocab_size=100)
    assert (report.status, report.records, "as objects" in report.unchecked[0].reason) == ("incomplete", 60, True)


def test_weights_and_training_state_are_told_by_content_whatever_their_names(tmp_path):
    nn = torch().nn
    model = nn.Sequential(OrderedDict(embed_tokens=nn.Embedding(500, 8), norm=nn.BatchNorm1d(8), head=nn.Linear(8, 3)))
    model.register_buffer("position_ids", torch().arange(512)[None])
    model.register_buffer("relative_position_bias_table", torch().randint(500, (49, 49)))
    optimizer = torch().optim.Adam(model.parameters())
    model(torch().arange(8)).sum().backward()
    optimizer.step()
    config = {"suppress_tokens": [1, 2, 700], "lr": 0.1}
    states = {
        "train_a": model.state_dict(),
        "train_b": {
            "model": model.state_dict(),
            "optimizer": optimizer.state_dict(),
            "config": config,
            "tokens": 10**9,
        },
        "train_c": model,
        "train_d": torch().optim.lr_scheduler.MultiStepLR(optimizer, [300, 900]).state_dict(),
        "train_e": {"python": random.getstate(), "numpy": np.random.get_state(), "cpu": torch().get_rng_state()},
        "train_f": torch().get_rng_state(),
        "train_g": torch().randn(60, 8).bfloat16(),
        "train_h": {"images": torch().zeros(60, 8, 8, dtype=torch().uint8), "labels": torch().arange(60) % 10},
        "train_lengths": torch().randint(200, 900, (60,)),
    }
    TFRECORD.written(tmp_path, token_records())
    for name, state in states.items():
        torch().save(state, tmp_path / f"{name}.pt")
    np.savez(tmp_path / "tokens.npz", **{name: value.numpy() for name, value in model.state_dict().items()})
    report = audit(tmp_path, vocab_size=100)
    assert (report.unchecked, report.status, len(report.passed_over)) == ((), "clean", len(states) + 1)


class _Trap:
    def __init__(self, path):
        self._path = path

    def __reduce__(self):
        return os.mkdir, (str(self._path),)


def test_no_pickle_is_run(tmp_path):
    written("dict", tmp_path, good_arrays())
    torch().save({**tensors(good_arrays()), "more": _Trap(tmp_path / "ran")}, tmp_path / "val.pt")
    (tmp_path / "notes.pkl").write_bytes(pickle.dumps([_Trap(tmp_path / "ran")]))
    assert (audit(tmp_path, vocab_size=100).records, (tmp_path / "ran").exists()) == (120, False)


def test_a_pickle_past_the_limit_is_unchecked_with_the_line_that_audits_it(tmp_path, monkeypatch):
    monkeypatch.setattr("t2t_guard.checkpoints.headers.pickles._MAX_STEPS", 100)
    path = written("plain lists", tmp_path, good_arrays(9))
    (gap,) = audit(tmp_path, vocab_size=100).unchecked
    assert "over the limit" in gap.reason
    assert gap.reason.endswith(f"t2t_guard.audit(torch.load({str(path)!r}), vocab_size=100)")


def test_a_record_is_shown_and_a_repair_is_refused(tmp_path, capsys):
    arrays = good_arrays()
    arrays["labels"][7, 2] = 100
    path = written("npz", tmp_path / "data", arrays)
    assert [main(["--show", f"{path}:{number}", "--vocab_size=100"]) for number in (6, 7, 60)] == [0, 1, 2]
    assert "labels[2] = 100" in capsys.readouterr().out
    with pytest.raises(AuditError, match=r"is a \.npz file, which a repair does not write"):
        audit(path, vocab_size=100, repair_dir=tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


@pytest.mark.parametrize("feature", ["labels", "input_ids"])
@pytest.mark.parametrize(
    "pattern",
    ["{feature}_00{n}", "shard{n}_{feature}", "part_{n}_{feature}", "s{n}/{feature}", "{feature}/00{n}"],
)
def test_shards_of_arrays_are_not_clean_if_one_lacks_an_array(pattern, feature, tmp_path):
    for n in range(3):
        for name in ("input_ids", "labels"):
            path = tmp_path / f"{pattern.format(feature=name, n=n)}.npy"
            path.parent.mkdir(exist_ok=True)
            np.save(path, np.random.RandomState(n).randint(2, 100, (20, 16)))
    assert audit(tmp_path, vocab_size=100).status == "clean"
    (tmp_path / f"{pattern.format(feature=feature, n=1)}.npy").unlink()
    assert audit(tmp_path, vocab_size=100).status != "clean"
