"""The good files that other people's tools wrote, where ../shared has them."""

import json
from pathlib import Path
from typing import Dict, Iterator, Tuple

from benchmarks.evaluation.writers import Writer
from benchmarks.timing import REPOSITORY

SHARED = REPOSITORY.parent / "shared"
WMT_VOCABULARY = SHARED / "data/t2t-wmt32k/vocab.translate_ende_wmt32k.32768.subwords"
_WRITER_OF_SIZE = {50257: "gpt2", 250002: "xlm-r"}
# Every id of these is in range, yet the first is wrapped, and the others are caches beside faulty data.
_NOT_GOOD = ("uint16_wrapped", "with_caches")


def good_files(writers: Dict[str, Writer]) -> Iterator[Tuple[Path, Dict[str, object]]]:
    """Each with the keywords that give its bound."""
    if not SHARED.exists():
        return
    yield WMT_VOCABULARY.parent, {}
    yield SHARED / "data/bert-pretrain", {"vocab_file": str(writers["bert-uncased"].path)}
    yield SHARED / "data/deepconsensus-gzip", {}
    yield SHARED / "data/gdmix-sequence", {"features": ["per_member_indices"], "vocab_size": 100}
    for truth in sorted(SHARED.glob("stores/*/truth.json")):
        for name, case in json.loads(truth.read_text())["cases"].items():
            if any(feature.get("bad_ids") for feature in case["features"].values()) or name.startswith(_NOT_GOOD):
                continue
            writer = writers.get(_WRITER_OF_SIZE.get(case["vocab_size"], ""))
            bound = {"vocab_file": str(writer.path)} if writer else {"vocab_size": case["vocab_size"]}
            yield truth.parent / name, {**bound, "dtype": "uint16" if truth.parent.name == "nanogpt" else None}
