"""Small vocabularies with the special ids of well-known tokenizers."""

import json
from typing import NamedTuple, Optional

from tests.support.records import write


class Family(NamedTuple):
    file: str
    specials: dict
    pad: Optional[int]
    eos: int
    bos: Optional[int] = None
    unknown: Optional[int] = None

    def write(self, folder, size=200):
        tokens = [self.specials.get(id_, f"w{id_}") for id_ in range(size)]
        if not self.file.endswith(".json"):
            return write(folder / self.file, "".join(f"{token}\n" for token in tokens).encode())
        added = [{"id": id_, "content": token, "special": True} for id_, token in self.specials.items()]
        model = {"type": "WordLevel", "vocab": {token: id_ for id_, token in enumerate(tokens)}}
        return write(folder / self.file, json.dumps({"added_tokens": added, "model": model}).encode())


T2T = Family("vocab.p.tokens", {0: "<pad>", 1: "<EOS>"}, 0, 1)
BERT = Family("vocab.txt", {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]"}, 0, 102, 101, 100)
ROBERTA = Family("tokenizer.json", {0: "<s>", 1: "<pad>", 2: "</s>", 3: "<unk>"}, 1, 2, 0, 3)
T5 = Family("tokenizer.json", {0: "<pad>", 1: "</s>", 2: "<unk>"}, 0, 1, None, 2)
GPT2 = Family("tokenizer.json", {199: "<|endoftext|>"}, None, 199)
