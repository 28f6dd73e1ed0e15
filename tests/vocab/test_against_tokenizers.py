"""Sizes and text, held to published tokenizers and to the libraries that read them."""

import json
import random
import shutil
from pathlib import Path

import pytest

from t2t_guard.errors import AuditError
from t2t_guard.vocab import read_vocabulary
from tests.support.installed import import_or_skip

sentencepiece = import_or_skip("sentencepiece")
tokenizers = import_or_skip("tokenizers")
transformers = import_or_skip("transformers")
huggingface_hub = import_or_skip("huggingface_hub")

BERT, GPT2, T5 = "google-bert/bert-base-uncased", "openai-community/gpt2", "google-t5/t5-small"
ROBERTA, XLM_R = "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"
CHAT, MPNET = "HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-mpnet-base-v2"
OWN_FILES = {BERT: ["vocab.txt"], GPT2: ["vocab.json", "merges.txt"], T5: ["spiece.model"]}
SENTENCES = ["Unaffordable cafés, isn't it?", "Tokenization of 3.14 and 語 😀\n  twice."]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Copies, so that whatever else the hub's cache holds does not lie beside the files."""
    folders = {}
    for model, own_files in OWN_FILES.items():
        folders[model] = tmp_path_factory.mktemp("model")
        for name in [*own_files, "tokenizer.json", "tokenizer_config.json", "config.json"]:
            shutil.copyfile(huggingface_hub.hf_hub_download(model, name), folders[model] / name)
    return folders


def read(folder, name):
    return read_vocabulary(str(folder / name))


@pytest.mark.parametrize(("model", "size"), [(BERT, 30522), (GPT2, 50257), (T5, 32100)])
def test_each_file_of_a_tokenizer_gives_its_size_and_its_text(folders, model, size):
    folder = folders[model]
    real = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert len(transformers.AutoTokenizer.from_pretrained(folder)) == size
    generator = random.Random(0)
    sequences = [real.encode(text).ids for text in SENTENCES]
    sequences += [generator.choices(range(size), k=8) for _ in range(2000)]
    for name in ("tokenizer.json", OWN_FILES[model][0]):
        vocabulary = read(folder, name)
        assert vocabulary.size == size
        for ids in sequences:
            assert vocabulary.decode(ids) == real.decode(ids, skip_special_tokens=False)


@pytest.mark.parametrize("model", OWN_FILES)
def test_a_configuration_gives_the_rows_of_the_models_table(folders, model):
    rows = transformers.AutoConfig.from_pretrained(folders[model]).vocab_size
    assert read(folders[model], "config.json").size == rows


@pytest.mark.parametrize("model", [BERT, GPT2])
def test_files_that_agree_need_no_note(folders, model):
    names = [OWN_FILES[model][0], "tokenizer.json", "config.json"]
    assert [read(folders[model], name).note for name in names] == [None, None, None]


def test_each_t5_file_says_which_size_was_used(folders):
    table = "the model's table in config.json has 32,128 rows."
    assert [read(folders[T5], name).note for name in ("tokenizer.json", "spiece.model", "config.json")] == [
        f"Used the 32,100 ids of tokenizer.json; {table}",
        f"Used the 32,100 ids of spiece.model, counting 100 added by tokenizer.json; {table}",
        "Used the 32,128 ids of config.json; the tokenizer in tokenizer.json has 32,100.",
    ]


def test_t5s_model_alone_has_the_size_that_sentencepiece_gives(folders, tmp_path):
    path = shutil.copy(folders[T5] / "spiece.model", tmp_path)
    vocabulary = read_vocabulary(path)
    assert vocabulary.size == sentencepiece.SentencePieceProcessor(model_file=path).vocab_size() == 32000
    assert "--vocab_size 32100" in vocabulary.note


@pytest.mark.parametrize("model", OWN_FILES)
def test_tokens_added_and_saved_by_transformers_count(folders, tmp_path, model):
    real = transformers.AutoTokenizer.from_pretrained(folders[model])
    real.add_tokens(["<first>", "<second>"])
    real.save_pretrained(tmp_path)
    shutil.copy(folders[model] / OWN_FILES[model][0], tmp_path)
    for name in ("tokenizer.json", OWN_FILES[model][0]):
        vocabulary = read(tmp_path, name)
        assert (vocabulary.size, vocabulary.decode([len(real) - 1])) == (len(real), "<second>")


@pytest.mark.parametrize(("model", "name"), [(GPT2, "merges.txt"), (BERT, "tokenizer_config.json")])
def test_the_other_files_of_a_tokenizer_are_refused(folders, model, name):
    with pytest.raises(AuditError, match=name):
        read(folders[model], name)


@pytest.mark.parametrize(
    "options",
    [
        {"model_type": "unigram"},
        {"model_type": "unigram", "pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, "eos_piece": "STOP"},
        {"model_type": "bpe", "byte_fallback": True},
        {"model_type": "char", "user_defined_symbols": ["<sep>", "\n", "\t", "x" * 200]},
        {"model_type": "unigram", "vocabulary_output_piece_score": False},
    ],
)
def test_both_files_of_a_trained_sentencepiece_model_agree_with_it(tmp_path, options):
    corpus = [*Path(json.__file__).read_text(encoding="utf-8").splitlines(), *SENTENCES]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(corpus),
        model_prefix=str(tmp_path / "m"),
        vocab_size=400,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    real = sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / "m.model"))
    ids = real.encode("an object, café 語" if options.get("byte_fallback") else "an object")
    for name in ("m.model", "m.vocab"):
        vocabulary = read(tmp_path, name)
        assert (vocabulary.size, vocabulary.decode(ids)) == (real.vocab_size(), real.decode(ids))
    stated = [None if id_ < 0 else id_ for id_ in (real.pad_id(), real.eos_id(), real.bos_id(), real.unk_id())]
    assert list(read(tmp_path, "m.model").special[:4]) == stated


def download(model, folder, *patterns):
    source = Path(huggingface_hub.snapshot_download(model, allow_patterns=list(patterns)))
    for path in (path for pattern in patterns for path in source.glob(pattern)):
        shutil.copyfile(path, folder / path.name)


@pytest.mark.parametrize("model", [BERT, GPT2, T5, ROBERTA, CHAT, MPNET])
def test_special_ids_are_those_that_transformers_reports(tmp_path, model):
    download(model, tmp_path, "tokenizer*.json", "special_tokens_map.json", "config.json", "vocab.*", "spiece.model")
    real = transformers.AutoTokenizer.from_pretrained(tmp_path)
    eos, bos = (real.sep_token_id, real.cls_token_id) if model == BERT else (real.eos_token_id, real.bos_token_id)
    unknown = None if real.unk_token == "<|endoftext|>" else real.unk_token_id
    names = [
        name for name in ("", "vocab.txt", "vocab.json", "spiece.model", "config.json") if (tmp_path / name).exists()
    ]
    for name in names:
        special = read(tmp_path, name).special
        assert special[:4] == (real.pad_token_id, eos, bos, unknown)
        assert set(real.all_special_ids) <= special.all
        assert len(special.all) < len(real.all_special_ids) + 20


@pytest.mark.parametrize("model", OWN_FILES)
def test_special_tokens_named_only_in_the_settings_get_the_ids_that_transformers_gives(folders, tmp_path, model):
    shutil.copytree(folders[model], tmp_path, dirs_exist_ok=True)
    settings = json.loads((tmp_path / "tokenizer_config.json").read_text())
    settings.update(pad_token="<p>", bos_token="<b>", mask_token="<m>")
    settings.setdefault("additional_special_tokens", []).append("<x>")
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    real, vocabulary = transformers.AutoTokenizer.from_pretrained(tmp_path), read(tmp_path, "")
    assert (vocabulary.size, vocabulary.special.pad) == (len(real), real.pad_token_id)
    assert vocabulary.tokens[len(real) - 1] == real.convert_ids_to_tokens(len(real) - 1)


def test_a_gap_among_added_tokens_is_noted_with_the_size_that_the_library_has(folders, tmp_path):
    document = json.loads((folders[BERT] / "tokenizer.json").read_text(encoding="utf-8"))
    document["added_tokens"].append({**document["added_tokens"][0], "id": 30530, "content": "<x>"})
    (tmp_path / "tokenizer.json").write_text(json.dumps(document))
    real = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert f"has only {real.token_to_id('<x>') + 1:,}" in read(tmp_path, "").note


def test_xlm_rs_model_alone_says_that_transformers_has_other_ids(tmp_path):
    download(XLM_R, tmp_path, "sentencepiece.bpe.model")
    vocabulary = read(tmp_path, "")
    assert vocabulary.size == 250_000
    assert "other ids and add tokens (XLM-R has 2 more)" in vocabulary.note
