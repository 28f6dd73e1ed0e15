"""Walks one file: hands runs of intact records to a scanner, and finds the way through damage."""

import sys
from collections import Counter
from typing import Any, BinaryIO, Dict, List, Optional

from t2t_guard import storage
from t2t_guard.auditor.formats import signatures
from t2t_guard.auditor.formats.base import OnRead
from t2t_guard.auditor.formats.compression import Ending, Inflater
from t2t_guard.auditor.formats.tfrecord import faults, framing, nested
from t2t_guard.auditor.formats.tfrecord.engine import Scanner
from t2t_guard.auditor.formats.tfrecord.faults import Damage
from t2t_guard.auditor.formats.tfrecord.framing import FRAME_BYTES, HEADER_BYTES, MAX_RECORD_BYTES
from t2t_guard.auditor.formats.tfrecord.inflate import HEAD_BYTES, compression_of
from t2t_guard.auditor.formats.tfrecord.snappy import is_snappy
from t2t_guard.auditor.formats.tfrecord.window import CHUNK_BYTES, Window
from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.auditor.results.tally import FileScan, RawFinding
from t2t_guard.formatting import plural

_PROTOBUF_LIMIT = 2**31
# A small compressed file can hold terabytes of junk.
MAX_INFLATED_JUNK = 256 * 2**20
# A failed record is searched for good ones inside it, which can fail in turn. To keep that linear,
# the bytes checksummed in vain may be at most this many times the bytes passed.
_RETRY_FACTOR = 8
_SEARCH_BYTES = 2**16
_NOT_READ = memoryview(b"")


class Listener:
    """Follows a walk. A method may raise to end it."""

    needs_records = True  # Else `on_records` may get none of their bytes.

    def __init__(self, on_read: OnRead = lambda size: None, position: int = 0) -> None:
        self._on_read, self._position = on_read, position

    def on_progress(self, file_position: int) -> None:
        self._on_read(max(0, file_position - self._position))
        self._position = max(self._position, file_position)

    def on_records(self, first_record: int, count: int, records: memoryview, offset: int) -> None:
        """After the scanner has checked these."""

    def on_skipped(self, junk: memoryview) -> None:
        """For bytes that are not intact records."""

    def on_damage(self, damage: Damage) -> None:
        """After its bytes were skipped."""


class Walk:
    def __init__(
        self, raw: BinaryIO, scanner: Scanner, listener: Listener, max_damage: int, chunk: int = CHUNK_BYTES
    ) -> None:
        self._raw, self._scanner, self._listener = raw, scanner, listener
        self._max_damage, self._chunk = max_damage, chunk
        self._records = self._intact = self._corrupt = self._oversized = self._checksummed_in_vain = 0
        self._damage: List[Damage] = []
        self._counts: Dict[Fault, int] = Counter()
        self._began_with_junk = self._abandoned = False
        self._inflater: Optional[Inflater] = None
        self._head = self._just_skipped = b""
        self._lost = 0

    def whole(self) -> FileScan:
        self._size = self._raw.seek(0, 2)
        self._raw.seek(0)
        head = self._raw.read(HEAD_BYTES)
        compression = compression_of(head)
        if framing.payload_length(head) is None and is_snappy(head):
            return FileScan(
                0, self._scanner.tally(), {}, unread="is compressed with Snappy, which the audit cannot read"
            )
        if compression == "none":
            self._open_plain(self._scanned_in_c(0, sys.maxsize))
        else:
            self._raw.seek(0)
            self._inflater = Inflater(self._raw, compression)
            self._open(self._inflater, 0, self._chunk)
        try:
            self._window.fill(512)
            self._head = self._window.peek(512)
            while not self._scan_intact(sys.maxsize) and not self._abandoned:
                self._pass_obstacle()
            self._note_ending()
            return self._result(compression, 0)
        finally:
            self._window.close()

    def part(self, start: int, stop: int) -> Optional[FileScan]:
        """The records of a plain file that start in [start, stop). None if anything is in the way.

        The first header found is only a guess, which the caller checks against the part before.
        """
        self._size = self._raw.seek(0, 2)
        if start:
            self._open_plain(start, start + _SEARCH_BYTES)
            self._skip_to_header(stop)
            start = self._window.offset
        self._open_plain(self._scanned_in_c(start, stop), stop)
        try:
            return self._result("none", start) if self._scan_intact(stop) else None
        finally:
            self._window.close()

    def _scanned_in_c(self, offset: int, stop: int) -> int:
        """How far a local file is intact, or less. Threads that come back to Python for each chunk wait for the GIL."""
        descriptor = None if self._listener.needs_records else storage.descriptor_of(self._raw)
        while descriptor is not None:
            pieces = self._scanner.scan_file(descriptor, self._size, stop, self._records, offset)
            for size, count in pieces:
                self._listener.on_records(self._records, count, _NOT_READ, offset)
                offset, self._records, self._intact = offset + size, self._records + count, self._intact + count
            self._listener.on_progress(offset)
            if not pieces:
                break
        return offset

    def _open_plain(self, offset: int, stop: int = sys.maxsize) -> None:
        """Clearing a whole chunk would cost more than a short rest does."""
        self._raw.seek(offset)
        self._open(self._raw, offset, min(self._chunk, 4096 + max(0, min(self._size, stop) - offset)))

    def _open(self, stream: Any, offset: int, chunk: int) -> None:
        raw, listener = self._raw, self._listener  # Without self: a cycle would keep the scanner alive.
        self._window = Window(stream, offset, lambda: listener.on_progress(raw.tell()), chunk)

    def _scan_intact(self, stop: int) -> bool:
        """True at the end of the stream or at `stop`; False at an obstacle."""
        window = self._window
        while True:
            view = window.view()
            used, count = self._scanner.scan(view, stop - window.offset, self._records, window.offset)
            if count:
                self._listener.on_records(self._records, count, view[:used], window.offset)
                self._records += count
                self._intact += count
                window.advance(used)
            if window.offset >= stop:
                return True
            offered = len(view) - used
            if not window.fill(HEADER_BYTES):
                return not len(window)
            length = framing.payload_length(window.peek(HEADER_BYTES))
            if length is None or length > MAX_RECORD_BYTES or offered >= length + FRAME_BYTES:
                return False
            if not window.fill(length + FRAME_BYTES):
                return False

    def _pass_obstacle(self) -> None:
        window = self._window
        offset, header = window.offset, window.peek(HEADER_BYTES)
        length = framing.payload_length(header)
        if len(header) < HEADER_BYTES:
            self._skip(len(header))
            self._note(faults.CUT_HEADER if framing.could_begin_header(header) else faults.TRAILING_BYTES, offset)
        elif length is None:
            self._pass_bad_header(offset, header)
        elif length <= MAX_RECORD_BYTES and len(window) >= length + FRAME_BYTES:
            self._pass_bad_payload(offset, length)
        elif MAX_RECORD_BYTES < length < _PROTOBUF_LIMIT and (
            self._inflater or offset + length + FRAME_BYTES <= self._size
        ):
            self._pass_oversized(offset, length)
        else:
            self._skip(HEADER_BYTES)
            self._note(faults.INTERRUPTED if self._resynchronise() else faults.CUT_RECORD, offset, length)

    def _pass_bad_header(self, offset: int, header: bytes) -> None:
        if offset == 0 and signatures.known_format(self._head):
            self._abandoned = self._began_with_junk = True
            return
        size, is_proven = nested.size_by_payload(self._window) if self._may_search() else (0, False)
        if is_proven:
            self._skip(size)
            self._note(faults.BAD_HEADER if any(header) else faults.ZEROED, offset)
            return
        self._checksummed_in_vain += size
        found = self._resynchronise()
        was_record = framing.is_half_of_header(header, self._window.offset - offset - FRAME_BYTES)
        self._began_with_junk |= offset == 0 and not was_record
        if found or was_record:
            self._note(faults.BAD_HEADER if any(header) else faults.ZEROED, offset)
        else:
            self._note(faults.TRAILING_BYTES if any(header) else faults.TRAILING_ZEROS, offset)

    def _pass_bad_payload(self, offset: int, length: int) -> None:
        window, size = self._window, length + FRAME_BYTES
        fault = faults.BAD_PAYLOAD
        if window.peek(2, skip=HEADER_BYTES) == b"\r\n":
            fault = faults.TEXT_MODE
        elif not any(window.peek(8, skip=size - 8)):
            fault = faults.ZEROED
        window.fill(size + HEADER_BYTES)
        following = window.peek(HEADER_BYTES, skip=size)
        if not following or framing.payload_length(following) is not None:
            self._skip(size)
        else:
            may_look_inside = self._may_search()
            self._checksummed_in_vain += size
            self._skip(HEADER_BYTES if may_look_inside else size)
            if self._resynchronise() and window.offset < offset + size and fault is faults.BAD_PAYLOAD:
                fault = faults.INTERRUPTED
        self._note(fault, offset, length)

    def _pass_oversized(self, offset: int, length: int) -> None:
        end = offset + length + FRAME_BYTES
        self._skip_up_to(end)
        if self._window.offset < end:
            self._note(faults.CUT_RECORD, offset, length)
        else:
            self._oversized += 1
            self._records += 1

    def _may_search(self) -> bool:
        return self._checksummed_in_vain <= _RETRY_FACTOR * self._window.offset

    def _skip_up_to(self, end: int) -> None:
        while self._window.offset < end and self._window.fill(1):
            self._skip(min(len(self._window), end - self._window.offset))

    def _resynchronise(self) -> bool:
        stop = self._window.offset + MAX_INFLATED_JUNK if self._inflater else sys.maxsize
        found = self._skip_to_header(stop)
        while found:
            inner = nested.size_of_bytes_value(self._just_skipped, self._window)
            if not inner:
                break
            self._skip_up_to(self._window.offset + inner)
            found = self._skip_to_header(stop)
        self._abandoned = not found and self._window.offset >= stop
        return found

    def _skip_to_header(self, stop: int) -> bool:
        window = self._window
        while window.offset < stop:
            if not window.fill(HEADER_BYTES):
                self._skip(len(window))
                break
            found = self._scanner.find_header(window.view())
            self._skip(found if found >= 0 else len(window) - HEADER_BYTES + 1)
            if found >= 0:
                return True
        return False

    def _skip(self, size: int) -> None:
        junk = self._window.view()[:size]
        self._just_skipped = (self._just_skipped + bytes(junk[-nested.LOOK_BEHIND :]))[-nested.LOOK_BEHIND :]
        self._listener.on_skipped(junk)
        self._window.advance(size)

    def _note(self, fault: Fault, offset: int, claimed: int = 0) -> None:
        if fault.kind == "truncated_file" and self._inflater and self._inflater.ending is Ending.CORRUPT:
            fault = faults.BAD_STREAM  # The record ends early because inflating failed.
        size = self._window.offset - offset
        is_record = size > 0 and fault.kind != "trailing_data"
        damage = Damage(fault, self._records if is_record else None, offset, size, claimed)
        if is_record and fault.kind == "corrupt_record":
            self._records += 1
            self._corrupt += 1
        self._counts[fault] += 1
        self._lost += size
        if len(self._damage) < self._max_damage:
            self._damage.append(damage)
        self._listener.on_damage(damage)

    def _note_ending(self) -> None:
        ending = self._inflater.ending if self._inflater and not self._abandoned else Ending.WHOLE
        if ending is Ending.CORRUPT and faults.BAD_STREAM not in self._counts:
            self._note(faults.BAD_STREAM, self._window.offset)
        elif ending is Ending.CUT and not any(fault.kind == "truncated_file" for fault in self._counts):
            self._note(faults.CUT_STREAM, self._window.offset)
        elif ending is Ending.TRAILING_BYTES:
            self._note(faults.AFTER_STREAM, self._window.offset)

    def _result(self, compression: str, start: int) -> FileScan:
        tally, end, inflater = self._scanner.tally(), self._window.offset, self._inflater
        is_short_junk = end < HEADER_BYTES and faults.TRAILING_BYTES in self._counts
        if (self._began_with_junk or is_short_junk) and not self._intact and faults.BAD_STREAM not in self._counts:
            fault = faults.not_tfrecord(self._head, is_inflated=bool(inflater))
            return FileScan(
                0, tally._replace(findings=(RawFinding(fault, None, 0),)), {fault: 1}, 0, compression, 0, end
            )
        found = [
            RawFinding(damage.worded(compression, self._records, end, not index), damage.record, damage.offset)
            for index, damage in enumerate(self._damage)
        ]
        tally = tally._replace(findings=(*tally.findings, *found))
        scan = FileScan(self._records, tally, dict(self._counts), self._corrupt, compression, start, end)
        # What did not inflate is reckoned at the rate of what did.
        unread = inflater.unread_bytes * end // max(1, self._size - inflater.unread_bytes) if inflater else 0
        scan = scan._replace(lost_bytes=self._lost + unread, end=end + unread)
        if inflater and inflater.members > 1:
            scan = scan._replace(remarks=(faults.joined_gzip(inflater.members, inflater.data_after_empty_member),))
        if self._oversized:
            limit = f"the limit of {MAX_RECORD_BYTES >> 20} MiB"
            return scan._replace(unread=f"has {plural(self._oversized, 'record')} over {limit}")
        if self._abandoned:
            return scan._replace(
                unread=f"was not read to its end, after {MAX_INFLATED_JUNK >> 20} MiB without a record"
            )
        return scan
