"""`--show`, and the decoded context of findings."""

import gzip

import pytest

from t2t_guard import audit
from tests.support.records import SHARD, flipped, framed, run_audit, write, write_vocab

RECORDS = framed([5, 1], {"inputs": [5, -1, 7, 100, 1], "score": [0.5], "text": [b"five seven"]}, [6, 1])


@pytest.mark.parametrize("store", [bytes, gzip.compress])
def test_a_record_is_shown_with_its_bad_ids_marked_and_its_text_decoded(tmp_path, store):
    write(tmp_path / SHARD, store(RECORDS))
    write_vocab(tmp_path)
    outcome = run_audit("--data_dir", tmp_path, "--show", f"{SHARD}:1")

    assert outcome.returncode == 1
    for line in ("  ids:  5 >>-1<< 7 >>100<< 1", "  text: w5 >>-1<< w7 >>100<< <EOS>", "  0.5", '  "five seven"'):
        assert line in outcome.stdout.splitlines()
    assert "id_too_large  inputs[3] = 100 is not in [0, 100)" in outcome.stdout


def test_the_exit_code_is_that_of_the_one_record(tmp_path):
    shard = write(tmp_path / SHARD, RECORDS)
    assert run_audit("--show", f"{shard}:2").returncode == 3
    assert run_audit("--show", f"{shard}:2", "--vocab_size=100").returncode == 0


def test_records_keep_their_numbers_past_a_corrupt_one(tmp_path):
    shard = write(tmp_path / SHARD, flipped(RECORDS, 14))
    corrupt = run_audit("--show", f"{shard}:0")

    assert (corrupt.returncode, "corrupt_record" in corrupt.stdout) == (1, True)
    assert "  ids:  6 1\n" in run_audit("--show", f"{shard}:2").stdout


def test_a_findings_context_is_short_and_its_subwords_are_unescaped(tmp_path):
    subwords = ["<pad>_", "<EOS>_", "snake", "\\u", "case_", "caf", "\\233;", "_", "the_"]
    write(tmp_path / "vocab.p.8192.subwords", "".join(f"'{subword}'\n" for subword in subwords).encode())
    write(tmp_path / SHARD, [[8] * 20 + [2, 3, 4, -1, 5, 6, 7] + [8] * 20])

    (finding,) = audit(tmp_path).findings
    assert finding.context == "... the the the snake_case >>-1<< café the the the ..."


def test_a_class_label_that_the_audit_leaves_unchecked_is_not_bad_when_shown(tmp_path):
    shard = write(tmp_path / SHARD, [{"inputs": [5, 1], "targets": [500]}] * 2)
    write_vocab(tmp_path)
    shown = run_audit("--show", f"{shard}:1")
    assert (shown.returncode, run_audit(tmp_path).returncode, "id_too_large" in shown.stdout) == (3, 3, False)


def test_a_warning_about_the_shown_record_counts_under_strict(tmp_path):
    shard = write(tmp_path / SHARD, [{"input_ids": [5, 60], "labels": labels} for labels in ([5, 60], [-100, -100])])
    flags = [[f"--show={shard}:{number}", *strict] for strict in ([], ["--strict"]) for number in (0, 1)]
    assert [run_audit("--vocab_size=100", *some).returncode for some in flags] == [0, 0, 0, 1]
