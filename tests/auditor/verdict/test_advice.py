"""Each cause's fix, followed to the letter, gives the data that was meant."""

import gzip
import random
import re
import shlex

import pytest

from t2t_guard import AuditError, audit
from t2t_guard.cli import main
from tests.auditor.plan.test_every_file import POINTER
from tests.support.decoding import records_of
from tests.support.records import SHARD, VOCAB, causes, flipped, framed, good_records, write, write_vocab
from tests.support.special_ids import GPT2, ROBERTA

MEANT = good_records(100)
GOOD = framed(*MEANT)
_REPAIR = re.compile(r"--repair_dir OUT(?: --\w+ \w+)*")


@pytest.fixture
def follow(tmp_path):
    """Audits, runs the repair that the advice names, and gives the copy's ids."""

    def run(content, cause, *flags, n=None):
        write(tmp_path / "in" / SHARD, content)
        if not flags:
            write_vocab(tmp_path / "in")
        (diagnosis,) = audit(tmp_path / "in", flagfile=write(tmp_path / "flags", "\n".join(flags).encode())).diagnoses
        advised = [
            {"OUT": tmp_path / "out", "N": n}.get(word, word) for word in _REPAIR.search(diagnosis.fix)[0].split()
        ]
        assert diagnosis.cause == cause
        assert main([str(word) for word in (tmp_path / "in", *flags, *advised)]) == 0
        return [record["inputs"] for record in records_of(tmp_path / "out" / SHARD)]

    return run


@pytest.mark.parametrize(("value", "cause"), [(-1, "padded_with_negative"), (-100, "ignore_index_in_inputs")])
def test_leaked_padding_becomes_padding(follow, value, cause):
    leaky = [ids + [value] * (9 - len(ids)) for ids in MEANT]
    assert follow(leaky, cause) == [ids + [0] * (9 - len(ids)) for ids in MEANT]


@pytest.mark.parametrize(("family", "padding"), [(ROBERTA, [1, 1]), (GPT2, [])])
def test_the_advice_pads_with_the_tokenizers_id_or_strips(follow, tmp_path, family, padding):
    flag = f"--vocab_file={family.write(tmp_path)}"
    assert follow([[7, family.eos, -1, -1]], "padded_with_negative", flag) == [[7, family.eos, *padding]]


SCATTERED = [[5, 6, -1, 1], [-1, 5, 6, 1], *[[5, -1, 6, 7, 1]] * 5]


def test_unknown_words_at_the_ends_stay_words(follow):
    assert follow(MEANT + SCATTERED, "unknown_token", n=2)[100:103] == [[5, 6, 2, 1], [2, 5, 6, 1], [5, 2, 6, 7, 1]]


def test_the_default_repair_does_not_take_unknown_words_for_padding(tmp_path, scanner):
    write(tmp_path / "in" / SHARD, MEANT + SCATTERED)
    audit(tmp_path / "in", vocab_size=100, repair_dir=tmp_path / "out", unknown_id=2)
    assert [r["inputs"] for r in records_of(tmp_path / "out" / SHARD)][100:102] == [[5, 6, 2, 1], [2, 5, 6, 1]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (GOOD + framed([5, 2**32 - 1, 1]), "bad_cast"),
        (GOOD + framed([5, -7, 1]), "unknown"),
        (GOOD + framed([5, 1])[:-3], "unfinished_write"),
        (flipped(framed([5, 1]), 14) + GOOD, "damaged_bytes"),
        (gzip.compress(GOOD), "compressed_shard"),
        (GOOD + framed({"inputs": [5, 1], "inputs_segmentation": [1]}), "misaligned_features"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_repair_keeps_exactly_the_good_records(follow, content, cause):
    assert follow(content, cause) == MEANT


def test_sequences_that_are_too_long_are_left_out(follow):
    assert follow([*MEANT, [5] * 9], "not_truncated", "--vocab_size=100", "--max_length=8") == MEANT


@pytest.mark.parametrize(("largest", "cause"), [(101, "vocab_too_small"), (4000, "wrong_vocab")])
def test_the_size_that_the_advice_gives_is_the_least_that_fits(audit_shard, largest, cause):
    report = audit_shard([*MEANT, [largest, 1]])
    size = int(re.search(r"(?:size of|at least) (\d+)", report.diagnoses[0].fix)[1])

    assert causes(report) == [cause]
    assert [audit_shard([*MEANT, [largest, 1]], vocab_size=n).status for n in (size - 1, size)] == ["faulty", "clean"]


def test_the_hint_for_a_deliberate_value_is_a_flag_that_works(tmp_path):
    write(tmp_path / SHARD, [{"targets": [-100, -100, 7, 8]}])
    fix = audit(tmp_path, vocab_size=100).diagnoses[0].fix
    assert main([str(tmp_path), "--vocab_size=100", *shlex.split(fix.rpartition("pass ")[2])]) == 0


def test_an_id_just_past_the_table_is_never_offered_as_deliberate(audit_shard):
    assert "--allow" not in audit_shard([*MEANT, [5, 100, 100]]).diagnoses[0].fix


def items(ids):
    return [{"item": [id_]} for id_ in ids * 10]


ITEMS = [*random.Random(0).sample(range(90_000), 49), 90_000]
WORDS = [[random.Random(i).randrange(119_547), 5] for i in range(200)]
AS_INT16 = [[(id_ + 2**15) % 2**16 - 2**15 for id_ in ids] for ids in WORDS]


def classes(labels):
    return [{"input_ids": [5, 60], "labels": [label]} for label in labels]


@pytest.mark.parametrize(
    ("wrong", "size", "cause", "right"),
    [
        (classes([1, 2] * 20 + [3]), [100, "labels=3"], "labels_from_one", classes([0, 1] * 20 + [2])),
        (items(ITEMS), "item=50", "ids_not_renumbered", items(list(range(50)))),
        (AS_INT16, 119_547, "bad_cast", WORDS),
    ],
    ids=["labels_from_one", "ids_not_renumbered", "bad_cast"],
)
def test_where_good_looking_ids_are_wrong_too_only_new_data_helps(audit_shard, tmp_path, wrong, size, cause, right):
    (diagnosis,) = audit_shard(wrong, vocab_size=size).diagnoses

    assert diagnosis.cause == cause and "--repair_dir" not in diagnosis.fix and "--allow" not in diagnosis.fix
    with pytest.raises(AuditError, match=f"would hide {cause}"):
        audit_shard(wrong, vocab_size=size, repair_dir=tmp_path / "out", unknown_id=0)
    assert audit_shard(right, vocab_size=size).ok


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (SHARD, POINTER, "not_downloaded"),
        (SHARD, b"BZh9" + GOOD[7:], "not_record_data"),
        (SHARD, GOOD.replace(b"\n", b"\r\n"), "text_mode_transfer"),
        (SHARD, b"", "nothing_written"),
        (SHARD, framed(*MEANT[:50]), "shards_changed"),
        (SHARD, framed(*({"inputs": [5.0, 1.0]},) * 100), "not_int64"),
        (SHARD, framed(*({"inptus": [5, 1]},) * 100), "feature_not_written"),
        (VOCAB, b"<pad>\n<EOS>\nother\n", "vocabulary_changed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_where_the_advice_is_to_restore_the_file_a_repair_cannot_make_it_clean(tmp_path, name, content, cause):
    folder = tmp_path / "in"
    write(folder / SHARD, GOOD)
    write_vocab(folder)
    audit(folder, write_manifest=True)
    original = (folder / name).read_bytes()
    write(folder / name, content)

    assert cause in causes(audit(folder))
    assert main([str(folder), f"--repair_dir={tmp_path / 'out'}"]) in (1, 2)
    write(folder / name, original)
    assert audit(folder).ok


def test_a_cast_marker_among_large_ids_is_not_taken_for_the_size_needed(audit_shard):
    (diagnosis,) = audit_shard([*MEANT, [100, 65535, 1]]).diagnoses
    assert "-1 stored as uint16" in diagnosis.fix and "65536" not in diagnosis.fix


def test_one_id_past_a_vocabulary_that_starts_with_its_alphabet_is_no_shift(tmp_path):
    write(tmp_path / "vocab.txt", "".join(f"{chr(code)}\n" for code in range(33, 127)).encode())
    write(
        tmp_path / SHARD,
        [{"input_ids": [1 + (i * j) % 90 for j in range(20)]} for i in range(99)] + [{"input_ids": [5, 94]}],
    )
    assert causes(audit(tmp_path, vocab_file=tmp_path / "vocab.txt")) == ["vocab_too_small"]
