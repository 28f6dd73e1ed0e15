"""TFRecord's side of the interface in ../base.py."""

import io
import re
from typing import Iterator, Optional, Sequence

from t2t_guard import storage
from t2t_guard.auditor.formats import file_names, signatures
from t2t_guard.auditor.formats.base import Claim, Destination, Format, OnRead, Part, Shard
from t2t_guard.auditor.formats.listing import Listing, families
from t2t_guard.auditor.formats.tfrecord.describe import described, with_remarks
from t2t_guard.auditor.formats.tfrecord.engine import new_scanner, scan_files
from t2t_guard.auditor.formats.tfrecord.framing import HEADER_BYTES, payload_length
from t2t_guard.auditor.formats.tfrecord.inflate import inflated_head
from t2t_guard.auditor.formats.tfrecord.read import read_record
from t2t_guard.auditor.formats.tfrecord.sample import LandmarkListener, sample_records
from t2t_guard.auditor.formats.tfrecord.snappy import is_snappy
from t2t_guard.auditor.formats.tfrecord.walk import Walk
from t2t_guard.auditor.formats.tfrecord.window import CHUNK_BYTES, SMALL_CHUNK_BYTES
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.auditor.results.tally import FileScan


class TFRecord(Format):
    name = "tfrecord"
    small_bytes = 2**18

    def claim(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        candidates = (name for name in names if listing.picks_one or not file_names.is_tensorboard_log(name))
        found = {
            listing.path_of(family[0]): [self.shard(listing, name) for name in family]
            for family in families(name for name in candidates if listing.entries[name].kind is not storage.Kind.FOLDER)
            if any(_begins_with_record(listing.head(name), listing.picks_one) for name in family)
        }
        for shards, read in zip(
            found.values(), storage.for_each(lambda path: described(self, listing, found[path]), list(found))
        ):
            yield from shards if isinstance(read, OSError) else read

    def claim_by_name(self, listing: Listing, names: Sequence[str]) -> Iterator[Claim]:
        for name in names:
            parsed = file_names.parse_name(name, listing.problems)
            is_read_by_training = parsed.is_t2t and parsed.dataset in listing.problems  # Whatever it is.
            if not is_read_by_training and listing.entries[name].kind is storage.Kind.FOLDER:
                continue
            is_named_so = is_read_by_training or file_names.has_tfrecord_extension(name)
            if is_named_so or file_names.is_numbered_without_extension(name):
                head = inflated_head(listing.head(name))
                is_plain_text = head and signatures.identify(head) == "a text file"
                if not signatures.is_token_store(head) and (is_named_so or not is_plain_text):
                    yield self.shard(listing, name)
            elif _has_later_record(listing.head(name)) and not file_names.is_tensorboard_log(name):
                yield self.shard(listing, name)

    def split(self, shard: Shard, count: int) -> Sequence[Part]:
        if payload_length(storage.read_head(shard.path, HEADER_BYTES)) is None:
            return ()
        # The last part has no end, so that a file that has grown since it was listed is read in full.
        edges = [*(shard.size * i // count for i in range(count)), 2**62]
        return list(zip(edges, edges[1:]))

    def scan(self, shard: Shard, part: Optional[Part], spec: ScanSpec, on_read: OnRead) -> Optional[FileScan]:
        is_small = not (part or shard.packings) and 0 < shard.size < self.small_bytes
        content = storage.read_listed(shard.path, shard.size) if is_small else None
        if content:  # For a small, intact file, a walk would be most of the work.
            scanner = new_scanner(spec)
            used, records = scanner.scan(memoryview(content), shard.size, 0, 0)
            if used == shard.size:
                on_read(used)
                return FileScan(records, scanner.tally(), {}, end=used)
            if spec.finder:
                spec.finder.clear()
        chunk = SMALL_CHUNK_BYTES if storage.is_url(shard.path) else CHUNK_BYTES  # A URL has its own buffers.
        chunk = min(chunk, 4096 + 4 * shard.size)  # Clearing a whole chunk would cost more than a small file does.
        listener = LandmarkListener(on_read, part[0] if part else 0)
        with io.BytesIO(content) if content else storage.open_file(shard.path) as raw:
            walk = Walk(raw, new_scanner(spec, packings=shard.packings), listener, spec.max_findings, chunk)
            scan = walk.part(*part) if part else walk.whole()
        return scan and with_remarks(self, shard, part, spec, scan._replace(landmarks=listener.landmarks))

    def scan_small(self, shards: Sequence[Shard], spec: ScanSpec) -> Sequence[Optional[FileScan]]:
        if any(shard.packings for shard in shards):
            return super().scan_small(shards, spec)
        return scan_files([(shard.path, shard.size) for shard in shards], spec)

    read = staticmethod(read_record)
    sample = staticmethod(sample_records)

    def rewrite(self, shard: Shard, spec: ScanSpec, destination: Destination, on_read: OnRead) -> FileScan:
        from t2t_guard.auditor.formats.tfrecord.rewrite import rewrite_shard  # It imports NumPy.

        return rewrite_shard(shard, spec, destination, on_read)


def _has_later_record(head: bytes) -> bool:
    """Then only its start is damaged. A header is a length whose upper half is zero, and a checksum."""
    starts = (found.start() for found in re.finditer(rb"(?=.{4}\0{4}(?!\0{4}))", head, re.S))
    is_other = signatures.known_format(head) or signatures.other_kind(head)
    return not is_other and any(payload_length(head[at : at + HEADER_BYTES]) is not None for at in starts)


def _begins_with_record(head: bytes, may_be_log: bool) -> bool:
    content = inflated_head(head)
    is_log = b"brain.Event:" in content[:64]
    return (payload_length(content) is not None and (may_be_log or not is_log)) or is_snappy(head)
