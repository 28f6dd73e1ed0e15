"""Directories as people have them."""

import os
import subprocess
import sys

import pytest

from t2t_guard import AuditError, audit
from t2t_guard.manifest import Manifest
from tests.support.records import AUDIT_COMMAND, SHARD, framed, good_records, run_audit, write, write_vocab

GOOD, BAD = framed(*good_records(3)), framed([5, -1])
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


def names(report, root):
    return [os.path.relpath(file.path, root) for file in report.files]


def test_each_problem_is_held_to_its_own_vocabulary(tmp_path):
    for problem, size in (("p", 50), ("p_big", 100)):
        write(tmp_path / f"{problem}-train-00000-of-00001", [[70, 1]])
        write_vocab(tmp_path, size, f"vocab.{problem}.tokens")
    report = audit(tmp_path)

    assert [(f.dataset, f.vocab_size) for f in report.features] == [("p", 50), ("p_big", 100)]
    assert [os.path.basename(f.file) for f in report.findings] == [SHARD]
    assert audit(tmp_path, problem="p_big").status == "clean"
    assert audit(tmp_path, problem="p_rev").status == "faulty"
    with pytest.raises(AuditError, match="no shards of problem q in"):
        audit(tmp_path, problem="q")


def test_subfolders_are_searched_and_have_their_own_vocabularies(tmp_path):
    for folder, size in (("a", 100), ("b/c", 50)):
        write(tmp_path / folder / SHARD, [[70, 1]])
        write_vocab(tmp_path / folder, size)
    report = audit(tmp_path)

    assert [(f.dataset, f.vocab_size) for f in report.features] == [("a/p", 100), ("b/c/p", 50)]
    assert report.bad_records == 1


def test_files_are_chosen_by_name_or_by_content_and_bystanders_are_passed_over(tmp_path):
    audited = ["no_telling_name", SHARD, "part-r-00000", "x.tf_record", "x.tfrecords"]
    for name in audited:
        write(tmp_path / name, GOOD)
    write(tmp_path / "events.out.tfevents.1.host", BAD)
    write(tmp_path / "t2t_guard_quarantine" / "00000.records", BAD)
    bystanders = ["model.ckpt-9.data-00000-of-00001", "model.ckpt-9.index", "checkpoint", "train.log", "_SUCCESS"]
    for name in [*bystanders, ".part-r-00000.crc", "x.tfrecords.md5", "model-00001-of-00002.safetensors"]:
        write(tmp_path / name, b"neither records nor meant to be")
    report = audit(tmp_path, vocab_size=100)

    assert (report.status, names(report, tmp_path)) == ("clean", audited)


def test_files_and_globs_are_audited_once_each_without_their_neighbours(tmp_path):
    for index, content in enumerate([GOOD, GOOD, BAD]):
        write(tmp_path / f"p-train-{index:05d}-of-00009", content)
    write_vocab(tmp_path)
    report = audit([tmp_path / "p-train-0000[01]*", tmp_path / "p-train-00000-of-00009"])

    assert (report.status, report.records, report.counts) == ("clean", 6, {})
    assert audit(list(tmp_path.iterdir())).counts == {"padding_leak": 1}


@posix_only
def test_links_are_followed_and_loops_end(tmp_path):
    write(tmp_path / "elsewhere" / SHARD, BAD)
    write(tmp_path / "blob", GOOD)
    data = tmp_path / "data"
    data.mkdir()
    (data / "linked").symlink_to(tmp_path / "elsewhere")
    (data / "loop").symlink_to(data)
    (data / "self").symlink_to(data / "self")
    (data / "q-train-00000-of-00001").symlink_to(tmp_path / "blob")
    report = audit(data, vocab_size=100)

    assert (names(report, data), report.records) == ([f"linked/{SHARD}", "q-train-00000-of-00001"], 4)


@posix_only
@pytest.mark.parametrize("make", [lambda path: path.symlink_to("nowhere"), lambda path: os.mkfifo(path), os.mkdir])
def test_a_dangling_link_a_pipe_or_a_folder_under_a_shards_name_is_unchecked(tmp_path, make):
    write(tmp_path / "p-train-00000-of-00002", GOOD)
    make(tmp_path / "p-train-00001-of-00002")
    os.mkfifo(tmp_path / "some_pipe")
    report = audit(tmp_path, vocab_size=100)

    assert report.status == "incomplete"
    assert [gap.file for gap in report.unchecked] == [str(tmp_path / "p-train-00001-of-00002")]


def run_without_privileges(*args):
    drop = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    return subprocess.run([*drop, *AUDIT_COMMAND, *map(str, args)], capture_output=True, encoding="utf-8")


@posix_only
@pytest.mark.parametrize("name", ["p-train-00001-of-00002", "no_telling_name", "folder"])
def test_what_cannot_be_read_is_unchecked(tmp_path, name):
    for path in ("p-train-00000-of-00002", "p-train-00001-of-00002", "no_telling_name", "folder/x.tfrecord"):
        write(tmp_path / path, GOOD)
    (tmp_path / name).chmod(0)
    outcome = run_without_privileges(tmp_path, "--vocab_size=100")
    (tmp_path / name).chmod(0o700)

    assert outcome.returncode == 3
    assert f"Not checked: {tmp_path / name}: cannot be read: Permission denied" in outcome.stdout


@posix_only
def test_a_manifest_is_found_in_a_folder_that_cannot_be_listed(tmp_path):
    write(tmp_path / SHARD, GOOD)
    write(tmp_path / "manifest.p.json", Manifest("p", {}, {}, {SHARD: 4}).to_bytes())
    tmp_path.chmod(0o100)
    outcome = run_without_privileges(tmp_path / SHARD, "--vocab_size=100")
    tmp_path.chmod(0o700)

    assert (outcome.returncode, "stale_data" in outcome.stdout) == (1, True)


def test_a_home_folder_spaces_brackets_and_other_scripts_work_in_names(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    folder = tmp_path / "my data [v2] 数据"
    write(folder / "перевод-train-00000-of-00001", GOOD)
    write_vocab(folder, name="vocab.перевод.tokens")

    assert audit("~/my data [v2] 数据").status == "clean"
    assert run_audit("--data_dir=~/my data [v2] 数据").returncode == 0


def test_ten_thousand_shards_are_all_read(tmp_path):
    for index in range(10_000):
        (tmp_path / f"p-train-{index:05d}-of-10000").write_bytes(BAD if index % 1000 == 999 else GOOD)
    report = audit(tmp_path, vocab_size=100)

    assert (len(report.files), report.counts) == (10_000, {"padding_leak": 10})
    assert [f.file[-14:-9] for f in report.findings] == [f"{index:05d}" for index in range(999, 10_000, 1000)]


@pytest.mark.parametrize(
    ("name", "training"),
    [
        (f"{SHARD}.bak", "would read it"),
        (f"{SHARD} (1)", "would read it"),
        (f"{SHARD}.incomplete", "would read it"),
        ("p-train-00003-of-00010", "would read it"),
        ("p-unshuffled-train-00000-of-00001", "would not read it"),
    ],
)
def test_a_leftover_is_a_warning_that_says_whether_training_reads_it(tmp_path, name, training):
    write(tmp_path / SHARD, GOOD)
    write(tmp_path / name, GOOD)
    report = audit(tmp_path, vocab_size=100)

    assert (report.status, report.counts) == ("clean", {"stray_file": 1})
    assert report.findings[0].file == str(tmp_path / name)
    assert f"Training {training}" in report.findings[0].message


def test_a_bad_id_in_a_backup_that_training_reads_is_an_error(tmp_path):
    write(tmp_path / SHARD, GOOD)
    write(tmp_path / f"{SHARD}.bak", BAD)
    assert audit(tmp_path, vocab_size=100).status == "faulty"


@pytest.mark.parametrize(("numbers", "first_missing"), [((0, 3), [1]), ((0, 1, 2, 3), []), ((1, 2, 3, 4), [])])
def test_gaps_in_the_numbering_are_one_warning_a_split(tmp_path, numbers, first_missing):
    for number in numbers:
        write(tmp_path / f"p-train-{number:05d}-of-00004", GOOD)
    report = audit(tmp_path, vocab_size=100)

    assert report.status == "clean"
    assert [(f.kind, int(f.file[-14:-9])) for f in report.findings] == [("missing_shard", n) for n in first_missing]


def test_a_shard_without_the_ids_that_other_splits_have_is_unchecked(tmp_path):
    write(tmp_path / "p-train-00000-of-00001", GOOD)
    write(tmp_path / "p-dev-00000-of-00001", [{"inptus": [5, -1]}])
    assert audit(tmp_path, vocab_size=100).status == "incomplete"
