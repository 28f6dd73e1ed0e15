"""What each feature is taken for, through the audit of real files."""

import json
import random

import pytest

from t2t_guard import AuditError, audit
from t2t_guard.schema import roles
from tests.checkpoints.samples import write_wordpieces
from tests.schema.helpers import IDS, WRITERS, errors, is_quiet, model, report_on, stored
from tests.support.installed import import_or_skip
from tests.support.records import SHARD, write
from tests.support.stores import load_jsonl, write_megatron

every_store = pytest.mark.parametrize("store", WRITERS)
GOOD = {"input_ids": IDS}


@pytest.mark.parametrize(
    ("name", "role"),
    [
        *dict.fromkeys(
            ["answer/tokens", "input_ids/ragged_flat_values", "input_ids2", "KL_completion_ids"], "token"
        ).items(),
        *dict.fromkeys(["enc.labels", "cola_label_ids", "labels_chosen", "mlm_targets"], "label").items(),
        *dict.fromkeys(["relabels", "tokenset", "labels.count", "position", "image_tokens", "input_ids_len"]).items(),
        ("input_word_ids", "token"),
        ("word_ids", "alignment"),
        ("assistant_masks", "loss_mask"),
        ("seq_lengths", "lengths"),
    ],
)
def test_a_role_goes_by_whole_words_in_the_last_part_of_a_name(name, role):
    assert roles.role_of(name) == role


@pytest.mark.parametrize("name", ["answer/tokens", "input_ids/ragged_flat_values", "cola_label_ids", "input_ids1"])
def test_a_leak_is_found_under_a_longer_name(tmp_path, name):
    assert errors(report_on(tmp_path, [{**GOOD, name: [5, 6, -1]}])) == [("padding_leak", name, 0)]


@pytest.mark.parametrize("store", ["jsonl", "parquet"])
def test_labels_in_a_struct_are_checked(tmp_path, store):
    report = report_on(tmp_path, [{"enc": {"input_ids": [5, 6], "labels": [-7, 5000]}}], store)
    assert errors(report) == [("negative_id", "enc.labels", 0), ("id_too_large", "enc.labels", 0)]


@every_store
def test_a_mask_cannot_be_negative(tmp_path, store):
    records = [{"input_ids": [5, 6, 7, 8], "input_mask": [1, 1, 1, 1 - 2 * (n == 20)]} for n in range(30)]
    report = report_on(tmp_path, records, store, html=tmp_path / "page.html")
    assert errors(report) == [("padding_leak", "input_mask", 20)]
    assert report.findings[0].message == "input_mask[3] = -1, which a mask cannot hold."
    assert is_quiet(report_on(tmp_path, records, store, allow={"input_mask": -1}))


@every_store
def test_a_list_with_no_role_that_holds_minus_one_is_unchecked_until_a_flag_settles_it(tmp_path, store):
    records = [{**GOOD, "history": [7, 9, -1, -1]}]
    report = report_on(tmp_path, records, store)
    assert report.status == "incomplete" and "--vocab_size history=N" in report.unchecked[0].reason
    assert report.unchecked[0].flag == "--allow history=-1"
    assert report_on(tmp_path, records, store, vocab_size=[100, {"history": 10}]).status == "faulty"
    assert is_quiet(report_on(tmp_path, records, store, allow={"history": -1}, write_manifest=True))
    assert is_quiet(audit(tmp_path / "data"))


def test_a_list_that_rightly_holds_minus_one_is_clean(tmp_path):
    assert is_quiet(report_on(tmp_path, [{**GOOD, "word_ids": [-1, 0, 1, 1, 2, -1]}]))


def test_unmasked_ids_are_sampled(tmp_path):
    records = [{"unmasked_input_ids": [2, 2, 10 + n, 20, 30, 3]} for n in range(20)]
    report = audit(stored(tmp_path, records), vocab_file=write_wordpieces(tmp_path / "vocab.txt", 100))
    assert "repeated_bos" in report.counts


@pytest.mark.parametrize(
    ("architecture", "kind", "labels"),
    [("LlamaForCausalLM", "llama", IDS[1:]), ("BertForTokenClassification", "bert", [0, 1, 1])],
)
def test_the_model_says_that_labels_are_as_long_as_the_ids(tmp_path, architecture, kind, labels):
    report = report_on(tmp_path, [{**GOOD, "labels": labels}] * 3, checkpoint=model(tmp_path, architecture, kind))
    assert errors(report) == [("length_mismatch", "labels", record) for record in range(3)]
    assert report.datasets[0].task_source == "config.json"


def test_a_flag_says_so_too(tmp_path):
    records = [{**GOOD, "labels": IDS[1:]}] * 3
    report = report_on(tmp_path, records)
    assert is_quiet(report) and (report.datasets[0].task, report.datasets[0].task_source) == ("seq2seq", "the data")
    assert report_on(tmp_path, records, task="causal_lm").counts == {"length_mismatch": 3}
    with pytest.raises(AuditError, match="--task is one of causal_lm"):
        report_on(tmp_path, records, task="chat")


def test_a_translation_whose_lengths_mostly_agree_is_clean_under_its_model(tmp_path):
    records = [{**GOOD, "labels": [*IDS[: 5 - (n == 7)], 1]} for n in range(20)]
    t5 = model(tmp_path, "T5ForConditionalGeneration", "t5", is_encoder_decoder=True)
    assert is_quiet(report_on(tmp_path, records, checkpoint=t5))
    assert report_on(tmp_path, records, checkpoint=t5, repair_dir=tmp_path / "copy").records == 20


@pytest.mark.parametrize("labels", [[1], [0, 1, 0, 1]])
def test_a_pretrained_model_does_not_speak_for_a_head_that_it_lacks(tmp_path, labels):
    bert = model(tmp_path, "BertForMaskedLM", "bert")
    assert is_quiet(report_on(tmp_path, [{**GOOD, "labels": labels}] * 3, checkpoint=bert))


@every_store
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("completion_mask", 1),
        ("assistant_masks", 1),
        ("loss_mask", 1.0),
        ("attention_mask", 1.0),
        ("attention_mask", True),
    ],
)
def test_a_mask_of_any_type_is_as_long_as_its_ids(tmp_path, store, name, value):
    records = [{**GOOD, name: [value] * (6 - (n == 2))} for n in range(4)]
    assert errors(report_on(tmp_path, records, store)) == [("length_mismatch", name, 2)]


@every_store
def test_packed_lengths_add_up_to_the_ids(tmp_path, store):
    records = [{**GOOD, "seq_lengths": [4, 9 if n == 150 else 2]} for n in range(200)]
    records.append({"input_ids": [*IDS, 0, 0], "seq_lengths": [4, 2]})
    report = report_on(tmp_path, records, store)
    assert errors(report) == [("length_mismatch", "seq_lengths", 150)] and report.bad_records == 1
    assert report.findings[0].message == "seq_lengths adds up to 13, but input_ids has 6 ids."
    assert is_quiet(report_on(tmp_path, records, store, repair_dir=tmp_path / "copy"))


@every_store
def test_the_limit_of_a_packed_record_is_that_of_each_sequence(tmp_path, store):
    gpt2 = model(tmp_path, "GPT2LMHeadModel", "gpt2", n_positions=8)
    records = [{"input_ids": IDS * 2, "seq_lengths": lengths} for lengths in ([6, 6], [3, 9])]
    assert errors(report_on(tmp_path, records, store, checkpoint=gpt2)) == [("too_long", "seq_lengths", 1)]
    assert is_quiet(report_on(tmp_path, records[:1], store, checkpoint=gpt2))


@every_store
def test_an_answer_lies_inside_its_record(tmp_path, store):
    one = (lambda value: [value]) if store == "tfrecord" else int
    records = [{**GOOD, "start_positions": one(start), "end_positions": one(5)} for start in (2, 300)]
    assert errors(report_on(tmp_path, records, store)) == [("id_too_large", "start_positions", 1)]


def test_a_class_label_bounds_its_feature(tmp_path):
    datasets = import_or_skip("datasets")
    classes = datasets.ClassLabel(names=["a", "b", "c"])
    features = datasets.Features(input_ids=datasets.List(datasets.Value("int32")), label=classes)
    table = datasets.Dataset.from_list([{**GOOD, "label": 2}] * 2, features).data.table
    table = table.set_column(1, table.schema.field("label"), [[2, 3]])
    import_or_skip("pyarrow.parquet").write_table(table, tmp_path / "train.parquet")
    assert errors(audit(tmp_path, vocab_size=100)) == [("id_too_large", "label", 1)]


def test_whisper_reads_its_labels_at_learned_positions(tmp_path):
    sizes = {"is_encoder_decoder": True, "max_source_positions": 1500, "max_target_positions": 448}
    whisper = model(tmp_path, "WhisperForConditionalGeneration", "whisper", **sizes)
    records = [{"labels": [99, 7] * half} for half in (224, 386)]
    assert errors(report_on(tmp_path, records, checkpoint=whisper)) == [("too_long", "labels", 1)]


def test_a_rotary_models_length_is_a_warning(tmp_path):
    llama = model(tmp_path, "LlamaForCausalLM", "llama", rope_theta=10000.0, max_position_embeddings=4)
    report = report_on(tmp_path, [GOOD], checkpoint=llama)
    assert (report.status, report.counts) == ("clean", {"too_long": 1})


@every_store
@pytest.mark.parametrize("name", ["source_id", "tokens", "num_tokens"])
def test_one_number_is_no_sequence_unless_a_flag_names_it(tmp_path, store, name):
    records = [{**GOOD, name: [100000] if store == "tfrecord" else 100000}] * 2
    assert is_quiet(report_on(tmp_path, records, store))
    assert report_on(tmp_path, records, store, vocab_size=[100, {name: 100}]).status == "faulty"


@pytest.mark.parametrize("labels", [(True, False), (1, 0.5), (0.5, 1)])
def test_a_label_may_be_a_boolean_or_a_score(tmp_path, labels):
    assert is_quiet(report_on(tmp_path, [{**GOOD, "label": label} for label in labels * 10], "jsonl"))


def test_words_in_a_raw_file_beside_tokenised_data_are_no_gap(tmp_path):
    write(tmp_path / "data/raw.jsonl", (json.dumps({"tokens": ["some", "words"], "ner_tags": [0, 1]}) + "\n").encode())
    assert is_quiet(report_on(tmp_path, [GOOD], "jsonl"))


def test_berts_filler_records_are_not_empty_sequences(tmp_path):
    records = [{**GOOD, "is_real_example": [1]}, {"input_ids": [0] * 6, "is_real_example": [0]}]
    assert is_quiet(audit(stored(tmp_path, records), vocab_file=write_wordpieces(tmp_path / "vocab.txt", 100)))


def choices(length=32, label=1):
    return {"input_ids": [[2, *range(10, 8 + length), 3]] * 4, "label": label}


@pytest.mark.parametrize("store", ["jsonl", "parquet"])
@pytest.mark.parametrize("architecture", ["BertForMultipleChoice", "BertForMaskedLM"])
def test_the_limit_of_multiple_choice_is_that_of_one_choice(tmp_path, store, architecture):
    bert = model(tmp_path, architecture, "bert", max_position_embeddings=64)
    assert is_quiet(report_on(tmp_path, [choices()] * 2, store, checkpoint=bert))
    assert errors(report_on(tmp_path, [choices(), choices(65)], store, checkpoint=bert)) == [
        ("too_long", "input_ids", 1)
    ]


def test_flattened_choices_are_a_warning_unless_the_model_says_so(tmp_path):
    records = [{"input_ids": sum(choices()["input_ids"], []), "label": [label]} for label in (1, 3)]  # noqa: RUF017
    base = report_on(
        tmp_path, records, checkpoint=model(tmp_path, "BertForMaskedLM", "bert", max_position_embeddings=64)
    )
    assert (base.status, base.counts) == ("clean", {"too_long": 1})
    bert = model(tmp_path, "BertForMultipleChoice", "bert", max_position_embeddings=64)
    assert is_quiet(report_on(tmp_path, records, checkpoint=bert))
    records[1]["label"] = [4]
    assert errors(report_on(tmp_path, records, checkpoint=bert)) == [("id_too_large", "label", 1)]


def test_a_problem_without_shards_or_a_vocabulary_is_pointed_to_its_code(tmp_path):
    for number in range(12):
        write(tmp_path / f"other{number}-train-00000-of-00001", [IDS])
    write(tmp_path / "translate_ende-train-00000-of-00001", [IDS])
    with pytest.raises(AuditError, match=r"shards of translate_ende, .* and 8 more\..*--t2t_usr_dir DIR"):
        audit(tmp_path, problem="translate_ende_guarded")
    write(tmp_path / "a" / SHARD.replace("p", "algorithmic_identity_binary40", 1), [IDS])
    assert "--problem algorithmic_identity_binary40 --load_problem" in audit(tmp_path / "a").unchecked[0].reason


def test_the_verdict_names_what_features_left_out(tmp_path):
    report = report_on(tmp_path, [{**GOOD, "label": [1]}], features="label")
    assert "--features left out input_ids." in str(report).splitlines()[0]


@pytest.mark.parametrize("rows", [65664, 66560])
def test_a_type_narrower_than_the_table_needs_a_tokenizer_that_fits_it(tmp_path, rows):
    write_megatron(tmp_path / "train.bin", [{"tokens": [2, 7, 65535, 3]}], "uint16")
    assert "narrow_dtype" in audit(tmp_path / "train.bin", vocab_size=rows).counts
    tokenizer = write_wordpieces(tmp_path / "vocab.txt", 65536)
    assert "narrow_dtype" not in audit(tmp_path / "train.bin", vocab_size=rows, vocab_file=tokenizer).counts


def test_labels_that_are_all_ignored_are_not_taken_for_classes(tmp_path):
    report = report_on(tmp_path, [{**GOOD, "labels": [-100] * 6}])
    assert all(one.checked for one in report.features) and report.datasets[0].task != "token_classification"


def texts(count, seed):
    chance = random.Random(seed)
    return [[chance.randrange(5, 100) for _ in range(chance.randrange(6, 16))] for _ in range(count)]


@pytest.mark.parametrize(("value", "status"), [(99, "clean"), (6000, "incomplete"), (-200, "incomplete")])
def test_a_list_that_looks_like_the_tokens_must_stay_in_their_table(tmp_path, value, status):
    records = [
        {"prompt_ids": prompt, "chosen": chosen, "document_rows": [10**6 + row, 2 * 10**6 + row]}
        for row, (prompt, chosen) in enumerate(zip(texts(30, 0), texts(30, 1)))
    ]
    records[20]["chosen"][2] = value
    assert report_on(tmp_path, records).status == status


@pytest.mark.parametrize("other", [{"cluster_label": -1}, {"metadata": {"label": None}}, {"spans": [{"label": 7}]}])
def test_metadata_that_is_called_a_label_is_not_held_to_the_model(tmp_path, other):
    bert = model(tmp_path, "BertForSequenceClassification", "bert", num_labels=3)
    first = json.loads(json.dumps(other).replace("null", "1"))
    records = [{**GOOD, "label": 1, **first}, {**GOOD, "label": 2, **other}]
    assert is_quiet(report_on(tmp_path, records, "parquet", checkpoint=bert))


def test_a_label_with_a_prefix_may_be_the_only_one(tmp_path):
    assert report_on(tmp_path, [{**GOOD, "sentiment_label": [-1]}]).unchecked[0].feature == "sentiment_label"


def test_classes_that_became_floats_do_not_fit_a_classifier(tmp_path):
    bert = model(tmp_path, "BertForSequenceClassification", "bert", num_labels=3)
    assert report_on(tmp_path, [{**GOOD, "label": [2.0]}], checkpoint=bert).counts == {"wrong_kind": 1}


@pytest.mark.parametrize("layout", ["columns", "split", "savetxt"])
def test_ids_that_pandas_or_numpy_wrote_as_text_are_not_passed_over(tmp_path, layout):
    rows = [[*ids, *[-1] * (16 - len(ids))] for ids in texts(40, 0)]
    path = stored(tmp_path, [GOOD]) / ("val.txt" if layout == "savetxt" else "val.json")
    if layout == "savetxt":
        import_or_skip("numpy").savetxt(path, rows)
    else:
        import_or_skip("pandas").DataFrame({"input_ids": rows}).to_json(path, orient=layout)
    assert [gap.file for gap in audit(path.parent, vocab_size=100).unchecked] == [str(path)]


def repaired(folder, records, **flags):
    report_on(folder, records, "jsonl", repair_dir=folder / "copy", pad_id=0, **flags)
    return load_jsonl(folder / "copy/train.jsonl")


def test_minus_one_under_a_mask_of_zero_is_padding_in_the_middle_too(tmp_path):
    rows = [[*first, -1, -1, -1, *second, -1] for first, second in zip(texts(20, 0), texts(20, 1))]
    records = [{"input_ids": ids, "attention_mask": [int(id_ > 0) for id_ in ids]} for ids in rows]
    assert [one["input_ids"] for one in repaired(tmp_path, records)] == [[max(id_, 0) for id_ in ids] for ids in rows]


def test_a_translation_padded_to_one_length_keeps_its_labels_when_the_inputs_are_stripped(tmp_path):
    pairs = list(zip(texts(20, 0), texts(20, 1)))
    records = [{"input_ids": [*a, *[-1] * (20 - len(a))], "labels": [*b, *[-100] * (20 - len(b))]} for a, b in pairs]
    expected = [{**record, "input_ids": ids} for record, (ids, _) in zip(records, pairs)]
    assert repaired(tmp_path, records, repair_mode="strip") == expected


def test_a_refusal_over_labels_of_minus_one_names_the_mode_that_mends_them(tmp_path):
    records = [{"input_ids": ids, "labels": [*labels, -1, -1]} for ids, labels in zip(texts(20, 0), texts(20, 1))]
    with pytest.raises(AuditError, match="--repair_mode unknown"):
        repaired(tmp_path, records)
    assert [one["labels"][-2:] for one in repaired(tmp_path, records, repair_mode="unknown")] == [[-100] * 2] * 20


@every_store
def test_a_signed_list_is_searched_for_minus_one_in_an_audit_and_in_a_repair(tmp_path, store):
    records = [{"input_ids": [*ids, -1], "deltas": [-5, 3]} for ids in texts(20, 0)]
    assert report_on(tmp_path, records, store, repair_dir=tmp_path / "one", pad_id=0).ok
    records[15]["deltas"] = [-5, -1]
    assert report_on(tmp_path, records, store, repair_dir=tmp_path / "two", pad_id=0).unchecked[0].feature == "deltas"
