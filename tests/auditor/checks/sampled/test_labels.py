"""Labels and masks beside their ids. Each case gives the kinds that it must get, and no others."""

import json

import pytest

from t2t_guard import AuditError, audit
from tests.auditor.checks.sampled.helpers import (
    BOS,
    EOS,
    PAD,
    TURN,
    WITH_PAD,
    WITHOUT_PAD,
    chat,
    fill,
    padded,
    report_on,
    sentences,
    word_list,
)
from tests.support.records import run_audit

ERROR, WARNING = "error", "warning"
NEXT = dict(zip(map(tuple, sentences()), [*sentences()[1:], sentences()[0]]))


def found(tmp_path, make, reserved=WITH_PAD, **settings):
    vocabulary = word_list(tmp_path / "words.txt", reserved)
    report = report_on(tmp_path / "data", [make(ids) for ids in sentences()], vocabulary, **settings)
    return {finding.kind: finding.severity for finding in report.findings}


def config(tmp_path, **settings):
    (tmp_path / "model").mkdir()
    llama = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": 100}
    (tmp_path / "model/config.json").write_text(json.dumps({**llama, **settings}))
    return tmp_path / "model"


def window(ids):
    return (ids * 4)[:12]


def shifted(ids, by=1):
    return {"input_ids": [BOS, *ids, EOS], "labels": fill([BOS, *ids, EOS][by:], -100, len(ids) + 2)}


def answer_only(ids, name, eos=1):
    return {"input_ids": [BOS, 7, 8, *ids, EOS], name: [0, 0, 0, *[1] * len(ids), eos]}


def source_and(ids, labels, **others):
    return {**padded([*ids, EOS], PAD), "labels": labels, **others}


GOOD = {
    "a chat": chat,
    "Megatron's shifted labels": shifted,
    "shifted labels, padded under a loss mask": lambda s: {
        "tokens": fill([BOS, *s], PAD),
        "labels": fill([*s, EOS], PAD),
        "loss_mask": fill([1.0] * (len(s) + 1), 0.0),
    },
    "a completion mask": lambda s: answer_only(s, "completion_mask"),
    "a loss mask that is one place early": lambda s: {
        "input_ids": [BOS, s[0], 8, *s, EOS],
        "loss_mask": [0, 0, *[1] * (len(s) + 1), 0],
    },
    "a translation padded to its source's length": lambda s: source_and(s, fill([*s[::-2], 99, EOS], -100)),
    "a correction that copies most of its source": lambda s: source_and(s, fill([*s[:-1], 98, 99, EOS], -100)),
    "a decoder's input": lambda s: source_and(s, [*s[::-1], EOS], decoder_input_ids=[PAD, *s[::-1]]),
    "padded labels with weights": lambda s: source_and(
        s, fill([*s[::-1], EOS], PAD, 18), weights=fill([1.0] * (len(s) + 1), 0.0, 18)
    ),
    "tensor2tensor's padded targets": lambda s: {"inputs": [*s, EOS], "targets": fill([*s[::-1], EOS], PAD)},
    "tags padded with 0": lambda s: {**padded([*s, EOS], PAD), "label_ids": fill([id_ % 3 for id_ in s], 0)},
    "a masked LM that predicts every token": lambda s: {"input_ids": [5, *s[1:], EOS], "labels": [*s, EOS]},
    "many tags, in windows": lambda s: {"input_ids": window(s), "labels": [10 + id_ % 20 for id_ in window(s)]},
    "windows": lambda s: {"input_ids": window(s), "labels": window(s)},
    "windows that each start with the BOS": lambda s: {"input_ids": [BOS, *window(s)], "labels": [BOS, *window(s)]},
    "windows as inputs and targets": lambda s: {"inputs": window(s)[:-1], "targets": window(s)[1:]},
    "a SeqIO cache": lambda s: {"inputs": s, "targets": s[::-1], "targets_pretokenized": [b"text"]},
    "a pair of short answers that are equal": lambda s: {"chosen_ids": [9, EOS], "rejected_ids": [9, EOS]},
    "answers that differ at one end": lambda s: {
        "chosen_ids": [9, *s, 9],
        "rejected_ids": [9 + s[0] % 2, *s, 8 + s[0] % 2],
    },
}
BAD = {
    "labels shifted twice": ({"misaligned_labels": ERROR}, lambda s: shifted(s, 2)),
    "labels shifted the wrong way": (
        {"misaligned_labels": ERROR},
        lambda s: {"input_ids": [BOS, *s, EOS], "labels": [-100, BOS, *s]},
    ),
    "another record's labels": (
        {"misaligned_labels": ERROR},
        lambda s: {"input_ids": window(s), "labels": window(NEXT[tuple(s)])},
    ),
    "another record's padded labels, which may be a dialogue's": (
        {"misaligned_labels": WARNING},
        lambda s: source_and(s, fill([*NEXT[tuple(s)], EOS], -100)),
    ),
    "a few records with shifted labels": ({"misaligned_labels": ERROR}, lambda s: shifted(s, int(len(s) == 9))),
    "a prompt masked with 0": (
        {"misaligned_labels": WARNING},
        lambda s: {"input_ids": [BOS, *s, *s, EOS], "labels": [*[0] * (len(s) + 1), *s, EOS]},
    ),
    "labels equal to the decoder's input": (
        {"misaligned_labels": ERROR},
        lambda s: source_and(s, [*s[::-1], EOS], decoder_input_ids=[*s[::-1], EOS]),
    ),
    "the pad id as a label under a mask": (
        {"loss_on_padding": WARNING},
        lambda s: {**padded([*s, EOS], PAD), "labels": fill([*s, EOS], PAD)},
    ),
    "a translation's padded labels": (
        {"loss_on_padding": WARNING},
        lambda s: source_and(s, fill([*s[::-1], EOS], PAD)),
    ),
    "a loss mask over the padding": (
        {"loss_on_padding": WARNING},
        lambda s: {**padded([*s, EOS], PAD), "loss_mask": [1] * 20},
    ),
    "a loss mask of zeros": (
        {"nothing_to_learn": ERROR},
        lambda s: {"input_ids": [*s, EOS], "assistant_masks": [0] * (len(s) + 1)},
    ),
    "a loss mask of zeros, as floats": (
        {"nothing_to_learn": ERROR},
        lambda s: {"input_ids": [*s, EOS], "loss_mask": [0.0] * (len(s) + 1)},
    ),
    "some attention masks of zeros": (
        {"nothing_to_learn": WARNING},
        lambda s: {"input_ids": [*s, EOS], "attention_mask": [int(len(s) != 9)] * (len(s) + 1)},
    ),
    "an EOS outside the completion mask": ({"masked_eos": ERROR}, lambda s: answer_only(s, "completion_mask", eos=0)),
    "an EOS outside the loss mask": ({"masked_eos": ERROR}, lambda s: answer_only(s, "loss_mask", eos=0)),
    "an end of turn that is never learned": (
        {"masked_eos": ERROR},
        lambda s: {"input_ids": [BOS, *s, TURN, 9], "labels": [BOS, *s, -100, 9]},
    ),
    "chats that are cut short": ({"truncated_targets": WARNING}, lambda s: chat(s * 4, limit=24)),
    "summaries that are cut short": (
        {"truncated_targets": WARNING},
        lambda s: {"input_ids": [*s, EOS], "labels": [*s[::-1] * 2, EOS][:10]},
    ),
    "a transcript that opens with markers, and never ends": (
        {"missing_eos": WARNING},
        lambda s: {"input_features": [0.5], "labels": [TURN, TURN, *s]},
    ),
    "a BOS in some records": ({"missing_bos": WARNING}, lambda s: {"input_ids": [BOS] * (len(s) > 6) + [*s, EOS]}),
    "only unknown tokens": ({"unknown_flood": ERROR}, lambda s: {"input_ids": [BOS, *[3] * len(s), EOS]}),
    "some equal pairs": (
        {"identical_pair": WARNING},
        lambda s: {"chosen_ids": [*s, EOS], "rejected_ids": [*(s if len(s) == 9 else s[::-1]), EOS]},
    ),
}


@pytest.mark.parametrize("shape", GOOD)
def test_good_data_gets_no_finding(tmp_path, shape):
    assert found(tmp_path, GOOD[shape]) == {}


@pytest.mark.parametrize("shape", BAD)
def test_a_mistake_gets_its_finding_and_ignore_hides_it(tmp_path, shape):
    expected, make = BAD[shape]
    assert found(tmp_path, make) == expected
    ignored = audit(tmp_path / "data", vocab_file=tmp_path / "words.txt", ignore=list(expected), strict=True)
    assert (ignored.status, ignored.counts, ignored.diagnoses) == ("clean", {}, ())


@pytest.mark.parametrize("kind", ["id_too_large", "corrupt_record", "length_mismatch"])
def test_ignore_takes_no_range_and_no_damage(tmp_path, kind):
    with pytest.raises(AuditError, match=kind):
        report_on(tmp_path, [chat([9])], vocab_size=100, ignore=kind)


def test_a_record_of_only_unknown_tokens_is_no_padding(tmp_path):
    assert found(tmp_path, lambda s: {"inputs": [3] * len(s)}, WITHOUT_PAD) == {"unknown_flood": ERROR}


@pytest.mark.parametrize("mask", [{}, {"attention_mask"}])
def test_a_pad_token_that_is_named_for_ending_texts_ends_them(tmp_path, mask):
    def make(ids):
        record = {**padded([*ids, PAD], PAD), "labels": fill([*ids, PAD], -100)}
        return {name: record[name] for name in ("input_ids", "labels", *mask)}

    assert found(tmp_path, make, ["<|endoftext|>", "<|im_end|>"], pad_id=PAD, eos_id=EOS) == {}


def test_shifted_labels_get_a_warning_under_a_checkpoint_that_shifts_them_again(tmp_path):
    model = config(tmp_path)
    assert found(tmp_path, shifted, checkpoint=model) == {"misaligned_labels": WARNING}
    assert found(tmp_path, GOOD["shifted labels, padded under a loss mask"], checkpoint=model) == {}


def test_a_causal_lms_labels_must_be_its_ids(tmp_path):
    make = GOOD["a translation padded to its source's length"]
    assert found(tmp_path, make, task="causal_lm") == {"misaligned_labels": ERROR}


def test_labels_are_checked_without_a_tokenizer(tmp_path):
    def counts(shape):
        return report_on(tmp_path, [BAD[shape][1](ids) for ids in sentences()], vocab_size=100).counts

    assert counts("labels shifted twice") == {"misaligned_labels": 1}
    assert counts("a translation's padded labels") == {"loss_on_padding": 1}


def test_an_inferred_error_exits_with_1_and_warnings_do_not_say_clean(tmp_path):
    found(tmp_path, BAD["only unknown tokens"][1])
    assert run_audit("--data_dir", tmp_path / "data", "--vocab_file", tmp_path / "words.txt").returncode == 1
    found(tmp_path, BAD["chats that are cut short"][1])
    done = run_audit("--data_dir", tmp_path / "data", "--vocab_file", tmp_path / "words.txt")
    assert done.stdout.startswith("WARNINGS: 1 truncated_targets. No error in 40 records")
    assert (done.returncode, "CLEAN" in done.stdout) == (0, False)


def test_a_masked_lm_may_leave_a_short_record_unmasked(tmp_path):
    def masked(ids):
        return {"input_ids": [5, *ids, EOS], "labels": fill([ids[0]] * (len(ids) > 5), -100, len(ids) + 2)}

    assert found(tmp_path, masked) == {}


QWEN = {"model_type": "qwen2_vl", "architectures": [], "image_token_id": 5, "vision_config": {"spatial_merge_size": 2}}
GEMMA = {"model_type": "gemma3", "architectures": [], "image_token_index": 5, "mm_tokens_per_image": 4}


@pytest.mark.parametrize("settings", [QWEN, GEMMA])
def test_five_image_tokens_for_an_image_of_four_are_found_with_their_record(tmp_path, settings):
    records = [{"input_ids": [*[5] * 4 * (n % 3), 9, EOS], "image_grid_thw": [1, 4, 4] * (n % 3)} for n in range(999)]
    records[700]["input_ids"].insert(0, 5)
    model = config(tmp_path, **settings)
    report = report_on(tmp_path / "data", records, checkpoint=model)
    assert [(one.kind, one.severity, one.record) for one in report.findings] == [("placeholder_mismatch", ERROR, 700)]
    assert "has 5 image tokens (5), but" in report.findings[0].message
    assert audit(tmp_path / "data", checkpoint=model, ignore="placeholder_mismatch").status == "clean"


def test_text_alone_needs_no_check_of_placeholders_until_one_occurs(tmp_path):
    model, records = config(tmp_path, **{**GEMMA, "image_token_index": 99}), [{"input_ids": [9, EOS]}] * 5000
    assert report_on(tmp_path / "data", records, checkpoint=model).scanner == audit(tmp_path / "data").scanner
    report = report_on(tmp_path / "data", [*records, {"input_ids": [99, EOS]}], checkpoint=model)
    assert [(one.kind, one.record) for one in report.findings] == [("placeholder_mismatch", 5000)]
