"""Models whose tables are not where, or not what, most models' are. The audit has the right bound, or none."""

import json

import pytest

from t2t_guard import audit
from t2t_guard.checkpoints import read_model
from tests.checkpoints.samples import BERT, BERT_CONFIG, refusal, rows_of, write_model, write_safetensors
from tests.support import records

LLAMA = {"model.embed_tokens.weight": (100, 8), "model.layers.0.mlp.up_proj.weight": (400, 8)}
LLAMA_CONFIG = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": 100}
GEMMA_3 = {
    "model_type": "gemma3",
    "architectures": ["Gemma3ForConditionalGeneration"],
    "image_token_index": 100,
    "eos_token_id": [1, 6],
    "text_config": {"model_type": "gemma3_text"},
}


def audited(tmp_path, checkpoint, **example):
    return audit(records.write(tmp_path / "train.tfrecord", [example]), checkpoint=checkpoint)


def test_a_configuration_names_its_placeholders_and_special_ids(tmp_path):
    config = {**GEMMA_3, "audio_token_id": 7, "video_token_id": None, "pad_token_id": 500, "decoder_start_token_id": 2}
    model = read_model(str(write_model(tmp_path, LLAMA, {**config, "vision_config": {"spatial_merge_size": 2}})))
    assert (model.patches_per_token, model.tokens_per_image) == (4, None)
    assert (model.task, model.placeholder_ids, model.named_ids) == ("causal_lm", {"image": 100, "audio": 7}, (7, 100))
    assert model.special == (None, 1, None, None, {1, 6})


def test_a_placeholder_past_the_table_is_valid_among_the_inputs(tmp_path):
    path = write_model(tmp_path / "model", LLAMA, GEMMA_3)
    assert audited(tmp_path, path, input_ids=[5, 100, 1], labels=[5, -100, 1]).status == "clean"
    assert audited(tmp_path, path, input_ids=[5, 101, 1]).status == "faulty"
    assert audited(tmp_path, path, input_ids=[5, 100, 1], labels=[5, 100, 1]).status == "faulty"


@pytest.mark.parametrize("kind", ["llava", "never_heard_of"])
def test_a_placeholder_past_the_table_of_another_model_is_not_clean(tmp_path, kind):
    config = {**LLAMA_CONFIG, "model_type": kind, "image_token_index": 102}
    path = write_model(tmp_path / "model", LLAMA, config)
    assert audited(tmp_path, path, input_ids=[5, 99, 1]).status == "clean"
    assert audited(tmp_path, path, input_ids=[5, 101, 102, 1]).status == "faulty"
    report = audited(tmp_path, path, input_ids=[5, 102, 1])
    assert [(one.feature, one.flag) for one in report.unchecked] == [("input_ids", "--allow input_ids=102")]
    assert not report.ok
    assert audit(tmp_path / "train.tfrecord", checkpoint=path, allow={"input_ids": [102]}).status == "clean"


def test_neither_another_placeholder_nor_a_manifest_vouches_for_one(tmp_path):
    config = {**LLAMA_CONFIG, "model_type": "llava", "image_token_index": 101, "video_token_index": 102}
    path = write_model(tmp_path / "model", LLAMA, config)
    data = records.write(tmp_path / "train.tfrecord", [{"input_ids": [5, 99, 1]}])
    assert audit(data, checkpoint=path, write_manifest=True).ok
    assert list(tmp_path.glob("*.json"))
    records.write(data, [{"input_ids": [5, 101, 102, 1]}])
    assert not audit(data).ok
    assert [one.flag for one in audit(data, checkpoint=path).unchecked] == [
        "--allow input_ids=101 --allow input_ids=102"
    ]
    assert not audit(data, checkpoint=path, allow={"input_ids": [102]}).ok
    assert audit(data, checkpoint=path, allow={"input_ids": [101, 102]}).ok


@pytest.mark.parametrize("option", ["checkpoint", "vocab_file"])
def test_a_configuration_without_a_size_takes_that_of_the_tokenizer_beside_it(tmp_path, option):
    config = write_model(tmp_path / "model", config=GEMMA_3, tokens=60) / "config.json"
    for id_, status in ((59, "clean"), (60, "faulty")):
        data = records.write(tmp_path / "train.tfrecord", [{"input_ids": [2, id_, 3]}])
        assert audit(data, **{option: config}).status == status


@pytest.mark.parametrize("name", ["", "config.json"])
def test_rows_that_are_kept_in_a_second_matrix_count(tmp_path, name):
    second = {"model.embed_tokens.additional_embedding.weight": (2, 8), "lm_head.additional_fc.weight": (2, 8)}
    config = {"model_type": "idefics", "vocab_size": 100, "additional_vocab_size": 2}
    path = write_model(tmp_path / "model", {**LLAMA, "lm_head.weight": (100, 8), **second}, config) / name
    assert audited(tmp_path, path, input_ids=[5, 101], labels=[5, 101]).status == "clean"
    assert (rows_of(path), rows_of(path, "labels", "label")) == (102, 102)


@pytest.mark.parametrize("name", ["", "config.json"])
@pytest.mark.parametrize(
    ("shapes", "config"),
    [
        (
            {
                "embed_text_tokens.weight": (100, 8),
                "depth_decoder.embed_tokens.weight": (40, 8),
                "lm_head.weight": (20, 8),
            },
            {"model_type": "csm", "vocab_size": 20, "text_vocab_size": 100},
        ),
        (
            {**LLAMA, "model.protein_encoder.embeddings.word_embeddings.weight": (40, 8), "lm_head.weight": (100, 8)},
            {"model_type": "evolla", "vocab_size": 100, "protein_encoder_config": {"vocab_size": 40}},
        ),
    ],
    ids=["csm", "evolla"],
)
def test_several_word_tables_are_offered_and_not_guessed_between(tmp_path, shapes, config, name):
    report = audited(tmp_path, write_model(tmp_path / "model", shapes, config) / name, input_ids=[99], labels=[99])
    reason = next(gap.reason for gap in report.unchecked if gap.feature == "input_ids")
    assert report.status == "incomplete" and "(100 rows)" in reason and reason.count(" rows)") > 1


def test_only_plausible_tables_are_offered(tmp_path):
    shapes = {"items.weight": (50, 8), "blocks.0.up.weight": (400, 8), "head.lora_B.weight": (900, 2)}
    assert [table.name for table in read_model(str(write_model(tmp_path, shapes))).likely_tables()] == ["items.weight"]


def test_a_head_that_a_quantizer_packed_flat_has_the_classes_of_its_configuration(tmp_path):
    config = {**LLAMA_CONFIG, "architectures": ["LlamaForSequenceClassification"], "id2label": dict.fromkeys("012")}
    write_model(tmp_path, {**LLAMA, "score.weight": (12, 1)}, {**config, "quantization_config": {"load_in_4bit": True}})
    assert rows_of(tmp_path, "labels", "label") == 3


@pytest.mark.parametrize("name", ["", "config.json"])
def test_bert_with_relative_keys_has_a_longest_input(tmp_path, name):
    path = write_model(tmp_path / "model", BERT, {**BERT_CONFIG, "position_embedding_type": "relative_key"}) / name
    assert [audited(tmp_path, path, input_ids=[5] * length).status for length in (16, 17)] == ["clean", "faulty"]


@pytest.mark.parametrize(
    ("settings", "length"),
    [
        ({"rope_theta": 1e4, "rope_scaling": None}, 64),
        ({"rope_scaling": {"type": "linear", "factor": 2.0}}, 128),
        ({"rope_parameters": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}}, 256),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 2.0, "original_max_position_embeddings": 8}}, 64),
    ],
)
def test_a_rotary_models_stated_length_is_soft(tmp_path, settings, length):
    path = write_model(tmp_path / "model", LLAMA, {**LLAMA_CONFIG, "max_position_embeddings": 64, **settings})
    soft = read_model(str(path)).soft_positions
    assert (soft.max_length, soft.is_soft, soft.ids) == (length, True, None)
    for count, expected in ((length, []), (length + 1, ["warning"])):
        report = audited(tmp_path, path, input_ids=[5] * count)
        assert report.status == "clean"
        assert [finding.severity for finding in report.findings if finding.kind == "too_long"] == expected


@pytest.mark.parametrize("name", ["", "config.json"])
def test_whispers_labels_are_held_to_its_decoders_positions(tmp_path, name):
    shapes = {"encoder.embed_positions": (30, 8), "decoder.embed_positions": (12, 8), "decoder.embed_tokens": (100, 8)}
    config = {"model_type": "whisper", "architectures": ["WhisperForConditionalGeneration"], "is_encoder_decoder": True}
    config.update(vocab_size=100, max_source_positions=30, max_target_positions=12)
    path = (
        write_model(tmp_path / "model", {f"model.{key}.weight": shape for key, shape in shapes.items()}, config) / name
    )
    assert [audited(tmp_path, path, labels=[5] * length).status for length in (12, 13)] == ["clean", "faulty"]


@pytest.mark.parametrize("entry", [{"shape": [1000, 8]}, {"shape": [10, 8]}, {"dtype": "F16"}, {"data_offsets": [0]}])
def test_a_shape_that_contradicts_its_bytes_is_refused(tmp_path, entry):
    path = write_safetensors(tmp_path / "model.safetensors", {"wte.weight": (100, 8)})
    header = json.dumps({"wte.weight": {"dtype": "F32", "shape": [100, 8], "data_offsets": [0, 3200], **entry}})
    path.write_bytes(len(header).to_bytes(8, "little") + header.encode() + bytes(3200))
    assert "wte.weight do not fit its bytes" in refusal(path)
