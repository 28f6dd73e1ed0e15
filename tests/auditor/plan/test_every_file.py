"""Each file is audited, unchecked or passed over, and the verdict is true of all of them."""

import gzip
import io
import os
import struct
import tarfile
import zipfile
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t_guard import AuditError, audit
from tests.support.records import SHARD, flipped, framed, good_records, run_audit, write
from tests.support.strategies import seeded

GOOD = framed(*good_records(30))
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"ab" * 32 + b"\nsize 1000\n"
OPAQUE = bytes(range(200, 256)) + bytes(range(200)) * 3


def npy(descr, body):
    header = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': ({len(body) // 4},), }}".ljust(117) + "\n"
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + body


def tar(name, content):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        member = tarfile.TarInfo(name)
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def zipped(name, content):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(name, content)
    return stream.getvalue()


MAY_HOLD_TOKENS = {
    "val.bin": OPAQUE,
    "val.zst": b"\x28\xb5\x2f\xfd" + OPAQUE,
    "val.tar": tar("0001.npy", OPAQUE),
    "val.tfrecord.zst": b"\x28\xb5\x2f\xfd" + OPAQUE,
    "train.pt": zipped("train/data.pkl", OPAQUE),
    "dev.json": b'[{"input_ids": [5, -1]}]',
    "dev.csv": b'input_ids,label\n"[5, -1]",0\n',
    "test.bin": POINTER,
}
HARMLESS = {
    "train.tfrecord.dvc": b"outs:\n- md5: 1\n",
    "train.tfrecord.json": b'{"records": 30}',
    "make_train.tfrecord.log": b"wrote 30 records\n",
    "part-list.txt": b"part-00000\n",
    "out-00000-of-00001": b"one line of text\nand another\n",
    "train.en": "ein Satz \u00e4\n".encode(),
    "train.txt.gz": gzip.compress(b"a sentence\n"),
    "train.txt.zst": b"\x28\xb5\x2f\xfd" + OPAQUE,
    "training-parallel.tgz": gzip.compress(tar("training/news.de", b"ein Satz\n")),
    "dev.zip": zipped("dev.txt", b"a sentence\n"),
    "train_embeddings.npy": npy("<f4", bytes(64)),
    "train_indexmap_10ns_doc_idx.npy": npy("<i4", b"\xff" * 64),
    "model-00001-of-00002.safetensors": OPAQUE,
    "pytorch_model-00001-of-00002.bin": zipped("archive/data.pkl", OPAQUE),
    "training_args.bin": zipped("training_args/data.pkl", OPAQUE),
    "train_0.png": b"\x89PNG" + OPAQUE,
    "x.tfrecords.md5": b"0" * 32,
    "events.out.tfevents.1.host": framed([5, -1]),
    "_SUCCESS": b"",
}


def names(paths):
    return [os.path.basename(path) for path in paths]


@pytest.mark.parametrize("pattern", ["train_{}.tfrec", "{}.record", "a.{}.tfr", "x-{}.records.gz", "chunk{}.dat"])
@pytest.mark.parametrize("broken", [0, 2])
@pytest.mark.parametrize("damage", [lambda content: flipped(content, 0), lambda content: POINTER])
def test_a_sibling_of_shards_is_a_shard_however_damaged(tmp_path, pattern, broken, damage):
    content = gzip.compress(GOOD) if pattern.endswith(".gz") else GOOD
    for index in range(4):
        write(tmp_path / pattern.format(index), damage(content) if index == broken else content)
    report = audit(tmp_path, vocab_size=100, ignore="duplicate_shard")

    assert (report.status, len(report.files)) == ("faulty", 4)
    assert set(names(finding.file for finding in report.findings)) == {pattern.format(broken)}


@pytest.mark.parametrize("name", MAY_HOLD_TOKENS)
def test_a_file_that_may_hold_tokens_is_unchecked_until_it_is_excluded(tmp_path, name):
    write(tmp_path / "a.tfrecord", GOOD)
    write(tmp_path / name, MAY_HOLD_TOKENS[name])
    report, excluded = audit(tmp_path, vocab_size=100), audit(tmp_path, vocab_size=100, exclude=name)

    assert report.status != "clean"
    assert name in names([*(gap.file for gap in report.unchecked), *(finding.file for finding in report.findings)])
    assert (excluded.status, excluded.passed_over[0].reason) == ("clean", f"matches --exclude {name}")
    assert f"--exclude {name} left out 1 path." in excluded.notes


@pytest.mark.parametrize("name", HARMLESS)
@pytest.mark.parametrize("is_picked", [False, True])
def test_a_harmless_file_is_passed_over_with_a_reason(tmp_path, name, is_picked):
    write(tmp_path / "train.tfrecord", GOOD)
    write(tmp_path / name, HARMLESS[name])
    report = audit(tmp_path / "*" if is_picked else tmp_path, vocab_size=100)

    assert (report.status, names(file.path for file in report.passed_over)) == ("clean", [name])
    assert report.passed_over[0].reason


def test_excluded_shards_and_folders_are_not_missing(tmp_path):
    for index in range(3):
        write(tmp_path / f"p-train-{index:05d}-of-00003", GOOD)
    assert audit(tmp_path, vocab_size=100, write_manifest=True).ok
    write(tmp_path / "p-train-00001-of-00003", [[5, -1]])
    write(tmp_path / "old" / SHARD, [[5, -1]])
    report = audit(tmp_path, exclude=["*-00001-of-*", "old/"], ignore="duplicate_shard")

    assert (report.status, report.counts, len(report.files)) == ("clean", {}, 2)


def test_the_shards_of_other_problems_are_listed_as_passed_over(tmp_path):
    write(tmp_path / SHARD, GOOD)
    write(tmp_path / "q-train-00000-of-00001", [[5, -1]])
    report = audit(tmp_path, problem="p", vocab_size=100)
    assert (report.status, report.passed_over[0].reason) == ("clean", "not of --problem p")


def test_a_folder_of_nothing_but_text_says_what_it_passed_over(tmp_path):
    write(tmp_path / "train.txt", b"a sentence\n")
    with pytest.raises(AuditError, match=r"no record files in .*train.txt \(text\)"):
        audit(tmp_path)


def test_the_terminal_names_what_was_checked_and_what_was_passed_over(tmp_path):
    write(tmp_path / "a.tfrecord", [{"input_ids": [5, 6], "labels": [6, 70], "user": [3]}])
    write(tmp_path / "notes.txt", b"mine\n")
    lines = run_audit(tmp_path, "--vocab_size=100").stdout.splitlines()

    assert lines[0] == "CLEAN: 1 record in 1 file; every id of input_ids and labels is in range."
    assert lines[-1] == "Passed over: notes.txt; --json says why."


FAULTS = [
    lambda random: flipped(GOOD, random.randrange(len(GOOD))),
    lambda random: flipped(GOOD, random.randrange(12)),
    lambda random: GOOD[: -random.randrange(1, 16)],
    lambda random: GOOD + framed([5, random.choice([-1, 100, -7]), 6]),
    lambda random: bytes(len(GOOD)),
    lambda random: POINTER,
    lambda random: framed(*[{"inptus": [5, 6]}] * 3),
]
PATTERNS = ["p-train-{:05d}-of-00003", "train_{}.tfrec", "s{}.record", "part-{:05d}", "blob{}", "q.tfrecord-{}"]


@seeded(60)
@given(st.randoms(use_true_random=True))
def test_every_file_appears_once_and_a_planted_fault_never_passes(tmp_path_factory, random):
    root, files, has_fault = tmp_path_factory.mktemp("random"), {}, False
    for folder in random.sample(["", "a/", "a/b/", "c/"], random.randint(1, 3)):
        for pattern in random.sample(PATTERNS, random.randint(1, 2)):
            files.update({folder + pattern.format(index): GOOD for index in range(3)})
            if random.random() < 0.15:
                files[folder + pattern.format(random.randrange(3))], has_fault = random.choice(FAULTS)(random), True
        files.update({folder + name: HARMLESS[name] for name in random.sample(sorted(HARMLESS), random.randint(0, 5))})
        if random.random() < 0.1:
            name, has_fault = random.choice(sorted(MAY_HOLD_TOKENS)), True
            files[folder + name] = MAY_HOLD_TOKENS[name]
    for name, content in files.items():
        write(root / name, content)
    report = audit(root, vocab_size=100)

    audited = [file.path for file in report.files]
    unchecked = [gap.file for gap in report.unchecked if gap.file and gap.file not in audited]
    listed = Counter([*audited, *unchecked, *(file.path for file in report.passed_over)])
    assert listed == Counter(str(root / name) for name in files)
    assert report.ok != has_fault


def test_a_name_with_brackets_is_excluded_as_it_is_spelled(tmp_path):
    write(tmp_path / SHARD, good_records(3))
    write(tmp_path / "old run [v1]" / SHARD, [[5, -1, -1]])
    assert audit(tmp_path, vocab_size=100, exclude="old run [v1]").status == "clean"
