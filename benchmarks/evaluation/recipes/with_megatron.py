"""Megatron's GPTDataset, whose labels are already shifted."""

import os
from types import SimpleNamespace
from typing import Iterator

import numpy as np
import torch
from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
from megatron.core.datasets.indexed_dataset import IndexedDataset, IndexedDatasetBuilder
from megatron.core.datasets.utils import Split

from benchmarks.evaluation.recipes.recipe import Job, Recipe, rows_of, serve


def recipes(job: Job) -> Iterator[Recipe]:
    for tokenizer, documents in job["documents"].items():
        prefix, eod = os.path.join(job["folder"], f"megatron-{tokenizer}"), documents[0][-1]
        builder = IndexedDatasetBuilder(prefix + ".bin")
        for ids in documents:
            builder.add_document(torch.tensor(ids), [len(ids)])
        builder.finalize(prefix + ".idx")
        for masks_eod in (False, True):
            config = GPTDatasetConfig(
                random_seed=0,
                sequence_length=128,
                blend=([prefix], None),
                split="1,0,0",
                tokenizer=SimpleNamespace(eod=eod, vocab_size=2**17, unique_identifiers={"name": tokenizer}),
                reset_position_ids=masks_eod,
                reset_attention_mask=False,
                eod_mask_loss=masks_eod,
                create_attention_mask=False,
            )
            every = np.arange(len(documents), dtype=np.int32)
            dataset = GPTDataset(IndexedDataset(prefix), prefix, every, None, Split.train, config)
            yield Recipe(
                "Megatron" + ", with no loss after an EOD" * masks_eod,
                tokenizer,
                list(map(rows_of, torch.utils.data.DataLoader(dataset, 8, drop_last=True))),
                {"eos": eod},
                {"vocab_file": job["tokenizers"][tokenizer]},
                is_collated=True,
                text="tokens",
                labels="labels",
                shift=1,
                loss_mask="loss_mask",
                is_packed=True,
            )


if __name__ == "__main__":
    serve(recipes)
