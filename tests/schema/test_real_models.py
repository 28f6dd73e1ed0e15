"""For each task, a small real model is the judge: a record is faulty where the model fails on it, and else clean."""

import random

import pytest

from t2t_guard import audit
from tests.checkpoints.samples import write_wordpieces
from tests.schema.helpers import errors, is_quiet, stored
from tests.support.installed import import_or_skip

torch, transformers = import_or_skip("torch"), import_or_skip("transformers")
WORDS, POSITIONS = 100, 32
SMALL = {"vocab_size": WORDS, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
BERT = {**SMALL, "intermediate_size": 8, "max_position_embeddings": POSITIONS}
SPECIAL = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}


def bert(head, **config):
    return lambda: getattr(transformers, head)(transformers.BertConfig(**BERT, **config))


def gpt2():
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**SMALL, n_positions=POSITIONS, **SPECIAL))


def bart():
    halves = {f"{half}_{key}": 1 for half in ("encoder", "decoder") for key in ("layers", "attention_heads", "ffn_dim")}
    sizes = {"vocab_size": WORDS, "d_model": 8, "max_position_embeddings": POSITIONS}
    return transformers.BartForConditionalGeneration(transformers.BartConfig(**sizes, **halves, **SPECIAL))


def text(chance):
    return " ".join(f"w{chance.randrange(5, WORDS)}" for _ in range(chance.randrange(4, 12)))


def causal_lm(tokenizer, chance):
    encoded = tokenizer(text(chance), return_token_type_ids=False)
    return {**encoded, "labels": [-100, -100, *encoded["input_ids"][2:]]}


def masked_lm(tokenizer, chance):
    collate = transformers.DataCollatorForLanguageModeling(tokenizer, seed=chance.randrange(1, 999))
    return {name: rows[0].tolist() for name, rows in collate([tokenizer(text(chance))]).items()}


def seq2seq(tokenizer, chance):
    return dict(tokenizer(text(chance), text_target=text(chance), return_token_type_ids=False))


def token_classification(tokenizer, chance):
    encoded = tokenizer(text(chance).split(), is_split_into_words=True)
    return {**encoded, "labels": [-100 if word is None else chance.randrange(3) for word in encoded.word_ids()]}


def sequence_classification(tokenizer, chance):
    return {**tokenizer(text(chance), text(chance)), "labels": chance.randrange(3)}


def question_answering(tokenizer, chance):
    encoded = tokenizer(text(chance), text(chance), padding="max_length", max_length=POSITIONS)
    start = encoded.sequence_ids().index(1)
    return {**encoded, "start_positions": start, "end_positions": start + 2}


def multiple_choice(tokenizer, chance):
    encoded = tokenizer([text(chance)] * 4, [text(chance) for _ in range(4)], padding=True)
    return {**encoded, "labels": chance.randrange(4)}


TASKS = {
    causal_lm: gpt2,
    masked_lm: bert("BertForMaskedLM"),
    seq2seq: bart,
    token_classification: bert("BertForTokenClassification", num_labels=3),
    sequence_classification: bert("BertForSequenceClassification", num_labels=3),
    question_answering: bert("BertForQuestionAnswering"),
    multiple_choice: bert("BertForMultipleChoice"),
}


def each_list(value, change):
    return [each_list(inner, change) for inner in value] if isinstance(value[0], list) else change(value)


def spoiled(record):
    """Many ways to change one record. Some do no harm."""
    for name, value in record.items():
        for bad in (-1, 2, 3, 4, WORDS):
            yield {
                **record,
                name: bad if isinstance(value, int) else each_list(value, lambda v, b=bad: [v[0], b, *v[2:]]),
            }
        for change in (lambda v: v[:-1], lambda v: [*v, *v[-1:] * POSITIONS]):
            yield {**record, name: [1, 2] if isinstance(value, int) else each_list(value, change)}
    lists = {
        name: each_list(v, lambda v: [*v, *v[-1:] * POSITIONS]) for name, v in record.items() if not isinstance(v, int)
    }
    yield {**record, **lists}


def fails(model, record):
    try:
        model(**{name: torch.tensor([value]) for name, value in record.items()}).loss.backward()
    except (IndexError, RuntimeError, ValueError):
        return True
    return False


@pytest.mark.parametrize("prepare", TASKS, ids=lambda prepare: prepare.__name__)
def test_the_audit_is_faulty_where_the_model_fails_and_quiet_on_usual_data(tmp_path, prepare):
    model, chance = TASKS[prepare](), random.Random(0)
    model.save_pretrained(tmp_path / "model")
    write_wordpieces(tmp_path / "model/vocab.txt", WORDS)
    tokenizer = transformers.BertTokenizerFast.from_pretrained(tmp_path / "model")
    good = [prepare(tokenizer, chance) for _ in range(40)]
    assert not any(fails(model, record) for record in good)
    report = audit(stored(tmp_path, good, "jsonl"), checkpoint=tmp_path / "model")
    assert is_quiet(report) and report.datasets[0].task == prepare.__name__, str(report)
    fatal = [record for record in spoiled(good[0]) if fails(model, record)]
    assert len(fatal) >= 6
    for record in fatal:
        report = audit(stored(tmp_path, [*good, record], "jsonl"), checkpoint=tmp_path / "model")
        assert {place for _, _, place in errors(report)} == {40}, (record, str(report))
