"""The audit's verdict at the last valid and the first invalid id and length, held to what each model does.

Run it with `-s` for the counts.
"""

import collections

import pytest

from t2t_guard import audit
from t2t_guard.checkpoints import model_of, positions, read_model
from t2t_guard.checkpoints.config import TYPES_INDEX_WORDS
from tests.checkpoints.samples import facts
from tests.support import records
from tests.support.installed import import_or_skip

torch = import_or_skip("torch")
transformers = import_or_skip("transformers")

WORDS, SOURCE_WORDS, POSITIONS, CLASSES = 100, 110, 24, 3
SMALL = {
    **dict.fromkeys(("vocab_size", "tgt_vocab_size", "decoder_vocab_size"), WORDS),
    **dict.fromkeys(("max_position_embeddings", "n_positions", "max_seq_len", "max_target_positions"), POSITIONS),
    **dict.fromkeys(("hidden_size", "d_model", "n_embd", "dim", "emb_dim", "embedding_size", "hidden_dim"), 32),
    **dict.fromkeys(("word_embed_proj_dim", "input_embedding_size", "output_embedding_size", "intermediate_size"), 32),
    **dict.fromkeys(("d_ff", "ffn_dim", "encoder_ffn_dim", "decoder_ffn_dim", "d_inner", "dff"), 32),
    **dict.fromkeys(("num_hidden_layers", "n_layer", "n_layers", "num_layers", "num_decoder_layers"), 1),
    **dict.fromkeys(("encoder_layers", "decoder_layers"), 1),
    **dict.fromkeys(("num_attention_heads", "n_head", "n_heads", "num_heads", "num_key_value_heads"), 2),
    **dict.fromkeys(("encoder_attention_heads", "decoder_attention_heads"), 2),
    "src_vocab_size": SOURCE_WORDS,
    "head_dim": 16,
    "d_kv": 16,
    "rotary_dim": 8,
    "entity_vocab_size": 7,
    "max_encoder_position_embeddings": POSITIONS,
    "max_decoder_position_embeddings": 20,
    "attention_window": 4,
}
OWN_SETTINGS = {
    "esm": {"pad_token_id": 1, "mask_token_id": 4},
    "gpt_neo": {"attention_types": [[["global"], 1]]},
}
SEQ2SEQ, MASKED, CAUSAL = "AutoModelForSeq2SeqLM", "AutoModelForMaskedLM", "AutoModelForCausalLM"
BY_SEQUENCE, BY_TOKEN = "AutoModelForSequenceClassification", "AutoModelForTokenClassification"
ARCHITECTURES = {
    SEQ2SEQ: """bart bigbird_pegasus blenderbot blenderbot-small fsmt led m2m_100 marian mbart mt5 mvp pegasus plbart
        t5""",
    MASKED: """albert bert big_bird camembert convbert data2vec-text deberta deberta-v2 distilbert electra ernie esm
        flaubert fnet ibert layoutlm longformer luke megatron-bert mobilebert modernbert mpnet mra nystromformer rembert
        roberta roberta-prelayernorm roformer squeezebert xlm xlm-roberta xlm-roberta-xl yoso""",
    CAUSAL: """bert-generation biogpt bloom codegen ctrl falcon gemma gpt2 gpt_bigcode gpt_neo gpt_neox gptj llama
        mistral mpt openai-gpt opt phi qwen2 trocr whisper xglm""",
    BY_SEQUENCE: "bart bert distilbert gpt2 llama roberta xlm",
    BY_TOKEN: "bert roberta",
}
CASES = [(head, kind, {}) for head, kinds in ARCHITECTURES.items() for kind in kinds.split()] + [
    (MASKED, "roberta", {"pad_token_id": 0}),
    (MASKED, "deberta-v2", {"position_biased_input": False, "type_vocab_size": 2}),
    (MASKED, "esm", {"position_embedding_type": "rotary"}),
    (SEQ2SEQ, "marian", {"share_encoder_decoder_embeddings": False, "vocab_size": SOURCE_WORDS}),
]
UNCHECKED = {("xglm", "position_ids")}  # Its computed table grows with the input.
COUNTS = collections.Counter()


@pytest.fixture(scope="module", autouse=True)
def counts():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # On models this small, more threads only spin.
    yield
    torch.set_num_threads(threads)
    print(f"\n{len({kind for _, kind, _ in CASES})} architectures, {len(CASES)} models: {dict(COUNTS)}")


def build(head, kind, settings):
    defaults = transformers.AutoConfig.for_model(kind).to_dict()
    small = {key: value for key, value in SMALL.items() if key in defaults}
    small.update({key: 3 for key, value in defaults.items() if key.endswith("_token_id") and (value or 0) >= WORDS})
    if head == SEQ2SEQ:
        small["decoder_start_token_id"] = 2
    if head in (BY_SEQUENCE, BY_TOKEN):
        small["num_labels"] = CLASSES
    if defaults.get("layer_types"):
        small["layer_types"] = defaults["layer_types"][-1:]
    config = transformers.AutoConfig.for_model(kind, **{**small, **OWN_SETTINGS.get(kind, {}), **settings})
    return getattr(transformers, head).from_config(config).eval()


def runs(model, example):
    try:
        with torch.no_grad():
            model(**{name: torch.tensor([ids]) for name, ids in example.items()})
    except (IndexError, RuntimeError, ValueError):
        return False
    return True


def shifts_its_labels(model):
    """Then the first label is not predicted, and cannot change the loss."""
    ids = torch.tensor([[5, 6, 7]])
    with torch.no_grad():
        first, second = (model(input_ids=ids, labels=torch.tensor([[label, 6, 7]])).loss for label in (8, 9))
    return bool(first == second)


def probes(head):
    """For each thing that has a limit: its feature, an example for each value, and the values to try."""
    base = {"input_ids": [5] * 7 + [2], **({"decoder_input_ids": [5] * 8} if head == SEQ2SEQ else {})}

    def with_id(feature, length=8):
        return lambda value: {**base, feature: [value, *base.get(feature, [0] * length)[1:]]}

    def with_length(feature):
        return lambda length: {**base, feature: [5] * (length - 1) + [2]}

    def with_labels(value):
        return {**base, "labels": [value] * (1 if head == BY_SEQUENCE else 8)}

    words, lengths = [WORDS - 1, WORDS, SOURCE_WORDS - 1, SOURCE_WORDS], range(POSITIONS - 5, POSITIONS + 4)
    for feature in base:
        yield "id", feature, with_id(feature), words
        yield "length", feature, with_length(feature), lengths
    yield "id", "labels", with_labels, [CLASSES - 1, CLASSES, *words]
    yield "id", "token_type_ids", with_id("token_type_ids"), [*range(5), *words]
    yield "id", "position_ids", with_id("position_ids"), lengths


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("head", "kind", "settings"), CASES, ids=lambda value: str(value or ""))
def test_the_audit_passes_what_the_model_takes_and_stops_what_it_does_not(tmp_path, head, kind, settings):
    model = build(head, kind, settings)
    model.save_pretrained(tmp_path / "model")
    assert facts(model_of(model)) == facts(read_model(str(tmp_path / "model")))
    if head == CAUSAL:
        assert (model_of(model).task == "causal_lm") == shifts_its_labels(model)
    for what, feature, example, values in probes(head):
        assert runs(model, example(values[0])), f"the model does not run at all with {feature}"
        first_bad = next((value for value in values if not runs(model, example(value))), None)
        edge = {values[-1]: True} if first_bad is None else {first_bad - 1: True, first_bad: False}
        for value, does_run in edge.items():
            assert runs(model, example(value)) == does_run
            data = records.write(tmp_path / "train.tfrecord", [example(value)])
            for checkpoint in (tmp_path / "model", tmp_path / "model/config.json"):
                report = audit(data, checkpoint=checkpoint)
                errors = {finding.feature for finding in report.findings if finding.severity == "error"}
                if (kind, feature) in UNCHECKED and not does_run:
                    assert [summary.checked for summary in report.features if summary.name == feature] == [False]
                    COUNTS["reported as unchecked"] += 1
                    continue
                assert (feature not in errors) == does_run, f"{what} {value} of {feature}, by {checkpoint.name}"
                COUNTS["valid, and passed" if does_run else "invalid, and stopped"] += 1


def test_every_architecture_with_a_rule_of_its_own_is_tried():
    ruled = {*positions.FROM_ZERO, *positions.AFTER_PADDING, *positions.TWO_SPARE_ROWS, *TYPES_INDEX_WORDS}
    assert ruled <= {kind for _, kind, _ in CASES}
