import pytest

from t2t_guard import audit
from tests.auditor.checks.sampled.helpers import (
    BOS,
    EOS,
    PAD,
    TURN,
    UNK,
    WITH_PAD,
    WITHOUT_PAD,
    fill,
    padded,
    report_on,
    sentences,
    signs,
    word_list,
)
from tests.support.records import write

LIKE_GPT2 = ["w0", "<|endoftext|>"]
ENCODER = [*WITH_PAD, "<mask>"]


def kinds(tmp_path, reserved, make):
    vocabulary = word_list(tmp_path / "words.txt", reserved)
    return set(signs(tmp_path, [make(ids) for ids in sentences()], vocabulary))


GOOD = {
    "a language model": (WITH_PAD, lambda s: {"input_ids": [BOS, *s, EOS], "labels": [BOS, *s, EOS]}),
    "labels shifted by one": (WITH_PAD, lambda s: {"input_ids": [BOS, *s], "labels": [*s, EOS]}),
    "turns that end with a marker": (WITH_PAD, lambda s: {"input_ids": [*s, TURN, 9], "labels": [*s, TURN, -100]}),
    "pad equal to EOS": (WITHOUT_PAD, lambda s: {**padded([*s, EOS], EOS), "labels": fill([*s, EOS], -100)}),
    "padding with the unknown id": (WITHOUT_PAD, lambda s: {"input_ids": fill([*s, EOS], UNK)}),
    "left padding with the BOS": (WITHOUT_PAD, lambda s: {"input_ids": fill([EOS, *s, BOS], BOS, 17)[::-1]}),
    "left padding with GPT-2's EOS": (LIKE_GPT2, lambda s: {"input_ids": fill([EOS, *s], EOS, 16)[::-1]}),
    "left padding": (WITH_PAD, lambda s: {"input_ids": fill([EOS, *s, BOS], PAD)[::-1]}),
    "a classifier": (WITH_PAD, lambda s: {"input_ids": s, "label": [s[0] % 3]}),
    "a tagger": (WITH_PAD, lambda s: {"input_ids": [*s, EOS], "labels": [*(id_ % 3 for id_ in s), -100]}),
    "a masked LM": (ENCODER, lambda s: {"input_ids": [5, *s, EOS], "labels": fill([9], -100, len(s) + 2)}),
    "an encoder's text": (ENCODER, lambda s: {"input_ids": s}),
    "a reward model's pairs": (WITH_PAD, lambda s: {"chosen_input_ids": s, "rejected_input_ids": s[1:]}),
    "prompts": (LIKE_GPT2, lambda s: {"prompt_input_ids": s}),
    "windows": (WITH_PAD, lambda s: {"input_ids": s[:4], "labels": s[:4]}),
    "padding after each packed EOS": (WITH_PAD, lambda s: {"targets": [*s, EOS, PAD, PAD, *s, EOS]}),
    "padding under a mask": (
        WITH_PAD,
        lambda s: {"input_ids": [*s, PAD, 9, EOS], "attention_mask": [*[1] * len(s), 0, 1, 1]},
    ),
    "a packed decoder's input": (WITH_PAD, lambda s: {"decoder_input_tokens": [PAD, *s, PAD, *s], "targets": [9, EOS]}),
    "a bag of masked ids": (ENCODER, lambda s: {"input_ids": [*s, EOS], "masked_lm_ids": [UNK, PAD, 9]}),
    "a few unknown words": (WITH_PAD, lambda s: {"input_ids": [*s, *s, UNK, EOS]}),
}
BAD = {
    "ids alone": ({"missing_eos"}, WITH_PAD, lambda s: {"input_ids": [BOS, *s]}),
    "ids and their labels": ({"missing_eos"}, LIKE_GPT2, lambda s: {"input_ids": s, "labels": s}),
    "padded ids": ({"missing_eos"}, WITH_PAD, lambda s: padded(s, PAD)),
    "an EOS only as padding": ({"missing_eos"}, LIKE_GPT2, lambda s: padded(s, EOS)),
    "a translation's targets": ({"missing_eos"}, WITH_PAD, lambda s: {"inputs": [*s, EOS], "targets": s}),
    "a translation's labels": ({"missing_eos"}, WITH_PAD, lambda s: {"input_ids": [*s, EOS], "labels": s}),
    "two BOS, and labels masked by id": (
        {"repeated_bos", "masked_eos"},
        WITHOUT_PAD,
        lambda s: {**padded([BOS, BOS, *s, EOS], EOS), "labels": fill([BOS, BOS, *s], -100)},
    ),
    "shifted labels masked by id": (
        {"masked_eos"},
        LIKE_GPT2,
        lambda s: {"input_ids": [*s, EOS], "labels": [*s[1:], -100, -100]},
    ),
    "two BOS after padding": ({"repeated_bos"}, WITH_PAD, lambda s: {"input_ids": [PAD, BOS, BOS, *s, EOS]}),
    "two of GPT-2's BOS": ({"repeated_bos"}, LIKE_GPT2, lambda s: {"input_ids": [EOS, EOS, *s, EOS]}),
    "a pad between tokens": ({"inner_padding"}, WITH_PAD, lambda s: {"inputs": [*s, PAD, 9, EOS]}),
    "a pad that its mask counts": ({"inner_padding"}, WITH_PAD, lambda s: padded([9, PAD, *s, EOS], PAD)),
    "many unknown words": ({"unknown_flood"}, WITH_PAD, lambda s: padded([UNK, UNK, *s, EOS], PAD)),
}


@pytest.mark.parametrize("shape", GOOD)
def test_good_data_gets_no_warning(tmp_path, shape):
    assert kinds(tmp_path, *GOOD[shape]) == set()


@pytest.mark.parametrize("shape", BAD)
def test_a_misplaced_special_token_gets_its_warning_and_no_other(tmp_path, shape):
    expected, reserved, make = BAD[shape]
    assert kinds(tmp_path, reserved, make) == expected


def test_a_flood_of_unknown_ids_is_given_with_its_share(tmp_path):
    records = [{"inputs": [*ids[:4], UNK, EOS]} for ids in sentences()]
    sign = signs(tmp_path, records, word_list(tmp_path / "words.txt", WITH_PAD))["unknown_flood"]
    assert "40 of 200 sampled tokens (20%)" in sign.message


def test_one_zero_inside_a_tensor2tensor_sequence_is_shown(tmp_path):
    records = [{"targets": [*ids, EOS]} for ids in sentences()]
    records[7]["targets"][2] = 0
    word_list(tmp_path / "vocab.p.tokens", ["<pad>", "<EOS>"])
    report = report_on(tmp_path, records)
    (finding,) = report.findings
    assert (finding.kind, finding.severity, finding.record, report.status) == ("inner_padding", "warning", 7, "clean")
    assert "1 of 40 sampled records" in finding.message
    assert finding.context.split()[2] == ">><pad><<"
    assert report_on(tmp_path, records, strict=True).status == "faulty"
    assert report_on(tmp_path, records, strict=True, ignore="inner_padding").status == "clean"


def test_special_ids_that_were_only_assumed_give_a_note_and_no_warning(tmp_path):
    records = [{"targets": [9, PAD, *ids]} for ids in sentences()]
    report = report_on(tmp_path, records, vocab_size=100)
    assert (report.counts, report.samples) == ({}, ())
    assert "Skipped the search for misplaced special tokens" in report.notes[0]
    flagged = report_on(tmp_path, records, vocab_size=100, pad_id=PAD, eos_id=EOS)
    assert set(flagged.counts) == {"inner_padding", "missing_eos"}


@pytest.mark.parametrize(("ending", "expected"), [([], {}), ([EOS], {"inner_padding": 1})])
def test_a_problem_without_a_vocabulary_holds_text_only_if_its_records_end_so(tmp_path, ending, expected):
    records = [{"targets": [9, PAD, *ids, *ending]} for ids in sentences()]
    assert report_on(tmp_path, records, vocab_size=100, problem="p").counts == expected


@pytest.mark.parametrize(("split", "expected"), [("test", {}), ("train", {"missing_eos": 1})])
def test_ids_alone_in_a_test_split_may_be_prompts(tmp_path, split, expected):
    shard = write(tmp_path / f"{split}.tfrecord", [{"input_ids": ids} for ids in sentences()])
    assert audit(str(shard), vocab_file=str(word_list(tmp_path / "words.txt", WITH_PAD))).counts == expected


def test_a_transcripts_labels_are_checked_without_any_input_ids(tmp_path):
    assert kinds(tmp_path, WITH_PAD, lambda s: {"input_features": [0.5], "labels": s}) == {"missing_eos"}


@pytest.mark.parametrize("answer", [[0.5], [b"positive"]])
def test_ids_with_a_label_of_another_type_need_no_eos(tmp_path, answer):
    assert kinds(tmp_path, WITH_PAD, lambda s: {"input_ids": s, "label": answer}) == set()


@pytest.mark.parametrize(
    ("first", "expected"),
    [(["the", "of"], True), (["the", "<unk>"], True), (["<pad>", "the"], True), (["PAD", "EOS"], False)],
)
def test_words_where_tensor2tensor_reserves_ids_get_a_warning(tmp_path, first, expected):
    word_list(tmp_path / "vocab.p.tokens", first)
    report = report_on(tmp_path, [{"inputs": [*ids, 1], "targets": [*ids, 1]} for ids in sentences()])
    assert report.counts == ({"reserved_ids_are_words": 1} if expected else {})
