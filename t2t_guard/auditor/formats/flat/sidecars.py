"""What datatrove and Dolma write beside their ids."""

import csv
import gzip
import io
import re
import zlib
from contextlib import suppress
from typing import NamedTuple, Optional

from t2t_guard import storage
from t2t_guard.auditor.formats.columnar.faults import Unread, bad_index

_MAX_METADATA_BYTES = 2**16
_MAX_PICKLE_BYTES = 4 * 2**20
_MAX_LINE = 2**16
_METADATA = re.compile(r"(?P<tokenizer>[^\n]*?(\|(?P<width>[1248]))?)\r?\n(?P<count>[0-9]{1,19})(\r?\n.*)?", re.S)


class Metadata(NamedTuple):
    """datatrove's `.ds.metadata`."""

    tokenizer: str
    width: Optional[int]
    ids: int

    def to_bytes(self) -> bytes:
        power = min(4, (len(str(self.ids)) - 1) // 3)
        rounded = f"{self.ids / 1000**power:.3g} {('', 'k', 'M', 'G', 'T')[power]}T"
        return f"{self.tokenizer}\n{self.ids}\n{rounded}".encode("utf-8", "surrogateescape")


def read_metadata(path: str) -> Metadata:
    text = storage.read_head(path, _MAX_METADATA_BYTES).decode("utf-8-sig", "surrogateescape")
    match = _METADATA.fullmatch(text)
    if not match:
        raise bad_index(f"{storage.basename(path)} does not give a tokenizer and a count of ids.")
    return Metadata(match["tokenizer"], int(match["width"]) if match["width"] else None, int(match["count"]))


def ids_listed_by_dolma(path: str, size: int) -> int:
    """Each row of its `.csv.gz` begins with a document's start and end. `size` is that of the ids, in bytes."""
    name, end = storage.basename(path), 0
    with storage.open_file(path) as raw:
        text = io.TextIOWrapper(gzip.GzipFile(fileobj=raw, mode="rb"), "utf-8-sig", "replace", newline="")
        try:
            for number, row in enumerate(csv.reader(iter(lambda: text.readline(_MAX_LINE), ""))):
                if number > size + 2**16:
                    raise Unread(f"has far more rows in {name} than it has ids")
                if row and (int(row[0]) != end or int(row[1]) < end):
                    raise bad_index(
                        f"{name} puts document {number:,} at {row[0][:20]}, but those before end at {end:,}."
                    )
                end = int(row[1]) if row else end
        except (EOFError, IndexError, ValueError, csv.Error, zlib.error):
            raise bad_index(f"{name} is cut short, or does not list the starts and ends of documents.") from None
        except OSError as error:
            if error.errno:  # A failure to read has one, and gzip's complaints do not.
                raise
            raise bad_index(f"{name} is not an intact gzip file.") from None
    return end


def vocab_size_in_pickle(path: str) -> Optional[int]:
    """From nanoGPT's `meta.pkl`. Its opcodes are listed, never run."""
    import pickletools

    with suppress(OSError, ValueError):
        opcodes = pickletools.genops(storage.read_head(path, _MAX_PICKLE_BYTES))
        values = (value for code, value, _ in opcodes if not code.name.endswith(("PUT", "MEMOIZE", "FRAME")))
        if "vocab_size" in values:
            size = next(values, None)
            return size if type(size) is int and 0 < size <= 2**31 else None
    return None
