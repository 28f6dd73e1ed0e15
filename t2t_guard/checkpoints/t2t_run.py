"""What a tensor2tensor `output_dir` says about its training, besides the weights."""

import re
from typing import NamedTuple, Optional

from t2t_guard import storage
from t2t_guard.checkpoints import config as configs
from t2t_guard.checkpoints.files import exists
from t2t_guard.checkpoints.headers.common import MAX_HEADER_BYTES, read_json, reading
from t2t_guard.manifest import Manifest, ManifestFeature, parse_manifest, vocabulary_hash

# Guarded training writes it: a manifest without shards, whose features are named as the model sees them.
VOCABULARY_RECORD = "trained_vocabularies.json"
_USUAL_DIVISORS = (1, 8, 16, 32, 64, 128, 256)


class T2TRun(NamedTuple):
    problem: str = ""
    vocab_divisor: Optional[int] = None  # None if hparams.json is gone.
    record: Optional[Manifest] = None

    def model_feature(self, stored: str) -> str:
        """A `_rev` problem feeds the stored targets to the model as its inputs."""
        swap = {"inputs": "targets", "targets": "inputs"} if re.search(r"_rev(_copy)?$", self.problem) else {}
        return swap.get(stored, stored)

    def recorded(self, stored: str) -> Optional[ManifestFeature]:
        """A model with targets alone, such as a mixture's, joins the stored inputs to them."""
        features = self.record.features if self.record else {}
        return features["targets"] if set(features) == {"targets"} else features.get(self.model_feature(stored))

    def rows_for(self, vocab_size: int) -> int:
        return vocab_size + -vocab_size % (self.vocab_divisor or 1)

    def can_restore(self, vocab_size: int, rows: int) -> bool:
        if "multi" in self.problem and rows >= vocab_size:  # A mixture adds rows for its tasks and their labels.
            return True
        divisors = (self.vocab_divisor,) if self.vocab_divisor else _USUAL_DIVISORS
        return any(rows == vocab_size + -vocab_size % divisor for divisor in divisors)


def keeps_its_ids(content: bytes, digest: str, size: int) -> bool:
    """Whether a vocabulary is the one of `size` lines that had this hash, but for lines added at its end."""
    start = b"".join(line + b"\n" for line in content.split(b"\n", size)[:size])
    return digest in (vocabulary_hash(content), vocabulary_hash(start))


def read_run(folder: str) -> T2TRun:
    hparams, flags, record = (storage.join(folder, name) for name in ("hparams.json", "flags.txt", VOCABULARY_RECORD))
    divisor = configs.size(read_json(hparams), "vocab_divisor", 1) if exists(hparams) else None
    with reading(record, ValueError):
        manifest = parse_manifest(storage.read_bytes(record, MAX_HEADER_BYTES)) if exists(record) else None
    if manifest or not exists(flags):
        return T2TRun(manifest.problem if manifest else "", divisor, manifest)
    with reading(flags):
        found = re.search(rb"^--problem=(\w+)", storage.read_bytes(flags, MAX_HEADER_BYTES), re.MULTILINE)
    return T2TRun(found[1].decode() if found else "", divisor)
