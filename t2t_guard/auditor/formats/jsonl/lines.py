"""Cuts a file of JSON rows into blocks of whole lines, however it is compressed or laid out."""

import codecs
import re
from typing import Any, BinaryIO, Callable, Iterator, Optional, Tuple

from t2t_guard.auditor.formats.columnar.faults import Unread, corrupt, cut, trailing
from t2t_guard.auditor.formats.compression import Ending, Inflater, codec_of, deflater_for, inflater_for

MAX_LINE_BYTES = 32 * 2**20
HEAD_BYTES = 2**16
LEADING_BYTES = codecs.BOM_UTF8 + b" \t\r\n"
_NAMED_SO = re.compile(r"\.(jsonl|ndjson|jsonlines)\b[^/\\]*$")


def is_named_so(path: str) -> bool:
    return _NAMED_SO.search(path) is not None


class Text:
    def __init__(self, stream: BinaryIO, path: str) -> None:
        self._stream = stream
        stream.seek(0)
        self.compression = codec_of(stream.read(4))
        stream.seek(0)
        inflater = self._inflater()
        head = (inflater or stream).read(HEAD_BYTES).lstrip(LEADING_BYTES)
        first_item = head[1:].lstrip()[:1] if head.startswith(b"[") else b""
        has_second_list = re.search(rb"\][ \t\r]*\n\s*\[", head)
        self.is_array = not has_second_list and first_item in ((b"{",) if is_named_so(path) else (b"{", b"[", b"]"))
        openings = [first_item] if self.is_array else [line.lstrip()[:1] for line in head.split(b"\n")]
        self.is_bare = openings.count(b"[") > openings.count(b"{")  # Each row is a list, and no object.
        self.can_seek = not inflater and not self.is_array

    def blocks(self, start: int, stop: int, size: int) -> Iterator[Tuple[int, bytes]]:
        """The lines that start in [start, stop), with their offset. Only the file's last may lack its line break."""
        stream, inflater = self._stream, self._inflater()
        offset = stream.seek(max(0, start - 1))
        if start:
            offset += len(_line(stream))
            stream.seek(offset)
        pending = b""

        def read(size: int) -> bytes:
            more = (inflater or stream).read(size)
            if not more and inflater and inflater.ending is Ending.CUT:
                raise cut(f"The {self.compression.upper()} stream is unfinished.", offset)
            if not more and inflater and inflater.ending is Ending.CORRUPT:
                what = f"The {self.compression.upper()} stream is corrupt or fails its checksum"
                raise corrupt(f"{what}, so nothing later can be read.", offset)
            return more

        read_lines = _reading_array(read, size) if self.is_array else read
        while offset < stop:
            more = read_lines(max(size, len(pending)))
            pending += more
            if not offset and pending.startswith(codecs.BOM_UTF8):
                offset, pending = len(codecs.BOM_UTF8), pending[len(codecs.BOM_UTF8) :]
            end = pending.find(b"\n", stop - offset - 1) + 1 or pending.rfind(b"\n") + 1
            if (pending.find(b"\n") if end else len(pending)) > MAX_LINE_BYTES:
                raise Unread.over("a line", MAX_LINE_BYTES)
            if not more:
                break
            if end:
                yield offset, pending[:end]
                offset, pending = offset + end, pending[end:]
        if pending and offset < stop:
            yield offset, pending
        if inflater and inflater.ending is Ending.TRAILING_BYTES:
            raise trailing(f"More bytes follow the {self.compression.upper()} stream.", offset + len(pending))

    def _inflater(self) -> Optional[Inflater]:
        return None if self.compression == "none" else inflater_for(self._stream, self.compression)


class Sink:
    """Writes whole lines in the layout and with the compression of `text`."""

    def __init__(self, text: Text, stream: BinaryIO) -> None:
        self._stream, self._is_array, self._has_rows = stream, text.is_array, False
        self._deflater = deflater_for(text.compression)

    def write(self, lines: bytes) -> None:
        if self._is_array:
            from t2t_guard.auditor.formats.jsonl.arrays import as_items

            items = as_items(lines)
            lines = items and (b",\n" if self._has_rows else b"[\n") + items
            self._has_rows |= bool(items)
        self._put(lines)

    def finish(self) -> None:
        if self._is_array:
            self._put(b"\n]\n" if self._has_rows else b"[]\n")
        if self._deflater:
            self._stream.write(self._deflater.flush())

    def _put(self, content: bytes) -> None:
        self._stream.write(self._deflater.compress(content) if self._deflater else content)


def _reading_array(read: Callable[[int], bytes], size: int) -> Callable[[int], bytes]:
    from t2t_guard.auditor.formats.jsonl.arrays import as_lines  # It imports NumPy.

    runs = as_lines(read, size, MAX_LINE_BYTES)
    return lambda size: next(runs, b"")


def _line(stream: BinaryIO) -> bytes:
    line = b""
    while len(line) <= MAX_LINE_BYTES:
        more = stream.read(max(2**16, len(line)))
        line += more[: more.find(b"\n") + 1 or None]
        if not more or line.endswith(b"\n"):
            break
    return line


def lines_of(batch: Any, start: int, stop: int) -> bytes:
    """Those rows of a batch, as they are spelled."""
    offset, block = batch.source
    return bytes(block[batch.edges[start] - offset : batch.edges[stop] - offset])
