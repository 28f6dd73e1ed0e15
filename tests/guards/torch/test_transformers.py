import copy

import pytest

from t2t_guard import BadIdError, IdRule, guard_collate, guard_embeddings
from tests.support.installed import import_or_skip

torch = import_or_skip("torch")
transformers = import_or_skip("transformers")

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "hello", "world"]
SMALL = {
    "vocab_size": len(WORDS),
    "hidden_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": 8,
}


def guarded(model):
    guard_embeddings(model)
    return model.eval()


def tokens(length):
    return torch.full((1, length), 5)


@pytest.fixture
def tokenizer(tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join(WORDS))
    return transformers.BertTokenizer.from_pretrained(tmp_path)


@pytest.fixture
def bert():
    return guarded(transformers.BertModel(transformers.BertConfig(intermediate_size=8, **SMALL)))


def test_token_added_without_resizing_suggests_resize_token_embeddings(bert, tokenizer):
    tokenizer.add_tokens(["new"])
    batch = tokenizer("hello new", return_tensors="pt")
    with pytest.raises(BadIdError) as caught:
        bert(**batch)
    assert str(caught.value) == (
        "t2t_guard: BertModel.embeddings.word_embeddings input[0,2] = 7 is not in [0, 7) "
        "(the word table has 7 rows).\nThese ids need 8 rows. "
        "If tokens were added to the tokenizer, call model.resize_token_embeddings(len(tokenizer))."
    )
    bert.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    assert bert(**batch).last_hidden_state.shape == (1, 4, 8)
    with pytest.raises(BadIdError, match=r"= 8 is not in \[0, 8\)"):
        bert(torch.tensor([[8]]))


def test_table_from_set_input_embeddings_is_followed(bert):
    bert.set_input_embeddings(torch.nn.Embedding(5, 8))
    with pytest.raises(BadIdError, match="word table has 5 rows"):
        bert(tokens(2))


@pytest.mark.parametrize(
    "inputs",
    [
        {"input_ids": tokens(9)},
        {"input_ids": tokens(9), "token_type_ids": tokens(9) * 0},
        {"input_ids": tokens(9), "token_type_ids": tokens(9) * 0, "position_ids": torch.arange(9)[None]},
        {"inputs_embeds": torch.zeros(1, 9, 8)},
    ],
    ids=lambda inputs: ",".join(inputs),
)
def test_one_token_too_many_names_the_position_table_and_says_to_truncate(bert, inputs):
    expected = r"position_embeddings input\[0,8\] = 8 .*position table has 8 rows.*\n.*9 rows.*truncate"
    with pytest.raises(BadIdError, match=expected):
        bert(**inputs)


@pytest.mark.parametrize(
    "family, options",
    [
        ("convbert", {"embedding_size": 8, "intermediate_size": 8}),
        ("big_bird", {"attention_type": "original_full", "intermediate_size": 8}),
        ("electra", {"intermediate_size": 8}),
        ("albert", {"intermediate_size": 8}),
        ("distilbert", {}),
        ("gpt2", {}),
        ("gptj", {"rotary_dim": 2}),
        ("codegen", {"rotary_dim": 2, "hidden_size": 16, "num_attention_heads": 4}),
    ],
)
def test_other_families_take_a_full_sequence_and_name_the_position_table_past_it(family, options):
    config = transformers.AutoConfig.for_model(family, **{**SMALL, **options})
    model = transformers.AutoModel.from_config(config).eval()
    expected = model(tokens(8)).last_hidden_state
    assert torch.equal(guarded(model)(tokens(8)).last_hidden_state, expected)
    with pytest.raises(BadIdError, match=r"input\[0,8\] = 8 .*position table has 8 rows.*\n.*truncate"):
        model(tokens(9))


def test_sequence_passes_if_its_positions_fit(bert):
    assert bert(tokens(8)).last_hidden_state.shape == (1, 8, 8)
    inputs = {"token_type_ids": tokens(12) * 0, "position_ids": torch.arange(12)[None] % 8}
    assert bert(tokens(12), **inputs).last_hidden_state.shape == (1, 12, 8)


def test_third_segment_names_the_token_type_table(bert):
    with pytest.raises(BadIdError, match=r"token_type_embeddings input\[0,1\] = 2 .*token-type table"):
        bert(tokens(2), token_type_ids=torch.tensor([[0, 2]]))


@pytest.mark.parametrize("compiled", [False, True])
def test_roberta_counts_its_offset_and_not_its_padding(compiled):
    roberta = transformers.RobertaModel(transformers.RobertaConfig(intermediate_size=8, **SMALL)).eval()
    padded = torch.cat([tokens(6), torch.full((1, 5), roberta.config.pad_token_id)], 1)
    expected = roberta.embeddings(padded, padded * 0)
    model = guarded(roberta).embeddings
    if compiled:
        model = torch.compile(model, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(model(padded, padded * 0), expected)
    with pytest.raises(BadIdError, match=r"position_embeddings input\[0,6\] = 8 "):
        model(tokens(7), tokens(7) * 0)


def test_position_table_that_is_handed_token_ids_is_judged_by_its_positions():
    config = transformers.BartConfig(
        vocab_size=50, d_model=16, encoder_layers=1, decoder_layers=1, max_position_embeddings=8
    )
    encoder = guarded(transformers.BartModel(config)).encoder
    assert encoder(tokens(8) * 9).last_hidden_state.shape == (1, 8, 16)
    with pytest.raises(BadIdError, match=r"embed_positions .*position table"):
        encoder(tokens(9))


def test_guarded_bert_saves_the_same_checkpoint_and_copies(bert, tmp_path):
    bert.save_pretrained(tmp_path)
    loaded = transformers.BertModel.from_pretrained(tmp_path)
    twin = copy.deepcopy(bert)
    assert torch.equal(loaded(tokens(4)).last_hidden_state, twin(tokens(4)).last_hidden_state)
    with pytest.raises(BadIdError, match="position table"):
        twin(tokens(9))


def test_compiled_bert_is_checked_in_one_graph(bert):
    compiled = torch.compile(bert, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(tokens(4)).last_hidden_state, bert(tokens(4)).last_hidden_state)
    with pytest.raises(BadIdError, match="resize_token_embeddings"):
        compiled(tokens(4) + 2)


def test_compiled_bert_names_the_position_table(bert):
    with pytest.raises(BadIdError, match="position table"):
        torch.compile(bert.embeddings, backend="aot_eager", fullgraph=True)(tokens(9), tokens(9) * 0)
    with pytest.raises(BadIdError, match="position table"):
        torch.compile(bert, backend="aot_eager")(tokens(9))


@pytest.mark.parametrize("tensors", ["pt", "np", None])
def test_tokenizer_batch_is_checked(tokenizer, tensors):
    collate = guard_collate({"input_ids": 7}, lambda texts: tokenizer(texts, padding=True, return_tensors=tensors))
    assert isinstance(collate(["hello", "hello world"]), transformers.BatchEncoding)
    tokenizer.add_tokens(["new"])
    with pytest.raises(BadIdError, match=r"input_ids\[1,2\] = 7 "):
        collate(["hello", "hello new"])


def test_labels_of_the_language_model_collator_pass_once_their_sentinel_is_allowed(tokenizer):
    collator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)
    samples = [tokenizer("hello"), tokenizer("hello world")]
    assert guard_collate({"labels": IdRule(7, allow=(-100,))}, collator)(samples)["labels"][0, 3] == -100
    with pytest.raises(BadIdError, match=r"labels\[0,3\] = -100 .*\n.*allow=\(-100,\)"):
        guard_collate({"labels": 7}, collator)(samples)
