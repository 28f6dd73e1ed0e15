"""Whether labels fit their inputs, and leave the padding out."""

from itertools import compress, islice
from typing import Iterator, List, Optional, Sequence

from t2t_guard import tasks
from t2t_guard.auditor.checks.sampled.lessons import Learning, Lesson, best_shift, with_labels
from t2t_guard.auditor.checks.sampled.marks import Marked, ShownBy, both, flags, mark_padding, only_first
from t2t_guard.auditor.checks.sampled.sample import Sample, Symptom, labelled_by, sampled_share
from t2t_guard.auditor.results.report import LEARNED, PADDING
from t2t_guard.schema import loss, roles
from t2t_guard.schema.feature import Feature

_KIND = "misaligned_labels"
_PROBED, _COMPARED = 32, 6
_FEWEST_LABELS = 4
_SHIFT_NAMES = {0: "in place", 1: "shifted by one place", 2: "shifted by two places", -1: "shifted the wrong way"}


def check_labels(sample: Sample, learning: Learning) -> Iterator[Symptom]:
    for lesson in learning.lessons:
        if lesson.labels:
            misaligned = _beside_ids(sample, lesson, lesson.labels)
        else:
            misaligned = _beside_decoder(sample, lesson) or _of_another_record(sample, lesson)
        yield from filter(None, (misaligned, _loss_on_padding(sample, lesson)))


def _beside_ids(sample: Sample, lesson: Lesson, labels: Feature) -> Optional[Symptom]:
    rows, ids, model = [row for row in lesson.rows if LEARNED in row.marks], lesson.text.name, sample.schema.model
    if not rows or lesson.task in (tasks.TOKEN_CLASSIFICATION, tasks.MASKED_LM) or labels.role != roles.LABEL:
        return None
    is_causal = sample.stated_task == tasks.CAUSAL_LM

    def found(message: str, is_error: bool, shown: Sequence[Marked] = rows) -> Symptom:
        return _symptom(_KIND, labels.name, f"{labels.name} {message}", shown, is_error, ids)

    if lesson.shift is None:
        if _are_of_other_records(rows, 0) or _are_of_other_records(rows, 1):
            return found(f"holds the {ids} of other records. Shuffle, sort and filter the two together.", True)
        fix = "A causal LM's labels are its ids, with -100 for the prompt: join the prompt and the answer in both."
        return found(f"is no copy of {ids}. {fix}", True) if is_causal else None
    if lesson.shift not in (0, 1):
        fix = "Copy the ids, and shift them only if the model does not."
        is_meant = not roles.is_main_label(labels.name) and lesson.shift > 0  # As to predict several tokens at once.
        return None if is_meant else found(f"is {ids} {_SHIFT_NAMES[lesson.shift]}. {fix}", True)
    may_be_shifted = lesson.loss_masks or not loss.may_be_shifted_again(labels.name)
    if lesson.shift == 1 and model and model.task == tasks.CAUSAL_LM and not may_be_shifted:
        message = (
            f"is {ids} shifted by one place, and the model ({model.source}) shifts labels itself, so it learns to "
            "skip a token. Copy the ids without shifting them"
        )
        return found(message + ("." if model.is_live else ", unless your own code computes the loss."), model.is_live)
    if lesson.filler is not None:
        message = (
            f"masks the prompt with {lesson.filler}, which is a token, so the model learns to write it. Mask with -100"
        )
        is_settled = bool(model and model.is_live and model.task)
        return found(message + ("." if is_settled else f", unless your loss ignores {lesson.filler}."), is_settled)
    counts = ((row, *row.matches(lesson.shift)) for row in rows) if lesson.task or is_causal else ()
    odd = [row for row, equal, count in counts if count >= _FEWEST_LABELS and 2 * equal < count]
    if not odd:
        return None
    message = (
        f"does not fit {ids} in {sampled_share(len(odd), len(rows), 'record')}, and in the others it is a copy "
        f"({_SHIFT_NAMES[lesson.shift]}). Make every record's labels in one way."
    )
    return found(
        message, is_causal or best_shift(odd) is not None or _are_of_other_records(odd, lesson.shift, rows), odd
    )


def _beside_decoder(sample: Sample, lesson: Lesson) -> Optional[Symptom]:
    labels = lesson.text.name
    for decoder in (one for one in sample.features if loss.is_decoder_input(one.name) and one.role == roles.TOKEN):
        if decoder.name == labels or not loss.is_target(labels):
            continue
        rows = with_labels(mark_padding(sample, decoder), labels, lesson.loss_masks)
        rows = [row for row in rows if row.length >= _FEWEST_LABELS and LEARNED in row.marks]
        shift = best_shift(rows)
        counts = [row.matches(shift or 0) for row in rows]
        is_copy = 2 * sum(equal == count for equal, count in counts) > len(rows)
        fix = f"{decoder.name} must be the start id, and then {labels} without its last id."
        if is_copy and shift == 0:
            message = f"{labels} equals {decoder.name}, so the model is shown each token that it must predict. {fix}"
        elif is_copy and shift != 1:
            message = f"{labels} is {decoder.name} {_SHIFT_NAMES[shift or 0]}. {fix}"
        elif rows and shift is None and _are_of_other_records(rows, 1):
            message = f"{labels} belongs to the {decoder.name} of other records. {fix}"
        else:
            continue
        return _symptom(_KIND, labels, message, rows, True, decoder.name)
    return None


def _of_another_record(sample: Sample, lesson: Lesson) -> Optional[Symptom]:
    """Labels that were padded like their ids, and are no copy of them, were taken for a text of their own."""
    labels = lesson.text
    ids = labelled_by(sample, labels) if labels.role == roles.LABEL and sample.stated_task is None else None
    rows = with_labels(mark_padding(sample, ids), labels.name, ()) if ids else []
    if not ids or best_shift(rows) is not None or not any(_are_of_other_records(rows, by) for by in (0, 1)):
        return None
    is_padded = any(PADDING in row.marks for row in rows)  # In a dialogue, a reply is the next record's source.
    message = f"{labels.name} holds the {ids.name} of other records. Shuffle, sort and filter the two together"
    message += ", or pass --task seq2seq if that is meant." if is_padded else "."
    return _symptom(_KIND, labels.name, message, rows, not is_padded, ids.name)


def _are_of_other_records(rows: Sequence[Marked], shift: int, others: Sequence[Marked] = ()) -> bool:
    """Whether most rows have their labels among the ids of another, at the same places."""
    probed, found = rows[:_PROBED], 0
    for row in probed:
        pairs = compress(enumerate(row.labels), row.counted)
        moved = ((at + shift, label) for at, label in pairs if at + shift < len(row.ids))
        differing = list(islice(((at, label) for at, label in moved if row.ids[at] != label), _COMPARED))
        if len({label for _, label in differing}) >= _FEWEST_LABELS:
            long_enough = (other.ids for other in others or rows if len(other.ids) > differing[-1][0])
            place, first = differing[0]
            alike = [ids for ids in long_enough if ids[place] == first]
            found += any(all(ids[at] == label for at, label in differing) for ids in alike)
    return 2 * found > len(probed)


def _loss_on_padding(sample: Sample, lesson: Lesson) -> Optional[Symptom]:
    """Classes are often padded with 0 and weighed by the mask, but no transformers model does that."""
    model, labels = sample.schema.model, lesson.labels or lesson.text
    is_settled = bool(model and model.is_live and model.task and sample.is_collated)
    if (labels.role != roles.LABEL and not lesson.loss_masks) or (labels.holds_classes and not is_settled):
        return None
    padded: List[Marked] = []
    counted = 0
    for row in (row for row in lesson.rows if PADDING in row.marks and row.length and row.shown_by != ShownBy.GUESS):
        on_padding = only_first(row.counted, flags(row.marks))
        # A single one may be a shifted label, or an EOS that is also the pad id.
        if on_padding.count(1) > 1 and len(set(compress(row.labels or row.ids, on_padding))) <= 2:
            padded.append(row)
            counted += on_padding.count(1)
    by_mask = any(row.shown_by is ShownBy.MASK for row in padded) or _has_decoder_mask(sample, padded, is_settled)
    if not padded or (not by_mask and 10 * len(padded) < len(lesson.rows)):
        return None
    if not is_settled and all(_has_own_weights(sample, lesson, row) for row in padded[:_PROBED]):
        return None
    name, ignored = (lesson.loss_masks[0], "0") if lesson.loss_masks else (labels.name, "-100")
    extent = sampled_share(counted, sum(row.counted.count(1) for row in lesson.rows), "label")
    is_error = by_mask and sample.is_collated
    message = f"{name} counts padding: {extent} teach the model to write it. Set {name} to {ignored} there"
    message += (
        "." if is_error else f", unless your {'loss' if sample.is_collated else 'collator or loss'} leaves it out."
    )
    place = only_first(padded[0].counted, flags(padded[0].marks)).index(1)
    return _symptom("loss_on_padding", name, message, padded, is_error, lesson.text.name)._replace(position=place)


def _has_decoder_mask(sample: Sample, padded: Sequence[Marked], is_settled: bool) -> bool:
    """Flax's training scripts weigh the loss by this mask, so only a model can settle that it does not."""
    masks = [mask for name, mask in sample.masks.items() if loss.is_decoder_input(name)]
    return is_settled and any(0 in row.record.features.get(mask, ()) for row in padded for mask in masks)


def _has_own_weights(sample: Sample, lesson: Lesson, row: Marked) -> bool:
    """Whether a feature of no known role leaves the padding out: weights, or the length of a text of labels."""
    for name, values in row.record.features.items():
        feature = sample.schema.get(name)
        if feature and not (feature.role == roles.MASK and loss.is_decoder_input(name)):
            continue
        if len(values) == len(row.ids):
            real, weights = flags(row.marks), flags(values)
            on_padding, left_out = only_first(weights, real), only_first(both(row.counted, real), weights)
            if 1 in weights and on_padding.count(1) <= 1 and left_out.count(1) <= 1:
                return True
        if not lesson.labels and list(values) == [row.length]:
            return True
    return False


def _symptom(kind: str, name: str, message: str, rows: Sequence[Marked], is_error: bool, shown: str) -> Symptom:
    return Symptom(kind, name, message, rows[0].record, max(rows[0].marks.find(LEARNED), 0), (), shown, is_error)
