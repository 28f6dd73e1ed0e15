import random

from t2t_guard import audit
from tests.support.records import write

SHARD = "p-train-00000-of-00001"
PAD, EOS, BOS, UNK, TURN = range(5)
WITH_PAD = ["<pad>", "</s>", "<s>", "<unk>", "<|eot_id|>"]
WITHOUT_PAD = ["w0", "</s>", "<s>", "<unk>"]


def report_on(folder, records, vocabulary=None, **settings):
    """A vocabulary that is named for the problem needs no flag."""
    write(folder / SHARD, records)
    return audit(str(folder), vocab_file=vocabulary and str(vocabulary), **settings)


def signs(folder, records, vocabulary=None):
    report = report_on(folder, records, vocabulary)
    return {finding.kind: finding for finding in report.findings}


def word_list(path, reserved, size=100):
    path.write_text("".join(f"{word}\n" for word in [*reserved, *(f"w{n}" for n in range(len(reserved), size))]))
    return path


def fill(ids, value, length=20):
    return [*ids, *[value] * (length - len(ids))]


def padded(ids, pad):
    return {"input_ids": fill(ids, pad), "attention_mask": fill([1] * len(ids), 0)}


def chat(answer, limit=None):
    prompt = [BOS, 7, *answer[:3], TURN, 8]
    return {"input_ids": [*prompt, *answer, TURN][:limit], "labels": [*[-100] * len(prompt), *answer, TURN][:limit]}


def sentences(count=40, low=10, high=100, seed=0):
    generator = random.Random(seed)
    return [generator.choices(range(low, high), k=generator.randrange(4, 16)) for _ in range(count)]
