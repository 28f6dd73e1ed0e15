"""The folders that the examples in the README and the docs audit."""

import random

from tests.checkpoints.samples import BERT, BERT_CONFIG, write_model
from tests.support.records import write, write_vocab
from tests.support.stores import write_jsonl, write_megatron

EOS, BOS = 3, 2


def write_examples(folder):
    chance = random.Random(0)

    def words():
        return [chance.randrange(5, 100) for _ in range(chance.randrange(4, 12))]

    def chats(name, labels_of, ids_of=lambda ids: ids):
        rows = [ids_of([BOS, *words(), EOS]) for _ in range(200)]
        (folder / name).mkdir()
        write_jsonl(folder / name / "train.jsonl", [{"input_ids": ids, "labels": labels_of(ids)} for ids in rows])

    write(folder / "data/p-train-00000-of-00001", [[*words()[:4], 1, *[-1] * 3 * (n == 27)] for n in range(100)])
    write_vocab(folder / "data")
    write_model(folder / "model", BERT, BERT_CONFIG, tokens=100)
    write_model(folder / "grown", BERT, BERT_CONFIG, tokens=102)
    chats("tokenized", list, lambda ids: [*ids[:2], 101, *ids[2:]])
    chats("masked", lambda ids: [-100] * len(ids))
    chats("endless", lambda ids: [-100, -100, *ids[2:-1], -100])
    (folder / "corpus").mkdir()
    write_megatron(folder / "corpus/web_text_document.bin", [{"tokens": [*words(), EOS]} for _ in range(200)])
