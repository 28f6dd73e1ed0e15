"""The tokenizers that write the data, each through its own library."""

import json
import shutil
import subprocess
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence

import huggingface_hub
import sentencepiece
import tokenizers

Ids = List[int]
_BUILT_SIZE = 8000
_FILES = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "vocab.txt", "spiece.model"]
_BERT = {"pad": "[PAD]", "eos": "[SEP]", "bos": "[CLS]", "unknown": "[UNK]", "mask": "[MASK]"}
_ROBERTA = {"pad": "<pad>", "eos": "</s>", "bos": "<s>", "unknown": "<unk>", "mask": "<mask>"}
_T5 = {"pad": "<pad>", "eos": "</s>", "unknown": "<unk>", "sentinel": "<extra_id_0>"}
_PUBLISHED = {
    "gpt2": ("openai-community/gpt2", "BPE", {"eos": "<|endoftext|>"}),
    "bert-uncased": ("google-bert/bert-base-uncased", "WordPiece", _BERT),
    "t5": ("google-t5/t5-small", "Unigram", _T5),
    "roberta": ("FacebookAI/roberta-base", "BPE", _ROBERTA),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "BPE", {"eos": "<|im_end|>", "bos": "<|im_start|>"}),
    "whisper": ("openai/whisper-tiny", "BPE", {"eos": "<|endoftext|>"}),
    "bert-cased": ("google-bert/bert-base-cased", "WordPiece", _BERT),
    "bert-multilingual": ("google-bert/bert-base-multilingual-cased", "WordPiece", _BERT),
    "mpnet": ("sentence-transformers/all-mpnet-base-v2", "WordPiece", {**_ROBERTA, "unknown": "[UNK]"}),
    "xlm-r": ("FacebookAI/xlm-roberta-base", "Unigram", _ROBERTA),
}
PUBLISHED = tuple(_PUBLISHED)
BUILT = ("subwords", "sentencepiece-bpe", "sentencepiece-unigram", "byte-bpe", "wordpiece")


class Writer(NamedTuple):
    name: str
    family: str
    path: Path  # What the audit is given as --vocab_file.
    size: int
    encode: Callable[[str], Ids]  # Adds no special token.
    eos: int
    pad: Optional[int] = None
    bos: Optional[int] = None
    unknown: Optional[int] = None
    mask: Optional[int] = None
    sentinel: Optional[int] = None  # The first. They count down.
    encode_at_random: Optional[Callable[[str], Ids]] = None


def published(name: str, root: Path) -> Writer:
    model, family, special = _PUBLISHED[name]
    folder = root / name
    shutil.copytree(huggingface_hub.snapshot_download(model, allow_patterns=_FILES), folder, dirs_exist_ok=True)
    writer = _from_tokenizer(name, family, folder / "tokenizer.json", special)
    if name != "bert-cased":
        return writer
    # One BERT is read as the original was shipped: a list of tokens, and nothing else.
    (root / "bert-cased-list").mkdir(exist_ok=True)
    return writer._replace(path=Path(shutil.copy(folder / "vocab.txt", root / "bert-cased-list")))


def _from_tokenizer(name: str, family: str, path: Path, special: Dict[str, str]) -> Writer:
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    encode = _cached(lambda text: tokenizer.encode(text, add_special_tokens=False).ids)
    ids = {role: tokenizer.token_to_id(token) for role, token in special.items()}
    return Writer(name, family, path, tokenizer.get_vocab_size(), encode, **ids)


def _cached(encode: Callable[[str], Ids]) -> Callable[[str], Ids]:
    remembered = lru_cache(maxsize=None)(encode)
    return lambda text: list(remembered(text))


class Subwords:
    """tensor2tensor's encoder, in another Python."""

    def __init__(self, python: str) -> None:
        command = [python, "-m", "benchmarks.evaluation.subword_server"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, path: Path, **request: Any) -> Ids:
        print(json.dumps({"path": str(path), **request}), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def writer(self, name: str, path: Path) -> Writer:
        size = path.read_bytes().count(b"\n")
        return Writer(name, "tensor2tensor", path, size, _cached(lambda text: self.ask(path, text=text)), eos=1, pad=0)

    def close(self) -> None:
        self._process.communicate()


def built(name: str, corpus: Sequence[str], folder: Path, subwords: Subwords) -> Writer:
    """Trained on `corpus` by its own library."""
    folder.mkdir(parents=True, exist_ok=True)
    if name == "subwords":
        subwords.ask(folder / "vocab.subwords", corpus=corpus)
        return subwords.writer(name, folder / "vocab.subwords")
    if name == "byte-bpe":
        tokenizer = tokenizers.ByteLevelBPETokenizer()
        tokenizer.train_from_iterator(corpus, _BUILT_SIZE, show_progress=False, special_tokens=["<pad>", "</s>"])
        tokenizer.save(str(folder / "tokenizer.json"))
        return _from_tokenizer(name, "BPE", folder / "tokenizer.json", {"pad": "<pad>", "eos": "</s>"})
    if name == "wordpiece":
        tokenizer = tokenizers.BertWordPieceTokenizer(lowercase=False)
        tokenizer.train_from_iterator(corpus, _BUILT_SIZE, limit_alphabet=2000, show_progress=False)
        tokenizer.save(str(folder / "tokenizer.json"))
        return _from_tokenizer(name, "WordPiece", folder / "tokenizer.json", _BERT)
    train = partial(sentencepiece.SentencePieceTrainer.train, vocab_size=_BUILT_SIZE, num_threads=1, minloglevel=2)
    # The first has the settings of Llama's tokenizer.
    as_llama = {"byte_fallback": True, "split_digits": True, "allow_whitespace_only_pieces": True}
    as_llama.update(normalization_rule_name="identity", remove_extra_whitespaces=False, model_type="bpe")
    family, options = ("BPE", as_llama) if name == "sentencepiece-bpe" else ("Unigram", {})
    train(sentence_iterator=iter(corpus), model_prefix=str(folder / "pieces"), **options)
    model = sentencepiece.SentencePieceProcessor(model_file=str(folder / "pieces.model"))
    sentencepiece.set_random_generator_seed(0)
    writer = Writer(name, family, folder / "pieces.model", len(model), _cached(model.encode), eos=2, bos=1, unknown=0)
    return writer._replace(encode_at_random=partial(model.encode, enable_sampling=True, alpha=0.1, nbest_size=-1))
