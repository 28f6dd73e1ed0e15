"""Reads records with the array_record library, which takes only a path, and verifies every chunk's hash."""

import os
import shutil
import struct
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, BinaryIO, Iterator, List, Optional, Union

from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter

from t2t_guard import storage
from t2t_guard.auditor.formats.base import OnRead
from t2t_guard.auditor.formats.columnar.faults import MAX_UNIT_BYTES, Damage, Unread, corrupt, cut, first_line
from t2t_guard.auditor.formats.signatures import RIEGELI
from t2t_guard.formatting import plural

_BLOCK_BYTES = 2**16
_BATCH_BYTES = 2 * 2**20
_SAMPLED_BYTES = 8 * 2**20  # At each end of a remote file.
_FIRST_CHUNK = struct.Struct("<64x8xQ8xQQ")  # Its stored size; its type and records; its decoded size.
_ONE_THREAD = "readahead_buffer_size:1M,max_parallelism:0"


class Records:
    def __init__(self, library: Any, head: bytes, size: int) -> None:
        self._library, self.count, self._size = library, library.num_records(), size
        _, typed, decoded = _FIRST_CHUNK.unpack_from(head)
        self.group = max(1, min(typed >> 8, self.count))  # A chunk is decoded whole, whichever record is asked for.
        self._step = self.group * max(1, min(_BATCH_BYTES // max(1, decoded), 64))
        self.options = library.writer_options_string() or "group_size:1"

    def batches(
        self, start: int, stop: int, on_read: OnRead = lambda size: None
    ) -> Iterator[Union[List[bytes], Damage]]:
        stop, step = min(stop, self.count), self._step
        while start < stop:
            end = min(stop, start - start % self.group + step)
            try:
                records = self._library.read(start, end)
            except RuntimeError as error:
                if step > self.group:  # One chunk at a time tells which is damaged.
                    step = self.group
                    continue
                why = first_line(error).split(" (")[0]
                yield corrupt(f"A chunk of {plural(end - start, 'record')} cannot be read: {why}.", None, end - start)
            else:
                size = max(1, sum(map(len, records)))
                step = self.group * max(1, min(2 * step, len(records) * _BATCH_BYTES // size) // self.group)
                yield records
            on_read(self._size * (end - start) // self.count)
            start = end


@contextmanager
def open_records(path: str, is_sampled: bool = False) -> Iterator[Records]:
    with ExitStack() as files:
        raw = files.enter_context(storage.open_file(path))
        head, size = raw.read(_FIRST_CHUNK.size), raw.seek(0, 2)
        if size % _BLOCK_BYTES or size < 2 * _BLOCK_BYTES:
            raise cut("The file does not end with its index. The array_record reader may return it as empty.", 0)
        if not head.startswith(RIEGELI):
            raise corrupt("The file does not begin as an ArrayRecord file does.", 0)
        stored, _, decoded = _FIRST_CHUNK.unpack_from(head)
        if max(stored, decoded) > MAX_UNIT_BYTES and stored < size and decoded < 2**40:
            raise Unread.over("a chunk", MAX_UNIT_BYTES)
        local = getattr(raw, "name", None)
        if not isinstance(local, str):
            local = os.path.join(files.enter_context(tempfile.TemporaryDirectory(prefix="t2t_guard-")), "records")
            _download(raw, size, local, is_sampled)
        library = ArrayRecordReader(os.fsencode(os.path.abspath(local)), _ONE_THREAD)
        files.callback(_close, library)
        if not library.ok():
            why = "The file's index cannot be read" + (_close(library) or "")
            raise cut(f"{why}. The array_record reader may return it as empty.", 0)
        yield Records(library, head, size)


def _download(raw: BinaryIO, size: int, path: str, only_the_ends: bool) -> None:
    with open(path, "wb") as copy:
        raw.seek(0)
        if only_the_ends and size > 2 * _SAMPLED_BYTES:
            copy.write(raw.read(_SAMPLED_BYTES))
            copy.seek(raw.seek(size - _SAMPLED_BYTES))
        shutil.copyfileobj(raw, copy, _BATCH_BYTES)


def _close(library: Any) -> Optional[str]:
    """It raises what was wrong."""
    try:
        library.close()
    except RuntimeError as error:
        return f": {first_line(error).split(';')[0]}"
    return None


@contextmanager
def writing(stream: BinaryIO, options: str) -> Iterator[Any]:
    """The library writes the file that `stream` has open, and has not written to."""
    writer = ArrayRecordWriter(os.fsencode(stream.name), options)
    try:
        yield writer
        writer.close()
    except RuntimeError as error:
        raise OSError(first_line(error)) from None
    finally:
        with suppress(RuntimeError):
            writer.close()
