"""What it costs to audit data in memory: a dataset, a loader and a trainer. It needs PyTorch, datasets and TRL."""

import argparse
import sys
from pathlib import Path
from typing import Any, Dict, List

import numpy as np

from benchmarks.timing import WORK, Contestant, Target, Work, race, ratio, report

VOCAB_SIZE, MEAN_LENGTH, BATCH_SIZE = 32_000, 512, 16
_BYTES_PER_ID = 13  # datasets stores ids as int32, a mask as int8, and labels as int64.
_FLAGS: Dict[str, Any] = {"vocab_size": VOCAB_SIZE, "pad_id": 0, "eos_id": 1}


def write_dataset(folder: Path, megabytes: int) -> None:
    import datasets
    import pyarrow as pa

    datasets.disable_progress_bars()
    random = np.random.RandomState(0)
    offsets = np.append(0, np.cumsum(random.randint(64, 2 * MEAN_LENGTH - 64, 1000))).astype(np.int32)
    ids = random.randint(2, VOCAB_SIZE, offsets[-1])
    ids[offsets[1:] - 1] = 1
    labels = ids.copy()
    labels[(offsets[:-1, None] + np.arange(32)).ravel()] = -100
    columns = {"input_ids": ids.astype(np.int32), "attention_mask": np.ones(len(ids), np.int8), "labels": labels}
    table = pa.table({name: pa.ListArray.from_arrays(offsets, values) for name, values in columns.items()})
    copies = max(1, megabytes * 10**6 // (len(ids) * _BYTES_PER_ID))
    datasets.Dataset(pa.concat_tables([table] * copies), fingerprint="chats").save_to_disk(folder)


def _load(folder: str) -> Any:
    import datasets

    datasets.disable_progress_bars()
    return datasets.load_from_disk(folder)


def _audited(source: Any, **keywords: Any) -> int:
    from t2t_guard import audit

    found = audit(source, **keywords)
    assert found.ok, found
    return found.records


def min_max(folder: str) -> Work:
    import pyarrow.compute as pc

    table = _load(folder).data.table

    def work() -> int:
        for column in table.columns:
            pc.min_max(pc.list_flatten(column))
        return len(table)

    return work


def audit_dataset(folder: str) -> Work:
    dataset = _load(folder)
    return lambda: _audited(dataset, **_FLAGS)


def _loader(folder: str, rows: int) -> Any:
    import torch

    def collate(records: List[Dict[str, Any]]) -> Dict[str, Any]:
        fillers = {"input_ids": 0, "attention_mask": 0, "labels": -100}
        pad = torch.nn.utils.rnn.pad_sequence
        return {name: pad([one[name] for one in records], True, filler) for name, filler in fillers.items()}

    dataset = _load(folder).with_format("torch")
    return torch.utils.data.DataLoader(dataset.take(min(rows, len(dataset))), BATCH_SIZE, True, collate_fn=collate)


def iterate_loader(folder: str, rows: int) -> Work:
    loader = _loader(folder, rows)
    return lambda: sum(len(batch["input_ids"]) for batch in loader)


def audit_loader(folder: str, rows: int) -> Work:
    loader = _loader(folder, rows)
    return lambda: _audited(loader, **_FLAGS)


def _trainer_maker(count: int) -> Any:
    import datasets
    import trl

    from tests.objects.tiny_models import llama, make_tokenizer, turns

    datasets.disable_progress_bars()
    rounds = [turns(role, count, seed) for seed, role in enumerate(("user", "assistant") * 4)]
    chats = datasets.Dataset.from_dict({"messages": [[turn for (turn,) in chat] for chat in zip(*rounds)]})
    settings = trl.SFTConfig(str(WORK / "trainer"), use_cpu=True, bf16=False, report_to=[])
    return lambda: trl.SFTTrainer(llama(), settings, train_dataset=chats, processing_class=make_tokenizer())


def tokenise(count: int) -> Work:
    make = _trainer_maker(count)
    return lambda: len(make().train_dataset)


def audit_trainer(count: int) -> Work:
    trainer = _trainer_maker(count)()
    return lambda: _audited(trainer) and None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=20_000, help="that the loader gives")
    parser.add_argument("--chats", type=int, default=100_000, help="0 leaves the trainer out")
    args = parser.parse_args()
    folder = WORK / f"objects-{args.megabytes}"
    if not (folder / "state.json").exists():
        write_dataset(folder, args.megabytes)

    def compared(title: str, peer: Any, own: Any, arguments: Any, limit: float, peer_rounds: Any = None) -> Target:
        contestants = [
            Contestant(work.__name__, f"benchmarks.objects:{work.__name__}", arguments, rounds=rounds)
            for work, rounds in ((peer, peer_rounds), (own, None))
        ]
        files = sorted(folder.glob("*.arrow")) if peer is min_max else ()
        theirs, ours = race(title, contestants, 9, files).values()
        return Target(f"{own.__name__} over {peer.__name__}", ratio(ours.cpu, theirs.cpu), at_most=limit)

    targets = [
        compared("A dataset", min_max, audit_dataset, [folder], 2),
        compared("A loader", iterate_loader, audit_loader, [folder, args.rows], 1.2),
    ]
    if args.chats:
        targets.append(compared(f"A trainer with {args.chats:,} chats", tokenise, audit_trainer, [args.chats], 0.1, 1))
    return report(targets)


if __name__ == "__main__":
    sys.exit(main())
