"""TFRecord's side of the interface in ../base.py."""

from typing import Collection, Optional, Sequence

from t2t_guard import storage
from t2t_guard.auditor.formats import file_names
from t2t_guard.auditor.formats.base import Format, OnRead, Part, Shard
from t2t_guard.auditor.formats.tfrecord.engine import new_scanner
from t2t_guard.auditor.formats.tfrecord.framing import HEADER_BYTES, payload_length
from t2t_guard.auditor.formats.tfrecord.inflate import HEAD_BYTES, inflated_head
from t2t_guard.auditor.formats.tfrecord.read import read_record
from t2t_guard.auditor.formats.tfrecord.rewrite import rewrite_shard
from t2t_guard.auditor.formats.tfrecord.walk import Listener, Walk
from t2t_guard.auditor.formats.tfrecord.window import CHUNK_BYTES, SMALL_CHUNK_BYTES
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import FileScan


class TFRecord(Format):
    name = "tfrecord"

    def claims(self, folder: str, entry: storage.Entry, problems: Collection[str]) -> bool:
        if file_names.is_named_like_shard(entry.name) and not file_names.is_sidecar(entry.name):
            return True
        if entry.kind in (storage.Kind.SPECIAL, storage.Kind.DANGLING) or file_names.is_companion(entry.name):
            return False
        head = inflated_head(storage.read_head(storage.join(folder, entry.name), HEAD_BYTES))
        return payload_length(head) is not None and b"brain.Event:" not in head[:64]

    def split(self, shard: Shard, count: int) -> Sequence[Part]:
        if payload_length(storage.read_head(shard.path, HEADER_BYTES)) is None:
            return ()
        # The last part has no end, so that a file that has grown since it was listed is read in full.
        edges = [*(shard.size * i // count for i in range(count)), 2**62]
        return list(zip(edges, edges[1:]))

    def scan(self, shard: Shard, part: Optional[Part], spec: ScanSpec, on_read: OnRead) -> Optional[FileScan]:
        chunk = SMALL_CHUNK_BYTES if storage.is_url(shard.path) else CHUNK_BYTES  # A URL has its own buffers.
        with storage.open_file(shard.path) as raw:
            walk = Walk(raw, new_scanner(spec), Listener(on_read, part[0] if part else 0), spec.max_findings, chunk)
            return walk.part(*part) if part else walk.whole()

    read = staticmethod(read_record)
    rewrite = staticmethod(rewrite_shard)
