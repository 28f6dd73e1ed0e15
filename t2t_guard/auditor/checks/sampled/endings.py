"""Whether a model could learn from these targets when to stop."""

from collections import Counter
from itertools import chain, compress, filterfalse
from typing import FrozenSet, Iterator, List, NamedTuple, Optional, Sequence

from t2t_guard import tasks
from t2t_guard.auditor.checks.sampled.lessons import Learning, Lesson
from t2t_guard.auditor.checks.sampled.marks import Marked
from t2t_guard.auditor.checks.sampled.sample import Sample, Symptom, sampled_share
from t2t_guard.auditor.results.report import LEARNED, PADDING
from t2t_guard.formatting import plural
from t2t_guard.schema import loss, roles
from t2t_guard.vocab import SpecialIds

_TAIL = 3  # A chat template may put a line break after the marker that ends a turn.
_MIN_LENGTHS, _SHORTEST_LIMIT = 3, 8
_LARGEST_ALPHABET = 512
_FEWEST_AT_LIMIT, _TIMES_AS_MANY = 5, 4
_COMMON_IDS, _FEWEST_CLOSING = 50, 8
_IS_LEARNED = bytes(mark == LEARNED for mark in range(256))


class Endings(NamedTuple):
    lesson: Lesson
    rows: List[Marked]  # Those that teach anything.
    special: SpecialIds
    enders: FrozenSet[int]  # The EOS, and markers such as a chat model's end of turn.

    def is_learned_in(self, row: Marked) -> bool:
        after_first = slice(row.start + 1, None)  # GPT-2's BOS is its EOS.
        return not self.enders.isdisjoint(compress(row.ids[after_first], row.marks[after_first].translate(_IS_LEARNED)))

    def ends(self, row: Marked) -> bool:
        return not self.enders.isdisjoint(row.ids[max(row.start, row.stop - _TAIL) : row.stop])


def find_endings(sample: Sample, learning: Learning) -> List[Endings]:
    found = []
    for lesson in learning.lessons:
        special = sample.special.get(lesson.text.name)
        rows = [row for row in learning.rows[lesson.text.name] if LEARNED in row.marks]
        is_written = lesson.task in (tasks.CAUSAL_LM, tasks.SEQ2SEQ) and not _is_for_ctc(sample, lesson)
        if is_written and not sample.is_stream and rows and special and special.eos is not None:
            enders = _enders(rows, special, sample.pad_also_ends(lesson.text.name))
            found.append(Endings(lesson, rows, special, enders | {special.eos}))
    return found


def check_endings(sample: Sample, every: Sequence[Endings]) -> Iterator[Symptom]:
    for endings in every:
        symptom = None
        if not any(map(endings.is_learned_in, endings.rows)):
            symptom = _masked_eos(sample, endings) or _missing_eos(sample, endings)
        yield from filter(None, [symptom or _truncated_targets(sample, endings)])


def cut_records(sample: Sample, endings: Endings) -> Optional[List[Marked]]:
    """Those that reach the greatest length before they end. None for windows, whose text goes on in the next."""
    rows = endings.rows
    if is_packed(sample) or 2 * sum(row.record.is_cut for row in rows) > len(rows):
        return None
    longest = max(row.length for row in rows)
    cut = [row for row in rows if row.length == longest and not row.record.is_cut and not endings.ends(row)]
    whole = [row for row in rows if row.length < longest]
    if len(cut) < 2 or longest < _SHORTEST_LIMIT:
        return []
    if 2 * sum(map(endings.ends, whole)) < len(whole) and not piled_up(rows):
        return None  # Shorter ones lack the EOS too, so its absence shows no cut.
    has_prompts = _most(row.marks[row.start + 1] != LEARNED for row in cut)
    openings = Counter(tuple(row.ids[row.start : row.start + 2]) for row in cut).most_common(3)
    has_template = len(cut) > 2 * len(openings) and 10 * sum(count for _, count in openings) >= 9 * len(cut)
    if endings.lesson.task == tasks.SEQ2SEQ or has_prompts or has_template:
        return cut
    are_documents = 20 * len(whole) >= len(rows) and _most(map(endings.ends, whole))
    return cut if are_documents and not any(map(endings.is_learned_in, cut)) and _rest_is_lost(endings, cut) else None


def piled_up(rows: List[Marked]) -> List[Marked]:
    """Those of the greatest length, if far too many different ones have it. They were cut, with or without an EOS."""
    counts = Counter(row.length for row in rows)
    longest = max(counts)
    usual = max(counts[length] for length in range(longest - 8, longest))
    pile = [row for row in rows if row.length == longest] if len(counts) > 2 else []
    different = len({tuple(row.ids) for row in pile})
    return pile if different >= _FEWEST_AT_LIMIT and len(pile) >= _TIMES_AS_MANY * usual else []


def _rest_is_lost(endings: Endings, cut: List[Marked]) -> bool:
    """If a text goes on in another record, as many records start in mid-sentence as end so: with `,` or `of`, say."""
    counts = Counter(chain.from_iterable(row.ids[row.start : row.stop] for row in cut))
    common = {id_ for id_, _ in counts.most_common(_COMMON_IDS)} - endings.special.all
    firsts = {next(filterfalse(endings.special.all.__contains__, row.ids[row.start :]), None) for row in endings.rows}
    closing = len(common.intersection(row.ids[row.stop - 1] for row in cut))
    return closing >= _FEWEST_CLOSING and 3 * len(common & firsts) < closing


def is_packed(sample: Sample) -> bool:
    positions = [one for one in sample.features if roles.is_position_ids(one.name)]
    starts_again = any(0 in ids[ids.index(1) :] for one in positions for _, ids in sample.rows(one)[:8] if 1 in ids)
    return starts_again or any(map(loss.is_of_packed_records, sample.schema.others.values()))


def _most(facts: Iterator[bool]) -> bool:
    counts = Counter(facts)
    return counts[True] >= 9 * counts[False]


def _enders(rows: Sequence[Marked], special: SpecialIds, pad_also_ends: bool) -> FrozenSet[int]:
    """The markers that end a tenth of the records. Others, such as Whisper's language token, only open a text."""
    markers = special.all - {special.pad, special.bos, special.unknown, special.eos}
    markers |= special.all & {special.pad} if pad_also_ends else set()
    counts: Counter[int] = Counter()
    for row in rows if markers else ():
        first_word = next((at for at in range(row.start, row.stop) if row.ids[at] not in special.all), row.stop)
        tails = (row.ids[max(first_word, stop - _TAIL) : stop] for stop in (row.stop, row.marks.rindex(LEARNED) + 1))
        counts.update(markers.intersection([id_ for tail in tails for id_ in tail]))
    return frozenset(id_ for id_, count in counts.items() if 10 * count >= len(rows))


def _is_for_ctc(sample: Sample, lesson: Lesson) -> bool:
    """Its labels are letters, with `|` between words, and it needs no EOS."""
    vocabulary = sample.vocabularies.get(lesson.text.name)
    is_alphabet = vocabulary and vocabulary.size <= _LARGEST_ALPHABET and "|" in vocabulary.tokens.values()
    return bool(is_alphabet) and lesson.text.role == roles.LABEL and sample.stated_task != tasks.SEQ2SEQ


def _masked_eos(sample: Sample, endings: Endings) -> Optional[Symptom]:
    lesson, rows = endings.lesson, endings.rows
    if not lesson.labels and not lesson.loss_masks:
        return None
    found = [(row, place) for row in rows for place in [_ender_after_answer(row, endings.enders)] if place]
    is_only_padding = all(row.marks[place] == PADDING for row, place in found)
    longest = max(row.length for row in rows)
    if not found or (is_only_padding and any(row.length == len(row.ids) < longest for row in rows)):
        return None
    row, place = found[0]
    eos, labels = row.ids[place], lesson.labels
    is_by_labels = labels and row.record.features[labels.name][place - (lesson.shift or 0)] < 0
    name = labels.name if labels and (is_by_labels or not lesson.loss_masks) else lesson.loss_masks[0]
    message = (
        f"{lesson.text.name} has the EOS ({eos}) in {len(found):,} of {plural(len(rows), 'sampled record')}, but "
        f"{name} is always {-100 if is_by_labels else 0} there, so a model cannot learn to stop. "
    )
    if is_by_labels and endings.special.pad in (None, eos):
        message += "The EOS is also the pad token, and labels were masked by id: mask by place, or add a pad token "
        message += "and a row for it to the model's table."
    else:
        message += "Count it as part of the answer."
    may_be_early = not labels and loss.may_be_one_place_early(name) and row.marks[row.start] == LEARNED
    is_error = not sample.is_test and not may_be_early
    return Symptom("masked_eos", name, message, row.record, place, (), lesson.text.name, is_error)


def _ender_after_answer(row: Marked, enders: FrozenSet[int]) -> Optional[int]:
    places = (at for _, stop in row.spans_of(LEARNED) for at in range(stop, min(stop + 2, len(row.ids))))
    return next((place for place in places if row.ids[place] in enders), None)


def _missing_eos(sample: Sample, endings: Endings) -> Optional[Symptom]:
    """Windows and truncated records rightly lack it, and they all have the greatest length."""
    lesson, rows = endings.lesson, endings.rows
    longest = max(row.length for row in rows)
    whole = [row for row in rows if row.length < longest and not row.record.is_cut]
    if 4 * len(whole) < len(rows) or len({row.length for row in whole}) + 1 < _MIN_LENGTHS:
        return None
    if not sample.is_collated and any(map(loss.is_of_seqio_cache, sample.seen)):
        return None
    model = sample.schema.model
    is_error = sample.is_collated and not lesson.is_assumed and not sample.is_test and (not model or bool(model.task))
    # Without a tokenizer, an id that ends every record may be an end marker that the model's configuration lacks.
    is_error &= lesson.text.name in sample.vocabularies or len({row.ids[row.stop - 1] for row in whole}) > 1
    message = (
        f"{lesson.text.name} ends with the EOS ({endings.special.eos}) in none of "
        f"{plural(len(rows), 'sampled record')} of varied lengths, so a model cannot learn to stop. Append it"
    )
    message += "." if sample.is_collated else ", unless your loader does."
    return Symptom("missing_eos", lesson.text.name, message, whole[0].record, whole[0].stop - 1, is_error=is_error)


def _truncated_targets(sample: Sample, endings: Endings) -> Optional[Symptom]:
    cut, name = cut_records(sample, endings) or [], endings.lesson.text.name
    if 2 * len(cut) <= len(endings.rows):
        return None
    message = (
        f"{name} is cut at {cut[0].length:,} ids, before its EOS, in "
        f"{sampled_share(len(cut), len(endings.rows), 'record')}, so a model seldom sees a text end. "
        "Raise the length limit, or leave long records out."
    )
    return Symptom("truncated_targets", name, message, cut[0].record, cut[0].stop - 1)
