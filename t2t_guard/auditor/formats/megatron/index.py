"""The header of an index."""

import struct
from typing import NamedTuple, Optional

from t2t_guard.auditor.formats.columnar.faults import Unread, bad_index
from t2t_guard.formatting import plural

MAGIC, OLD_MAGIC = b"MMIDIDX\0\0", b"TNTIDX\0\0"
HEAD_BYTES, _FAIRSEQ_HEAD_BYTES = 34, 26
_DTYPES = {1: "<u1", 2: "<i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2", 9: "<u4", 10: "<u8"}
_FLOAT_CODES = (6, 7)


class Index(NamedTuple):
    """After the header: an int32 length and an int64 offset for each sequence, boundaries, and perhaps modes."""

    code: int
    sequences: int
    boundaries: Optional[int]  # Of documents. fairseq has none.
    has_modes: bool = False

    @property
    def dtype(self) -> str:
        return _DTYPES[self.code]

    @property
    def lengths_at(self) -> int:
        return _FAIRSEQ_HEAD_BYTES if self.boundaries is None else HEAD_BYTES

    @property
    def offsets_at(self) -> int:
        return self.lengths_at + 4 * self.sequences

    @property
    def boundaries_at(self) -> int:
        return self.offsets_at + 8 * self.sequences

    @property
    def modes_at(self) -> int:
        return self.boundaries_at + 8 * (self.boundaries or 0)

    def header(self) -> bytes:
        return (MAGIC + struct.pack("<QBQQ", 1, self.code, self.sequences, self.boundaries or 0))[: self.lengths_at]


def parse_index(head: bytes, size: int) -> Index:
    if head.startswith(OLD_MAGIC):
        raise Unread("has an index in the old TNTIDX layout, which is not read")
    if len(head) < _FAIRSEQ_HEAD_BYTES or not head.startswith(MAGIC):
        raise bad_index("The .idx file does not begin with a whole MMIDIDX header.")
    version, code, sequences, boundaries = struct.unpack_from("<QBQQ", head.ljust(HEAD_BYTES, b"\0"), len(MAGIC))
    if version != 1:
        raise Unread(f"has an index of the unknown version {version}")
    if code in _FLOAT_CODES:
        raise Unread("holds floats, according to its index")
    if code not in _DTYPES:
        raise bad_index(f"The .idx file gives the unknown dtype code {code}.")
    fairseq, megatron = Index(code, sequences, None), Index(code, sequences, boundaries)
    if size == fairseq.modes_at:
        return fairseq
    if size in (megatron.modes_at, megatron.modes_at + sequences):
        return megatron._replace(has_modes=size > megatron.modes_at)
    raise bad_index(
        f"The .idx file has {plural(size, 'byte')}, which does not fit its {plural(sequences, 'sequence')}."
    )
