"""What a dataset is for: as a flag or the model says, or else as its records suggest."""

from typing import Mapping, Optional, Tuple

from t2t_guard import tasks
from t2t_guard.schema import roles
from t2t_guard.schema.feature import Feature, Origin, Source
from t2t_guard.schema.known import Known
from t2t_guard.schema.seen import Seen

Task = Tuple[Optional[str], Optional[Origin]]


def stated_task(known: Known, ids: Mapping[str, Feature], seen: Mapping[str, Seen]) -> Task:
    if known.task:
        return known.task, Origin(Source.FLAG, "--task")
    model = known.checkpoint.model if known.checkpoint else None
    if model is None or model.task is None:
        return None, None
    # Saved weights may be about to get another head, so they speak only of labels that their own could take.
    labels = [one for name, one in ids.items() if name in seen and one.role == roles.LABEL and roles.parse(name).plain]
    if model.task in tasks.OF_WORDS:
        has_other_head = any(one.holds_classes for one in labels) or any(map(roles.is_answer_position, seen))
    else:
        has_other_head = model.task == tasks.TOKEN_CLASSIFICATION and any(seen[one.name].is_scalar for one in labels)
    return (None, None) if has_other_head and not model.is_live else (model.task, Origin(Source.MODEL, model.source))


def inferred_task(known: Known, features: Mapping[str, Feature], seen: Mapping[str, Seen]) -> Task:
    """It is only reported: no rule is stricter for it."""
    task = _likely_task({name: one for name, one in features.items() if name in seen}, seen)
    is_of_problem = known.is_t2t_problem and known.declared
    origin = next(iter(known.declared.values())).origin if is_of_problem else Origin(Source.DATA, "the data")
    return task, origin if task else None


def mostly_agree(labels: Seen) -> bool:
    """Labels count as one for each id if the lengths agree in 75% of the records, which a translation's do not."""
    differing = labels.unlike_partner
    return bool(differing) and (4 * differing <= labels.records or differing == 1 < labels.records - 1)


def _likely_task(features: Mapping[str, Feature], seen: Mapping[str, Seen]) -> Optional[str]:
    tokens = [name for name, one in features.items() if one.role == roles.TOKEN]
    if any(map(roles.is_answer_position, features)):
        return tasks.QUESTION_ANSWERING
    if any(map(roles.points_into_record, features)):
        return tasks.MASKED_LM
    labels = next((one for name, one in features.items() if one.role == roles.LABEL and roles.parse(name).plain), None)
    if labels is None:
        sides = {roles.is_target_side(name) for name in tokens}
        has_loss_mask = any(one.role == roles.LOSS_MASK for one in features.values())
        return tasks.SEQ2SEQ if len(sides) == 2 else tasks.CAUSAL_LM if sides == {True} or has_loss_mask else None
    own = seen[labels.name]
    if own.is_scalar and tokens:
        return tasks.MULTIPLE_CHOICE if seen[tokens[0]].pieces > 1 else tasks.SEQUENCE_CLASSIFICATION
    is_per_token = labels.partner and (not own.unlike_partner or mostly_agree(own))
    if labels.holds_classes:
        return tasks.TOKEN_CLASSIFICATION if is_per_token else None
    # Labels that are words, one for each id, fit a causal and a masked model alike.
    return None if is_per_token and not roles.is_target_side(labels.partner or "") else tasks.SEQ2SEQ
