"""Spells a JSON array of rows as lines. Every row keeps its offset, and no row is parsed here."""

import re
from itertools import chain
from typing import Any, Callable, Iterator, Tuple

import numpy as np

from t2t_guard.auditor.formats.columnar.faults import Unread, corrupt, cut, trailing

# As a line break is, a tab is space outside a string, and an error inside one.
_BREAKS_AS_TABS = bytes.maketrans(b"\r\n", b"\t\t")
_SPACE = b" \t"


def as_lines(read: Callable[[int], bytes], size: int, max_row_bytes: int) -> Iterator[bytes]:
    """Runs of whole lines. The first bytes that `read` gives must hold the array's opening, and what follows it."""
    pending = read(max(size, 2**16)).translate(_BREAKS_AS_TABS)
    offset = len(pending) - len(pending[pending.index(b"[") + 1 :].lstrip(_SPACE))
    yield b" " * (offset - 1) + b"\n"
    pending = pending[offset:]
    while True:
        starts, ends, closing = _rows_in(pending)
        lines, done, is_broken = [], 0, False
        for end, following in zip(ends, chain(starts[1:], [closing] if closing else [])):
            is_broken = pending[end:following].strip(_SPACE) != (b"]" if following == closing else b",")
            if is_broken:
                break
            lines.append(pending[done:end].ljust(following - done - 1) + b"\n")
            done = following
        if lines:
            yield b"".join(lines)
        if is_broken:
            raise corrupt("No comma and no row follow this row, so the JSON array cannot be loaded.", offset + done)
        if closing:
            break
        offset, pending = offset + done, pending[done:]
        if len(pending) > max_row_bytes:
            raise Unread.over("a row", max_row_bytes)
        more = read(max(size, len(pending)))
        if not more:
            raise cut("The file ends inside its JSON array, which cannot be loaded.", offset)
        pending += more.translate(_BREAKS_AS_TABS)
    if any(rest.strip() for rest in chain([pending[closing:]], iter(lambda: read(size), b""))):
        raise trailing("More follows the JSON array, which then cannot be loaded.", offset + closing)


def _rows_in(text: bytes) -> Tuple[Any, Any, int]:
    """`text` begins between rows. Gives where rows start and end, and where the array does; 0 if it goes on."""
    data = np.frombuffer(text.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in text else text, np.uint8)
    folded = data | 0x20  # Brackets become braces.
    places = np.flatnonzero((folded == ord("{")) | (folded == ord("}")) | (data == ord('"')))
    is_quote = data[places] == ord('"')
    places = places[~is_quote & (np.cumsum(is_quote) % 2 == 0)]
    opens = folded[places] == ord("{")
    depths = np.cumsum(np.where(opens, 1, -1))
    last = next(iter(np.flatnonzero(depths < 0)), len(places))
    starts, ends = places[:last][(opens & (depths == 1))[:last]], places[:last][depths[:last] == 0] + 1
    return starts.tolist(), ends.tolist(), int(places[last]) + 1 if last < len(places) else 0


def as_items(lines: bytes) -> bytes:
    """Valid rows from `as_lines`, as part of an array again. Each has one line."""
    return b",\n".join(filter(None, map(bytes.strip, re.sub(rb"\t[\t ]*", b"", lines).split(b"\n"))))
