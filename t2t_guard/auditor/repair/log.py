"""The repair log: a header, then one JSON object a line for each change. See docs/formats.md."""

import json
import os
import threading
from contextlib import suppress
from typing import Any, BinaryIO, Dict, Sequence, Tuple

from t2t_guard import __version__
from t2t_guard.auditor.checks.mend.batch import ACTIONS, MAPPED_TO_UNKNOWN, REALIGNED
from t2t_guard.auditor.formats.compiled import FALLBACK, chosen_scanner, native
from t2t_guard.auditor.options import RepairOptions
from t2t_guard.auditor.repair.jobs import ShardJob
from t2t_guard.auditor.results.kinds import BIT_OF_KIND

FORMAT_VERSION = 1
_CACHED_BYTES = 4 * 2**20


def _line(entry: Dict[str, Any]) -> bytes:
    return json.dumps(entry, separators=(",", ":")).encode() + b"\n"


class RepairLog:
    def __init__(self, stream: BinaryIO, sources: Sequence[str], repair: RepairOptions) -> None:
        self._stream, self._cached = stream, 0
        self._lock = threading.Lock()
        settings = {"sources": list(sources), "mode": repair.mode, "unknown_id": repair.unknown_id}
        self.write(_line({"format_version": FORMAT_VERSION, "t2t_guard": __version__, **settings}))

    def add(self, action: str, file: str, **details: Any) -> None:
        self.write(_line({"action": action, "file": file, **details}))

    def write(self, lines: bytes) -> None:
        with self._lock:
            self._cached += self._stream.write(lines)
            if self._cached > _CACHED_BYTES and hasattr(os, "posix_fadvise"):
                self._cached = 0  # It can be as large as the data, and is not read back as the copy is.
                with suppress(OSError):
                    os.posix_fadvise(self._stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class ChangeLines(Dict[int, Tuple[bytes, ...]]):
    """Words rows of changes (see checks/mend/batch.py) in bulk, since every record may have one."""

    def __init__(self, job: ShardJob) -> None:
        self._job = job

    def __missing__(self, what: int) -> Tuple[bytes, ...]:
        """What stands around its three numbers."""
        job = self._job
        if what < 0:
            kinds = [kind for kind, bit in BIT_OF_KIND.items() if -what & bit]
            entry = {"action": "drop", "file": job.name, "kinds": kinds, "quarantine": job.quarantine("records")}
            keys = b',"offset":', b',"bytes":'
        else:
            rule, action = divmod(what, len(ACTIONS))
            name = {MAPPED_TO_UNKNOWN: "map_to_unknown", REALIGNED: "realign"}.get(action, str(job.spec.repair_mode))
            entry = {"action": name, "file": job.name, "feature": job.spec.rules[rule].name}
            keys = b',"position":', b',"ids":'
        self[what] = (_line(entry)[: -len(b"}\n")] + b',"record":', *keys, b"}\n")
        return self[what]

    def format(self, rows: Any) -> bytes:
        """`rows` is an array of int64, with four in each row. A negative number is unknown."""
        if chosen_scanner() != FALLBACK:
            return native().word_rows(self, rows)
        return b"".join(
            piece + text
            for what, *numbers in rows.tolist()
            for piece, text in zip(self[what], [*(b"null" if n < 0 else b"%d" % n for n in numbers), b""])
        )
