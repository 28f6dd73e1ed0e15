"""In multiple choice a record holds several sequences, which begin with the same id. Its label picks one."""

from typing import Any, Iterator

from t2t_guard import tasks
from t2t_guard.auditor.results.kinds import ERROR, WARNING, Fault
from t2t_guard.auditor.results.spec import RowCheck, RowValues
from t2t_guard.schema import roles
from t2t_guard.schema.feature import Source
from t2t_guard.schema.resolve import Schema


def checks(schema: Schema) -> Iterator[RowCheck]:
    if schema.task != tasks.MULTIPLE_CHOICE or not schema.task_origin or schema.task_origin.source is Source.DATA:
        return
    labels = [name for name, one in schema.ids.items() if one.holds_classes and roles.parse(name).plain]
    for name, ids in schema.ids.items():
        if ids.max_piece_length:
            message = f"{name} has a choice of {{value}} ids, and the limit is {{limit}} ({ids.length_source})."
            fault = Fault("too_long", message, "not_truncated", ERROR if ids.length_is_error else WARNING)
            yield RowCheck(fault, (name,), _too_long, (ids.max_piece_length,))
        for label in labels if ids.has_marked_choices else ():
            message = f"{label} = {{value}} is not in [0, {{limit}}), the choices in {name}."
            yield RowCheck(Fault("id_too_large", message, "misaligned_features"), (label, name), _past_the_choices)


def _choices(ids: Any) -> Any:
    return ids.sums(ids.values == ids.at(0).repeat(ids.offsets[1:] - ids.offsets[:-1]))


def _too_long(ids: Any, limit: int) -> RowValues:
    length = ids.lengths() // _choices(ids).clip(1)
    return RowValues(length > limit, length, limit)


def _past_the_choices(label: Any, ids: Any) -> RowValues:
    picked, choices = label.highest(), _choices(ids)
    return RowValues((picked >= choices) & (choices > 1), picked, choices)
