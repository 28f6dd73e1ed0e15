"""In multiple choice a record holds several sequences, which begin with the same id. Its label picks one."""

from typing import Any, Iterator

from t2t_guard import tasks
from t2t_guard.auditor.results.kinds import ERROR, WARNING, Fault
from t2t_guard.auditor.results.spec import RowCheck, RowValues
from t2t_guard.schema.resolve import Schema


def checks(schema: Schema) -> Iterator[RowCheck]:
    for name, one in schema.ids.items():
        if one.max_piece_length and schema.task == tasks.MULTIPLE_CHOICE:
            message = f"{name} has a choice of {{value}} ids, and the limit is {{limit}} ({one.length_source})."
            fault = Fault("too_long", message, "not_truncated", ERROR if one.length_is_error else WARNING)
            yield RowCheck(fault, (name,), _too_long, (one.max_piece_length,))
        if one.picks_choice and one.partner:
            message = f"{name} = {{value}} is not in [0, {{limit}}), the choices in {one.partner}."
            yield RowCheck(
                Fault("id_too_large", message, "misaligned_features"), (name, one.partner), _past_the_choices
            )


def _choices(ids: Any) -> Any:
    return ids.sums(ids.values == ids.at(0).repeat(ids.offsets[1:] - ids.offsets[:-1]))


def _too_long(ids: Any, limit: int) -> RowValues:
    length = ids.lengths() // _choices(ids).clip(1)
    return RowValues(length > limit, length, limit)


def _past_the_choices(label: Any, ids: Any) -> RowValues:
    picked, choices = label.highest(), _choices(ids)
    return RowValues(picked >= choices, picked, choices)
