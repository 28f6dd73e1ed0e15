"""Writes datasets, and audits many at once so that each vocabulary is loaded once."""

import array
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Dict, List, NamedTuple, Sequence

from benchmarks.evaluation.shapes import Record
from t2t_guard import audit
from t2t_guard.auditor.formats.tfrecord.framing import frame
from t2t_guard.auditor.formats.tfrecord.wire import TAG_1, TAG_2, TAG_3
from t2t_guard.protobuf import encode_field, encode_varint

_varint = lru_cache(maxsize=None)(lambda value: encode_varint(value % 2**64))


class Dataset(NamedTuple):
    writer: str
    text: str
    shape: str
    path: Path
    highest: int
    unknown_share: float  # Of the text's tokens, by the tokenizer itself.


def write_records(folder: Path, records: List[Record], name: str = "train.tfrecord") -> Path:
    """One feature named `tokens` is written as a flat stream."""
    folder.mkdir(parents=True, exist_ok=True)
    if "tokens" in records[0]:
        path, content = folder / "train.bin", array.array("I", records[0]["tokens"]).tobytes()
    else:
        path, content = folder / name, b"".join(frame(_example(record)) for record in records)
    path.write_bytes(content)
    return path


def _example(record: Record) -> bytes:
    entries = []
    for name, ids in record.items():
        feature = encode_field(TAG_3, encode_field(TAG_1, b"".join(map(_varint, ids))))
        entries.append(encode_field(TAG_1, encode_field(TAG_1, name.encode()) + encode_field(TAG_2, feature)))
    return encode_field(TAG_1, b"".join(entries))


def kinds_found(datasets: Sequence[Dataset], vocabulary: Path) -> Dict[Dataset, Dict[str, str]]:
    """Each kind with its worst severity."""
    paths = [str(dataset.path) for dataset in datasets]
    report = audit(paths, vocab_file=str(vocabulary), dtype="uint32", max_findings=10**6)
    if report.status == "incomplete" or len(report.files) != len(paths):
        raise RuntimeError(f"the audit left something unchecked: {report.unchecked[:1]}")
    by_folder = defaultdict(dict)
    for finding in sorted(report.findings, key=lambda finding: finding.severity == "error"):
        by_folder[Path(finding.file).parent][finding.kind] = finding.severity
    return {dataset: by_folder[dataset.path.parent] for dataset in datasets}
