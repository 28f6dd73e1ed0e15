"""The framing of Arrow's IPC format. Every size is checked here before pyarrow allocates anything by it."""

import struct
from typing import BinaryIO, List, NamedTuple, Optional, Sequence, Tuple

from t2t_guard.auditor.formats.columnar.faults import MAX_METADATA_BYTES, Unread, bad_index, corrupt, cut
from t2t_guard.formatting import plural

FILE_MAGIC, CONTINUATION = b"ARROW1", b"\xff" * 4
END_MARKER = CONTINUATION + bytes(4)
SCHEMA, DICTIONARY, RECORD_BATCH = 1, 2, 3
COUNTED = -1  # Not Arrow's: a run of record batches that the C has counted.
_VERSION_5 = 4
_CODECS = ("lz4", "zstd")
_BEST_RATIO = {"lz4": 256, "zstd": 2**16}


class _Table:
    """A FlatBuffers table. A position outside the bytes raises struct.error."""

    def __init__(self, data: bytes, pointer: int = 0) -> None:
        self._data = data
        self._at = pointer + self._read("<I", pointer)
        self._fields = self._at - self._read("<i", self._at)

    def _read(self, code: str, at: int) -> int:
        if at < 0:
            raise struct.error
        return int(struct.unpack_from(code, self._data, at)[0])

    def place(self, field: int) -> int:
        slot = 4 + 2 * field
        offset = self._read("<H", self._fields + slot) if slot < self._read("<H", self._fields) else 0
        return offset and self._at + offset

    def number(self, field: int, code: str) -> int:
        at = self.place(field)
        return at and self._read(code, at)

    def table(self, field: int) -> Optional["_Table"]:
        at = self.place(field)
        return _Table(self._data, at) if at else None

    def first_item(self, field: int) -> int:
        at = self.place(field)
        return at and at + self._read("<I", at) + 4

    def structs(self, field: int, code: str) -> List[Tuple[int, ...]]:
        at = self.first_item(field)
        if not at:
            return []
        end = at + self._read("<I", at - 4) * struct.calcsize(code)
        if end > len(self._data):
            raise struct.error
        return list(struct.iter_unpack(code, self._data[at:end]))


class Message(NamedTuple):
    kind: int
    start: int
    head: bytes  # All before the body.
    body_size: int
    rows: int = 0
    nodes: Sequence[Tuple[int, ...]] = ()  # The length of each array, and its nulls.
    buffers: Sequence[Tuple[int, ...]] = ()  # Offsets in the body, and sizes.
    codec: Optional[str] = None
    variadic: Sequence[Tuple[int, ...]] = ()

    @property
    def body(self) -> int:
        return self.start + len(self.head)

    @property
    def end(self) -> int:
        return self.body + self.body_size


def read_message(stream: BinaryIO, start: int, size: int) -> Optional[Message]:
    """None at the end marker."""
    stream.seek(start)
    prefix = stream.read(len(END_MARKER))
    if prefix == END_MARKER:
        return None
    if not prefix:
        raise cut("The stream has no end marker, so batches may be missing. Its readers stay silent.", start)
    if not CONTINUATION.startswith(prefix[:4]):
        raise corrupt("No Arrow message begins here, so nothing later can be read.", start)
    length = int.from_bytes(prefix[4:], "little")
    if start + len(END_MARKER) + length > size:
        raise cut(f"The file ends {plural(size - start, 'byte')} into the header of a message.", start)
    if length > MAX_METADATA_BYTES:
        raise Unread.over("a message header", MAX_METADATA_BYTES)
    try:
        message = _parsed(start, prefix, stream.read(length))
    except (struct.error, IndexError):
        raise corrupt("A message's header cannot be parsed, so nothing later can be read.", start) from None
    if message.end > size:
        raise cut(f"The file ends {plural(size - start, 'byte')} into a batch of {plural(message.rows, 'row')}.", start)
    return message


def _parsed(start: int, prefix: bytes, metadata: bytes) -> Message:
    root = _Table(metadata)
    message, header = Message(root.number(1, "B"), start, prefix + metadata, root.number(3, "<q")), root.table(2)
    if header and message.kind == SCHEMA and not message.body_size:
        _require_little_endian(header)
        return message
    batch = header.table(1) if header and message.kind == DICTIONARY else header
    if not batch or message.kind not in (DICTIONARY, RECORD_BATCH):
        raise struct.error
    compression, buffers, rows = batch.table(3), batch.structs(2, "<qq"), batch.number(0, "<q")
    if min(rows, message.body_size) < 0 or any(min(pair) < 0 or sum(pair) > message.body_size for pair in buffers):
        raise struct.error
    codec = _CODECS[compression.number(0, "B")] if compression else None
    return Message(*message[:4], rows, batch.structs(1, "<qq"), buffers, codec, batch.structs(4, "<q"))


def _require_little_endian(schema: Optional[_Table]) -> None:
    if schema and schema.number(0, "<h"):
        raise Unread("is a big-endian Arrow file, which is not read")


class Blank(NamedTuple):
    """A header with zeros for its numbers, and their places. As `arrow_layout` in native/arrow.h."""

    head: bytes
    body_size_at: int
    rows_at: int
    nodes_at: int
    nodes: int
    buffers_at: int
    buffers: int


def blanked(message: Message) -> Optional[Blank]:
    """None unless it is a plain record batch. Older versions, and metadata of its own, can change what it means."""
    if message.kind != RECORD_BATCH or message.codec or message.variadic:
        return None
    metadata = bytearray(message.head[len(END_MARKER) :])
    try:
        root = _Table(bytes(metadata))
        batch = root.table(2)
        if not batch or root.number(0, "<h") != _VERSION_5 or root.place(4):
            return None
        places = root.place(3), batch.place(0), batch.first_item(1), batch.first_item(2)
    except struct.error:
        return None
    if not all(places):
        return None
    for at, size in zip(places, (8, 8, 16 * len(message.nodes), 16 * len(message.buffers))):
        metadata[at : at + size] = bytes(size)
    body_size, rows, nodes, buffers = (len(END_MARKER) + at for at in places)
    head = message.head[: len(END_MARKER)] + metadata
    return Blank(head, body_size, rows, nodes, len(message.nodes), buffers, len(message.buffers))


def decoded_size(stream: BinaryIO, message: Message) -> int:
    """A compressed buffer begins with its decoded size. -1 if that cannot be true."""
    total = 0
    for offset, size in message.buffers if message.codec else ():
        stream.seek(message.body + offset)
        decoded = int.from_bytes(stream.read(min(size, 8)), "little", signed=True)
        if not -1 <= decoded <= size * _BEST_RATIO[str(message.codec)]:
            return -1
        total += max(0, decoded)
    return max(total, message.body_size)


def buffers_overlap(message: Message) -> bool:
    """pyarrow would read one array's bytes as another's."""
    filled = sorted(pair for pair in message.buffers if pair[1])
    return any(sum(one) > following[0] for one, following in zip(filled, filled[1:]))


def require_all_listed(stream: BinaryIO, blocks: List[Tuple[int, ...]], first: Optional[int]) -> None:
    """`first` is where the schema ends. Readers of a file go by its footer, and skip what it leaves out."""
    for end in sorted({first or 0, *map(sum, blocks)} - {0, *(block[0] for block in blocks)}):
        stream.seek(end)
        prefix = stream.read(len(END_MARKER))
        if prefix.startswith(CONTINUATION) and prefix != END_MARKER:
            raise bad_index(f"The footer leaves out the batch at byte {end:,}, which readers skip.")


def listed_in_footer(stream: BinaryIO, size: int) -> Optional[List[Tuple[int, ...]]]:
    """The start, header size and body size of a file's dictionaries and batches. None if it has no footer."""
    stream.seek(max(0, size - 10))
    tail = stream.read(10)
    if size < 18 or not tail.endswith(FILE_MAGIC):
        return None
    length = int.from_bytes(tail[:4], "little")
    if MAX_METADATA_BYTES < length < size - 10:
        raise Unread.over("a footer", MAX_METADATA_BYTES)
    stream.seek(max(0, size - 10 - length))
    try:
        footer = _Table(stream.read(length) if length < size - 10 else b"")
        _require_little_endian(footer.table(1))
        blocks = [*footer.structs(2, "<qi4xq"), *footer.structs(3, "<qi4xq")]
    except struct.error:
        raise corrupt("The file's footer cannot be parsed.") from None
    in_order = [*sorted(blocks), (size, 0, 0)]
    if any(min(block) < 0 or sum(block) > after[0] or not block[1] for block, after in zip(in_order, in_order[1:])):
        raise corrupt("The file's footer lists batches that overlap, or lie outside it.")
    if any(number % 8 for block in blocks for number in block):
        raise corrupt("The file's footer lists batches that are not aligned.")
    return blocks


def looks_like_arrow(head: bytes) -> bool:
    """A stream has no signature but its first message, and int32 ids may begin with -1 too."""
    if not head.startswith(CONTINUATION):
        return head.startswith(FILE_MAGIC + bytes(2))
    try:
        return _Table(head[8:]).number(1, "B") == SCHEMA and 0 < _Table(head[8:]).number(0, "<h") < 16
    except struct.error:
        return False
