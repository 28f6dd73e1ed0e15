#!/usr/bin/env python3
"""Regenerates docs/report.png and docs/learned.png from made-up data. Needs chromium on PATH."""

import os
import random
import re
import sys
import tempfile
from pathlib import Path
from typing import List

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from t2t_guard import audit  # noqa: E402
from tests.auditor.output.page.browser import chromium  # noqa: E402
from tests.support import tfr  # noqa: E402

VOCAB_SIZE, SHARDS, RECORDS_PER_SHARD = 8192, 24, 400
LEAKS_BY_SHARD = {9: 7, 10: 12, 11: 4}
SENTENCE = "the night train leaves for the coast at nine"
WORDS = list(dict.fromkeys(SENTENCE.split()))
FIRST_WORD, EOS = 2, 1
CHAT_LENGTH = 40
CHATS = [
    (f"<|user|> {question}<|end|><|assistant|>", f" {answer}<|end|>")
    for question, answer in [
        (
            "When does the night train leave?",
            "It leaves at nine, from the second platform, and reaches the coast by dawn.",
        ),
        ("Can I bring a bicycle?", "Yes, if you book a place for it."),
        ("Is there a dining car on board?", "No, but a trolley comes round with tea and sandwiches."),
    ]
]


def random_ids(chance: random.Random) -> List[int]:
    """Small ids are common and large ones rare, as in a vocabulary sorted by frequency."""
    length = 3 + int(chance.gammavariate(3, 7))
    return [int(2 * (VOCAB_SIZE / 2) ** chance.random()) for _ in range(length)] + [EOS]


def write_data(folder: Path) -> None:
    chance = random.Random(0)
    entries = ["<pad>", "<EOS>", *WORDS]
    entries += [f"word{number}" for number in range(len(entries), VOCAB_SIZE)]
    folder.mkdir()
    (folder / "vocab.timetables.8192.subwords").write_text("".join(f"'{entry}_'\n" for entry in entries))
    sentence = [FIRST_WORD + WORDS.index(word) for word in SENTENCE.split()]
    for shard in range(SHARDS):
        examples = [{"inputs": random_ids(chance), "targets": random_ids(chance)} for _ in range(RECORDS_PER_SHARD)]
        for example in chance.sample(examples, LEAKS_BY_SHARD.get(shard, 0)):
            example["inputs"] = [*sentence, *[-1] * chance.randint(2, 4), EOS]
        records = b"".join(tfr.frame(tfr.example(example)) for example in examples)
        (folder / f"timetables-train-{shard:05}-of-{SHARDS:05}").write_bytes(records)


def write_chats(folder: Path) -> None:
    """Each word is a token, which starts with SentencePiece's mark for a space."""
    split = [[re.findall(r"<\|\w+\|>|\u2581?\w+|\S", turn.replace(" ", "\u2581")) for turn in chat] for chat in CHATS]
    tokens = list(dict.fromkeys(["<pad>", "<|endoftext|>", *(t for chat in split for turn in chat for t in turn)]))
    folder.mkdir()
    (folder / "vocab.txt").write_text("".join(f"{token}\n" for token in tokens), "utf-8")
    records = []
    for prompt, answer in ([list(map(tokens.index, turn)) for turn in chat] for chat in split):
        padding = CHAT_LENGTH - len(prompt + answer)
        labels = [-100] * len(prompt) + answer + [-100] * padding
        records.append(tfr.frame(tfr.example({"input_ids": prompt + answer + [0] * padding, "labels": labels})))
    (folder / "chats-train.tfrecord").write_bytes(b"".join(records))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as tab:
        os.chdir(folder)  # So that the page shows relative paths.
        write_data(Path("data"))
        audit("data", html="report.html", max_findings=2)
        tab.open(Path("report.html").resolve(), width=1000)
        height = tab.boxes("#findings .card")[0]["bottom"] + 8
        (ROOT / "docs/report.png").write_bytes(tab.screenshot(height))
        write_chats(Path("chats"))
        audit("chats", vocab_file="chats/vocab.txt", html="chats.html")
        tab.open(Path("chats.html").resolve(), width=900)
        (box,) = tab.boxes("#samples")
        (ROOT / "docs/learned.png").write_bytes(tab.screenshot(box["bottom"] - box["top"] + 24, top=box["top"] - 12))
        os.chdir(ROOT)


if __name__ == "__main__":
    main()
