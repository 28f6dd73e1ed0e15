"""Brings a job's outcomes back to the launcher. A Beam job returns nothing, so they go through a file."""

import contextlib
import os
import pickle
import tempfile
import uuid
import zlib
from typing import Iterator, List, Optional

from t2t_guard import storage
from t2t_guard.auditor.plan.planner import Plan
from t2t_guard.auditor.run.tasks import Outcome
from t2t_guard.errors import AuditError
from t2t_guard.storage.drivers import connect
from t2t_guard.storage.writing import replace_file

_PICKLE_PROTOCOL = 4  # Every supported Python reads it.


@contextlib.contextmanager
def handover_file(folder: Optional[str]) -> Iterator[str]:
    """An empty file in `folder`, or in a private local one. A bad folder fails now, not after the job."""
    with tempfile.TemporaryDirectory(prefix="t2t-audit-") as private:
        folder = folder or private
        folder = folder if storage.is_url(folder) else os.path.abspath(folder)
        path = storage.join(folder, f"t2t-audit-{uuid.uuid4().hex}.outcomes")
        try:
            replace_file(path, b"")
        except OSError as error:
            raise AuditError(f"cannot write in {folder}: {storage.describe(error)}") from None
        try:
            yield path
        finally:
            with contextlib.suppress(Exception):  # A leftover must not cost the report.
                filesystem, inner_path = connect(path if storage.is_url(path) else f"file://{path}")
                filesystem.rm_file(inner_path)


def send_outcomes(path: str, _: Plan, outcomes: List[Outcome]) -> None:
    replace_file(path, zlib.compress(pickle.dumps(outcomes, _PICKLE_PROTOCOL), 1))


def receive_outcomes(path: str) -> List[Outcome]:
    try:
        with storage.open_file(path) as stream:
            packed = stream.read()
        if not packed:
            raise AuditError(f"the job left no results in {path}; its workers must be able to write there")
        return pickle.loads(zlib.decompress(packed))
    except (OSError, zlib.error) as error:
        cause = storage.describe(error) if isinstance(error, OSError) else "they are damaged"
        raise AuditError(f"cannot read the job's results in {path}: {cause}") from None
