"""Works out which tokens carry loss. The checks and the report both go by this."""

import struct
from collections import Counter
from itertools import compress
from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from t2t_guard import tasks
from t2t_guard.auditor.checks.sampled.marks import Marked, ShownBy, both, flags, mark_padding
from t2t_guard.auditor.checks.sampled.sample import Ids, Sample, SampledRecord, labelled_by, mask_ids, text_features
from t2t_guard.auditor.results.report import LEARNED, PADDING
from t2t_guard.schema import loss, roles
from t2t_guard.schema.feature import Feature

SHIFTS = (0, 1, 2, -1)  # How far on from a label the id that it copies may lie.
_PROBED = 32
_FEWEST_ALIKE = 8
_HAS_NO_SIGN = b"\1" * 128 + b"\0" * 128


class Lesson(NamedTuple):
    """A feature whose tokens a model learns."""

    text: Feature
    rows: List[Marked]
    task: Optional[str] = None  # The one that the data suggests.
    labels: Optional[Feature] = None  # One for each token of the text.
    loss_masks: Sequence[str] = ()
    shift: Optional[int] = None  # One of SHIFTS, if the labels copy the ids.
    filler: Optional[int] = None  # A word's id that stands in the labels where -100 should.
    is_assumed: bool = False  # Nothing says that it is learned, but nothing else is there to learn.


class Learning(NamedTuple):
    lessons: List[Lesson]
    texts: List[Feature]  # The features that hold running text, with no copies.
    rows: Dict[str, List[Marked]]  # Of each of them, with the marks on the tokens that are predicted.

    @property
    def is_known(self) -> bool:
        return any(not lesson.is_assumed for lesson in self.lessons)

    def lesson_of(self, name: str) -> Optional[Lesson]:
        return next((lesson for lesson in self.lessons if lesson.text.name == name), None)


def find_learning(sample: Sample) -> Learning:
    texts = text_features(sample)
    rows = {feature.name: mark_padding(sample, feature) for feature in texts if feature.role == roles.TOKEN}
    lessons = _lessons(sample, texts, rows)
    for lesson in lessons:
        rows[lesson.text.name] = [_moved_on(row) for row in lesson.rows] if lesson.shift == 1 else lesson.rows
    copies = {lesson.labels.name for lesson in lessons if lesson.labels}
    texts = [one for one in sample.features if one.name not in copies and (one in texts or one.name in rows)]
    for feature in (one for one in texts if one.name not in rows):
        rows[feature.name] = mark_padding(sample, feature)
    return Learning(lessons, texts, {feature.name: rows[feature.name] for feature in texts})


def best_shift(rows: Sequence[Marked], shifts: Sequence[int] = SHIFTS) -> Optional[int]:
    """The one under which most labels equal an id, if half of them do."""
    shares = {}
    for shift in shifts:
        counts = [row.matches(shift) for row in _some(rows)]
        shares[shift] = sum(equal for equal, _ in counts) / max(1, sum(count for _, count in counts))
        if shares[shift] == 1:
            break
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] >= 0.5 else None


def with_labels(rows: Sequence[Marked], name: str, masks: Sequence[str], filler: Optional[int] = None) -> List[Marked]:
    """Those that have a label for each id."""
    labelled = []
    for row in rows:
        labels = row.record.features.get(name, ())
        if len(labels) == len(row.ids):
            labelled.append(row.learning(_masked(_counted(labels, filler), row.record, masks), labels))
    return labelled


def _lessons(sample: Sample, texts: List[Feature], rows: Dict[str, List[Marked]]) -> List[Lesson]:
    lessons = list(_from_labels(sample, texts, rows))
    taken = {one.name for lesson in lessons for one in (lesson.text, lesson.labels) if one}
    has_prompt = any(loss.is_prompt(one.name) for one in texts)
    for feature in (one for one in texts if one.name in rows and one.name not in taken):
        masks = loss.loss_masks_of(sample.schema, feature.name)
        if masks or (has_prompt and loss.is_reply(feature.name)):
            lessons.append(_whole(feature, rows[feature.name], tasks.CAUSAL_LM, masks))
    inputs = [one for one in texts if one.name in rows]
    if lessons or not inputs:
        return lessons
    return list(_from_places(sample, inputs[0], rows[inputs[0].name])) or list(_alone(sample, texts, rows))


def _from_labels(sample: Sample, texts: List[Feature], rows: Dict[str, List[Marked]]) -> Iterator[Lesson]:
    decoders = [one for one in sample.features if loss.is_decoder_input(one.name)]
    has_own_decoder = bool(decoders) or sample.stated_task == tasks.SEQ2SEQ
    for labels in sample.features:
        is_target = loss.is_target(labels.name)
        if not (labels.role == roles.LABEL or is_target) or sample.seen[labels.name].max_length < 2:
            continue
        ids = None if has_own_decoder else labelled_by(sample, labels)
        lesson = _per_token(sample, ids, labels, rows) if ids and ids.name in rows else None
        if lesson:
            yield lesson
        elif is_target and (labels in texts or ((ids or has_own_decoder) and loss.may_be_text(labels))):
            own = rows.get(labels.name) or mark_padding(sample, labels, _pad_under_masks(rows))
            has_source = labels.role == roles.LABEL or any(not roles.is_target_side(one.name) for one in texts)
            masks = loss.loss_masks_of(sample.schema, labels.name, *(one.name for one in decoders))
            if own:
                yield _whole(labels, own, tasks.SEQ2SEQ if has_source else tasks.CAUSAL_LM, masks)


def _per_token(sample: Sample, ids: Feature, labels: Feature, texts: Dict[str, List[Marked]]) -> Optional[Lesson]:
    """None for labels that are a text of their own, and were only padded to the same length."""
    masks, unlabelled = loss.loss_masks_of(sample.schema, ids.name, labels.name), texts[ids.name]
    high, highest_id = sample.seen[labels.name].high, sample.seen[ids.name].high
    is_text = labels.name in texts or (labels.role == roles.LABEL and high >= min(roles.MOST_CLASSES, highest_id // 2))
    rows = with_labels(unlabelled, labels.name, masks)
    lesson = Lesson(ids, rows, None, labels, masks)
    if not any(LEARNED in row.marks for row in rows):
        return lesson
    if labels.holds_classes:
        return lesson._replace(task=tasks.TOKEN_CLASSIFICATION)
    filler = _filler(rows)
    unfilled = rows if filler is None else with_labels(unlabelled, labels.name, masks, filler)
    if labels.role == roles.TOKEN:  # A translation may copy much of its source.
        is_shifted = best_shift(unfilled, [1]) and best_shift(unfilled) == 1
        return lesson._replace(task=tasks.CAUSAL_LM, shift=1) if is_shifted else None if is_text else lesson
    shift = best_shift(unfilled)
    if sample.stated_task == tasks.MASKED_LM or _has_mask_token(unfilled):
        return lesson._replace(task=tasks.MASKED_LM)
    if shift is not None:
        counts = [row.matches(shift) for row in _some(unfilled)]
        is_copy = 2 * sum(equal == count for equal, count in counts) > len(counts)
        is_padded_alike = shift == 0 and not is_copy and len({len(row.ids) for row in rows}) == 1
        if is_copy or sample.stated_task in tasks.PER_TOKEN or not is_padded_alike:
            return lesson._replace(task=tasks.CAUSAL_LM if is_copy else None, shift=shift, filler=filler)
    is_per_token = sample.stated_task in tasks.PER_TOKEN or not is_text or _end_together(rows)
    return lesson if is_per_token else None


def _end_together(rows: Sequence[Marked]) -> bool:
    """Whether texts of several lengths each have their last label at about their own end."""
    ends = [(row.stop, row.counted.rfind(1) + 1) for row in rows]
    is_unpadded = len({len(row.ids) for row in rows}) > len(rows) // 8 + 2
    is_together = 10 * sum(0 <= stop - last <= 2 for stop, last in ends) >= 9 * len(rows)
    return is_unpadded or (is_together and len({stop for stop, _ in ends}) > 1)


def _filler(rows: Sequence[Marked]) -> Optional[int]:
    """The id with which most rows' labels start twice, where the ids do not."""
    starts = Counter(
        row.labels[row.start]
        for row in _some(rows)
        for first in [slice(row.start, row.start + 2)]
        if row.counted[first] == b"\1\1" and len(set(row.labels[first])) == 1 < len(set(row.ids[first]))
    )
    return next((id_ for id_, count in starts.most_common(1) if 2 * count > len(_some(rows))), None)


def _has_mask_token(rows: Sequence[Marked]) -> bool:
    """Whether one id stands at most of the places whose label differs from the id."""
    replaced: List[Tuple[int, int]] = []
    for row in _some(rows):
        pairs = compress(zip(row.ids, row.labels), both(row.counted, flags(row.marks)))
        replaced += [] if row.matches(0)[0] == row.marks.count(LEARNED) else [p for p in pairs if p[0] != p[1]][:32]
    commonest = Counter(id_ for id_, _ in replaced).most_common(1)
    return bool(commonest) and 2 * commonest[0][1] > len(replaced) > 2


def _whole(feature: Feature, rows: List[Marked], task: str, masks: Sequence[str]) -> Lesson:
    """The feature is its own label. Targets leave their padding out of the loss, but `labels` only their -100."""

    def marked(row: Marked) -> Marked:
        weighs_padding = feature.role == roles.LABEL or not row.record.features.keys().isdisjoint(masks)
        return row.learning(_masked(_counted(row.ids) if weighs_padding else row.marks, row.record, masks))

    lesson = Lesson(feature, list(map(marked, rows)), task, loss_masks=masks)
    is_early = any(map(loss.may_be_one_place_early, masks)) and _starts_on_the_prompt(lesson.rows)
    return lesson._replace(shift=1) if is_early else lesson


def _starts_on_the_prompt(rows: Sequence[Marked]) -> bool:
    """A mask that is one place early starts at a template's last token, and never counts the last of a record."""
    firsts = [row.ids[at : at + 2] for row in rows for at in [row.marks.find(LEARNED)] if row.start < at < row.stop - 1]
    if len(firsts) < _FEWEST_ALIKE or any(row.marks[row.stop - 1] == LEARNED for row in rows):
        return False
    return len({ids[0] for ids in firsts}) == 1 < len({ids[1] for ids in firsts})


def _from_places(sample: Sample, text: Feature, rows: List[Marked]) -> Iterator[Lesson]:
    """BERT lists the places to predict, with 0 for none. SQuAD gives an answer's first and last."""
    positions, span = loss.masked_positions(sample.schema), loss.answer_span(sample.schema)
    if not positions and len(span) != 2:
        return
    marked = []
    for row in rows:
        features, counted = row.record.features, bytearray(len(row.ids))
        places = features.get(positions, ()) if positions else ()
        if not positions and all(name in features for name in span):
            places = range(max(features[span[0]][0], 0), min(features[span[1]][0] + 1, len(counted)))
        for place in (place for place in places if 0 < place < len(counted)):
            counted[place] = 1
        marked.append(row.learning(bytes(counted)))
    yield Lesson(text, marked, tasks.MASKED_LM if positions else tasks.QUESTION_ANSWERING)


def _alone(sample: Sample, texts: List[Feature], rows: Dict[str, List[Marked]]) -> Iterator[Lesson]:
    """Ids with nothing else to predict are a language model's, unless they are made for an encoder."""
    text, task = texts[0], sample.stated_task
    others = [name for name in sample.seen if name != text.name]
    has_answers = any(map(loss.may_be_an_answer, others)) or any(one.role == roles.LABEL for one in sample.features)
    if len(texts) > 1 or has_answers or sample.is_test or not loss.is_document(text.name):
        return
    can_mask = mask_ids(sample.vocabularies.get(text.name), sample.special.get(text.name))
    if task == tasks.CAUSAL_LM or (task is None and not can_mask):
        yield _whole(text, rows[text.name], tasks.CAUSAL_LM, ())._replace(is_assumed=task is None)


def _pad_under_masks(rows: Dict[str, List[Marked]]) -> Optional[int]:
    masked = (row for own in rows.values() for row in own if row.shown_by is ShownBy.MASK and row.length)
    under = {row.ids[row.marks.index(PADDING)] for row in masked if PADDING in row.marks}
    return under.pop() if len(under) == 1 else None


def _counted(labels: Ids, filler: Optional[int] = None) -> bytes:
    if filler is not None:
        return bytes([label >= 0 and label != filler for label in labels])
    try:  # The last of a number's eight bytes holds its sign.
        return struct.pack(f"<{len(labels)}q", *labels)[7::8].translate(_HAS_NO_SIGN)
    except struct.error:
        return bytes([label >= 0 for label in labels])


def _masked(counted: bytes, record: SampledRecord, masks: Sequence[str]) -> bytes:
    for mask in (record.features.get(name, ()) for name in masks):
        if len(mask) == len(counted):
            counted = both(counted, flags(mask))
    return counted


def _moved_on(row: Marked) -> Marked:
    """Moves each mark from the token that predicts to the one predicted. The ids may lack the last of those."""
    ids, stop = list(row.ids), row.stop
    real = flags(row.marks)
    if row.labels and stop and row.counted[stop - 1] and (stop == len(ids) or row.labels[stop - 1] != ids[stop]):
        ids[stop : stop + 1], real, stop = [row.labels[stop - 1]], real[:stop] + b"\1" + real[stop + 1 :], stop + 1
    return Marked(row.record, ids, real, row.start, stop, row.shown_by).learning((b"\0" + row.counted)[: len(ids)])


def _some(rows: Sequence[Marked]) -> Sequence[Marked]:
    return rows[:: 1 + len(rows) // _PROBED]
