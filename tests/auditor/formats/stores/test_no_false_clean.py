"""Seeded properties of all stores: a fault cannot be hidden, damage is noticed, and bystanders raise no alarm."""

import bz2
import gzip
import importlib.util
import io
import json
import lzma
import pickle
import shutil
import struct
import tarfile
import warnings
import zipfile
from random import Random

import numpy as np
import pytest

from t2t_guard import AuditError, audit
from tests.auditor.formats.stores.test_named_arrays import good_arrays, torch, written
from tests.support import stores
from tests.support.records import framed, places, write
from tests.support.stores import STORES, TFRECORD, token_records


def is_clean(folder, **flags):
    try:
        return audit(folder, vocab_size=100, workers=1, **flags).ok
    except AuditError:
        return False


def as_arrays(form):
    def write_one(folder, records):
        return written(form, folder, {"input_ids": np.array([record["tokens"] for record in records])})

    return write_one


def as_stream(name, write_ids):
    return lambda folder, records: write_ids(folder / name, [id_ for record in records for id_ in record["tokens"]])


WRITERS = {
    **{name: store.written for name, store in {"tfrecord": TFRECORD, **STORES}.items()},
    **{form: as_arrays(form) for form in ("npz", "compressed npz", "safetensors", "dict", "old pt", "list of dicts")},
    "bare": as_stream("train.bin", stores.write_bare),
    "llm.c": as_stream("train.bin", stores.write_llmc),
    "dolma": as_stream("train.npy", stores.write_dolma),
    "npy stream": as_stream("train.npy", lambda path, ids: np.save(path, ids)),
    "lone tensor": lambda folder, records: torch().save(
        torch().tensor([r["tokens"] for r in records]), folder / "a.pt"
    ),
}
STEMS = [
    *(
        "train_shuffled",
        "masked_train",
        "language_model_train",
        "model",
        "pytorch_model",
        "optimizer",
        "weights",
        "val",
    ),
    *("lengths", "offsets", "doc_ids", "train_idx", "attention_mask", "position_ids", "token_type_ids", "labels", "y"),
    *(
        "vocab",
        "manifest.train",
        "tokenizer",
        "index",
        "state",
        "dataset_info",
        "meta",
        "README",
        "cache",
        "._train",
        "",
    ),
    *(
        "p-train-00000-of-00001",
        "p-unshuffled-train-00000-of-00001",
        "shard.00000",
        "run.tfevents.1",
        "repair-log",
        "0001",
    ),
]
ENDINGS = [
    *(
        "",
        ".txt",
        ".log",
        ".md",
        ".csv",
        ".json",
        ".jsonl",
        ".py",
        ".png",
        ".mp3",
        ".md5",
        ".idx",
        ".index",
        ".crc",
        ".gz",
    ),
    *(".txt.gz", ".txt.zst", ".bin", ".npy", ".npz", ".pt", ".pkl", ".safetensors", ".onnx", ".ckpt", ".h5", ".model"),
    *(".bak", ".incomplete", ".tfrecord", ".parquet", ".arrow", ".zip", ".data-00000-of-00001"),
]


@pytest.mark.parametrize("store", WRITERS)
def test_no_name_order_or_good_neighbour_hides_a_fault(store, tmp_path, rounds=20):
    random = Random(store)
    for round_ in range(rounds):
        folder, records = tmp_path / str(round_), token_records()
        folder.mkdir()
        random.choice(records)["tokens"][random.randrange(20)] = random.choice([100, 5000, -1])
        random.shuffle(records)
        if store in ("bare", "llm.c", "dolma", "datatrove"):
            records = [{"tokens": [id_ % 2**16 for id_ in record["tokens"]]} for record in records]
        WRITERS[store](folder, records)
        stem = random.choice(STEMS)
        for path in sorted(folder.iterdir()):
            keeps_ending = random.random() < 0.5
            name = stem + "".join(path.suffixes) if keeps_ending else random.choice(STEMS) + random.choice(ENDINGS)
            if name and not (folder / name).exists():
                path.rename(folder / name)
        names = sorted(path.name for path in folder.iterdir())
        good = random.choice([("input_ids.npy", stores.write_npy), ("good.tfrecord", stores.write_tfrecord)])
        good[1](folder / good[0], token_records())
        assert not is_clean(folder, dtype=random.choice([None, "uint16"])), names


def load_arrays(path):
    if path.suffix == ".safetensors":
        content = pytest.importorskip("safetensors.numpy").load_file(str(path))
    else:
        content = torch().load(path) if path.suffix == ".pt" else np.load(path)
    return [np.asarray(content[name]).tolist() for name in sorted(content)]  # Another name gives the same rows.


def load_megatron(path):
    if not importlib.util.find_spec("megatron"):
        return stores.load_megatron(path)
    from megatron.core.datasets.indexed_dataset import IndexedDataset

    dataset = IndexedDataset(str(path.with_suffix("")))
    return [dataset[row].tolist() for row in range(len(dataset))], dataset.document_indices.tolist()


def load_llmc(path):
    """With the checks of llm.c's loader."""
    header, ids = np.fromfile(path, "<i4", 256), np.fromfile(path, "<u2")[512:]
    assert (header[0], header[1], header[2]) == (20240520, 1, len(ids))
    return ids.tolist()


def load_dolma(path):
    rows = gzip.decompress(path.with_suffix(".csv.gz").read_bytes()).splitlines()
    return [np.fromfile(path, "<u2")[int(row.split(b",")[0]) : int(row.split(b",")[1])].tolist() for row in rows]


def load_side_by_side(path):
    return [np.load(path.with_name(f"{name}.npy")).tolist() for name in ("input_ids", "attention_mask")]


def write_side_by_side(folder, records):
    for name, array in good_arrays(len(records)).items():
        np.save(folder / f"{name}.npy", array)


def up_to(end):
    return lambda path: range(end)


def whole(path):
    return range(path.stat().st_size)


def safetensors_header(path):
    return range(8 + struct.unpack_from("<Q", path.read_bytes())[0])


# The writer, the reader, and the bytes that are a header, an index or under a checksum, by file.
GUARDED = {
    "npy": (WRITERS["npy"], stores.load_npy, {"train.npy": up_to(128)}),
    "npy stream": (WRITERS["npy stream"], lambda path: np.load(path).tolist(), {"train.npy": up_to(128)}),
    "side by side": (
        write_side_by_side,
        load_side_by_side,
        {"input_ids.npy": up_to(128), "attention_mask.npy": up_to(128)},
    ),
    "megatron": (WRITERS["megatron"], load_megatron, {"train.bin": up_to(0), "train.idx": whole}),
    "llm.c": (WRITERS["llm.c"], load_llmc, {"train.bin": up_to(16)}),
    "dolma": (WRITERS["dolma"], load_dolma, {"train.npy": up_to(0), "train.csv.gz": whole}),
    "npz": (WRITERS["npz"], load_arrays, {"train.npz": whole}),
    "compressed npz": (WRITERS["compressed npz"], load_arrays, {"train.npz": whole}),
    "pt": (WRITERS["dict"], load_arrays, {"train.pt": whole}),
    "safetensors": (WRITERS["safetensors"], load_arrays, {"train.safetensors": safetensors_header}),
}


def outcome_of(load, path):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return load(path)
    except Exception as error:
        return type(error)


@pytest.mark.parametrize("store", GUARDED)
def test_a_changed_byte_or_a_lost_file_that_the_real_reader_notices_is_not_clean(store, tmp_path, rounds=60):
    """A good file lies beside it, so that passing the store over would show."""
    write_store, load, guarded = GUARDED[store]
    write_store(tmp_path, token_records(4, 8))
    stores.write_tfrecord(tmp_path / "good.tfrecord", token_records())
    main, random, missed = tmp_path / next(iter(guarded)), Random(store), []
    expected = load(main)
    assert is_clean(tmp_path)
    places = [(tmp_path / name, at) for name, where in guarded.items() for at in where(tmp_path / name)]
    for path, at in (random.choice(places) for _ in range(rounds)):
        content = path.read_bytes()
        byte = random.choice([content[at] ^ 1 << random.randrange(8), random.randrange(256)])
        path.write_bytes(content[:at] + bytes([byte]) + content[at + 1 :])
        if is_clean(tmp_path) and outcome_of(load, main) != expected:
            missed.append((path.name, at, content[at], byte, outcome_of(load, main)))
        path.write_bytes(content)
    for path in (tmp_path / name for name in guarded if len(guarded) > 1 and name != "attention_mask.npy"):
        content = path.read_bytes()
        path.unlink()
        missed += [path.name] * is_clean(tmp_path)
        path.write_bytes(content)
    assert missed == []


def saved(save, *arguments, **arrays):
    stream = io.BytesIO()
    save(stream, *arguments, **arrays)
    return stream.getvalue()


def as_tar(stream, files):
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def as_zip(stream, files):
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def bystanders():
    random, text = np.random.RandomState(0), "Ein Satz mit 3 W\u00f6rtern.\n".encode() * 300
    weights = {"embed_tokens.weight": random.randn(100, 8).astype("f4"), "head.bias": np.zeros(3, "f4")}
    header = json.dumps({"w": {"dtype": "F32", "shape": [800], "data_offsets": [0, 3200]}}).encode()
    return {
        **dict.fromkeys(("README.md", "prepare.py", "train.txt", "raw/train.de", "raw/train-00000-of-00001"), text),
        **dict.fromkeys((".gitkeep", "_SUCCESS", "train.lock", "src/__init__.py"), b""),
        "raw/train.txt.gz": gzip.compress(text),
        "raw/dev.bz2": bz2.compress(text),
        "raw/test.xz": lzma.compress(text),
        "raw/training.tgz": saved(as_tar, {"news.de": text, "news.en.gz": gzip.compress(text)}),
        "raw/train.zip": saved(as_zip, {"a/train.tsv": text, "a/logo.png": b"\x89PNG\0\1"}),
        "raw/train.csv": b"id,text,tokens,label\n" + b'1,"Two words",2,0\n' * 50,
        "raw/train.jsonl": b'{"text": "Two words.", "id": 70000}\n' * 50,
        "raw/train_indices.txt": b"".join(b"%d\n" % row for row in range(900)),
        "logs/train.log": b"step 1 \x1b[32mloss\x1b[0m 0.5\r\0\0Sample: {'input_ids': [101, 7592, 102]}\n" * 40,
        "logs/events.out.tfevents.1.host": framed(b"\x09" + bytes(8) + b"\x1a\x0dbrain.Event:2"),
        "wandb/run-1/run-1.wandb": b":W&B\xe1\xbe\0" + random.bytes(500),
        "config.json": json.dumps({"suppress_tokens": [1, 500], "stop_token_ids": [500, 501]}, indent=2).encode(),
        "tokenizer.json": json.dumps({"special": {"ids": [101], "tokens": ["[CLS]"]}}, indent=2).encode(),
        "spiece.model": b"\n\x0e\n\x05<unk>\x15\0\0\0\0\x18\x02" + b"\n\x0b\n\x04word\x15\xcd\xcc\x4c\xc0" * 90,
        "run/trained.safetensors": struct.pack("<Q", len(header)) + header + weights["embed_tokens.weight"].tobytes(),
        "run/train_state.npz": saved(np.savez, step=900, **weights),
        "run/train_state.pkl": pickle.dumps({"params": weights, "step": 900}),
        "run/ckpt-9.data-00000-of-00001": struct.pack("<q", 900) + bytes(900),
        "run/ckpt-9.index": random.bytes(300),
        "run/trained.msgpack": b"\x81\xa1w\xc8\x0c\x90\x01\x93\x92\x64\x08\xa7float32\xc5\x0c\x80" + random.bytes(3200),
        "mlflow.db": b"SQLite format 3\0" + bytes(900),
        "run/vectors.bin": (random.randn(900) * 0.02).astype("f2").tobytes(),
        "train_embeddings.npy": saved(np.save, random.randn(60, 8)),
        "doc_ids.npy": saved(np.save, np.arange(60) * 1000),
        "word_counts.pkl": pickle.dumps({"the": 90000, "a": 70000}),
        "index-cache/corpus_train_indexmap_9ns_8sl_1s_doc_idx.npy": saved(np.save, random.randint(900, size=900)),
        **dict.fromkeys((".git/objects/ab/cdef", "__pycache__/a.pyc", ".cache/train.bin"), random.bytes(300)),
        ".DS_Store": b"\0\0\0\1Bud1" + bytes(300),
        "._train.parquet": b"\0\5\x16\7\0\2\0\0Mac OS X" + bytes(90),
        "loss.png": b"\x89PNG\r\n\x1a\n" + random.bytes(300),
    }


@pytest.mark.parametrize("store", WRITERS)
def test_an_ordinary_project_folder_stays_clean(store, tmp_path):
    random, files = Random(store), bystanders()
    for share in (1, 0.3):
        folder = tmp_path / "project"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        WRITERS[store](folder, token_records())
        for name in (name for name in files if random.random() < share or name.endswith("ckpt-9.index")):
            write(folder / name, files[name])
        report = audit(folder, vocab_size=100, dtype="uint16" if store == "bare" else None)
        assert (report.unchecked, report.findings, report.status) == ((), (), "clean")


def with_one_mask(mask):
    records = [{"input_ids": [2 + number, 7, 1], "attention_mask": [1, 1, 1]} for number in range(50)]
    records[30]["attention_mask"] = mask
    return records


def test_one_mask_of_bytes_among_masks_of_integers_is_an_error(tmp_path, scanner):
    write(tmp_path / "p-train-00000-of-00001", with_one_mask([b"1 1 1"]))
    assert places(audit(tmp_path, vocab_size=100)) == [("wrong_kind", 30)]


@pytest.mark.parametrize(
    "mask, kinds",
    [
        ("1 1 1", ["wrong_kind"]),
        (["1", "1", "1"], ["wrong_kind"]),
        ([True, 0], ["length_mismatch"]),
        ([True, True, -1], ["padding_leak"]),
        ([True, True, 0], []),
    ],
)
def test_no_spelling_of_a_mask_in_json_goes_unchecked(mask, kinds, tmp_path, scanner):
    (tmp_path / "train.jsonl").write_text("".join(json.dumps(record) + "\n" for record in with_one_mask(mask)))
    assert places(audit(tmp_path, vocab_size=100)) == [(kind, 30) for kind in kinds]
