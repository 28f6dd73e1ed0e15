"""What the stores of one bare feature share when they are repaired."""

import json
from typing import List, Optional

from t2t_guard.auditor.checks.columns import Column
from t2t_guard.auditor.formats.base import Destination, Shard
from t2t_guard.auditor.formats.columnar.reader import Batch, Changes
from t2t_guard.auditor.formats.columnar.rows import moves_values
from t2t_guard.errors import AuditError

FEATURE = "tokens"


def quarantine_rows(destination: Destination, batch: Batch, first: int, dropped: List[int]) -> None:
    """As JSON lines, since bare ids would lose their ends."""
    for row in dropped:
        record = {"record": first + row, **{name: column.row(row) for name, column in batch.columns.items()}}
        destination.quarantine("records").write(json.dumps(record, separators=(",", ":")).encode() + b"\n")


def require_same_places(shard: Shard, column: Optional[Column], changes: Changes, dropped: List[int]) -> None:
    """Where another file holds the other half of each record."""
    if not shard.details.partner:
        return
    rows = ((column.row(row), new) for row, features in changes.items() for new in features.values() if column)
    if dropped or any(moves_values(old, new) for old, new in rows):
        raise AuditError(
            f"cannot repair: the records of {shard.path} may line up with {shard.details.partner}, so none can be "
            "dropped, and no id moved or stripped. Write the data again"
        )
