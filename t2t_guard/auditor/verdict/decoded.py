"""Decodes a few sampled records for people to read, with the spans that are learned."""

from itertools import takewhile
from operator import eq
from typing import Iterator, List, Mapping, Tuple

from t2t_guard.auditor.checks.sampled import Sample
from t2t_guard.auditor.checks.sampled.lessons import Learning
from t2t_guard.auditor.checks.sampled.marks import Marked, flags
from t2t_guard.auditor.results.report import LEARNED, DecodedText, WholeText
from t2t_guard.auditor.verdict.wording import excerpt
from t2t_guard.schema.feature import Feature
from t2t_guard.vocab import Vocabulary

Span = Tuple[int, int]
_RECORDS, _FEATURES = 3, 3
_OPENING, _ENDING = 20, 12  # Tokens, of the record and of its answer.
_BEFORE_ANSWER, _AFTER_ANSWER = 8, 4
_SHORTEST_GAP = 9


def decode_records(sample: Sample, learning: Learning, paths: Mapping[int, str]) -> Iterator[DecodedText]:
    decodable = [one for one in learning.texts if one.name in sample.vocabularies]
    features = sorted(decodable, key=lambda one: learning.lesson_of(one.name) is not None)[-_FEATURES:]
    rows = {one.name: {id(row.record): row for row in learning.rows[one.name]} for one in features}
    records = [record for record in sample.records if any(id(record) in own for own in rows.values())]
    for record in records[:: -(-len(records) // _RECORDS) or 1]:
        for feature in (one for one in features if id(record) in rows[one.name]):
            row, vocabulary = rows[feature.name][id(record)], sample.vocabularies[feature.name]
            if not learning.is_known:
                row = row._replace(marks=flags(row.marks))
            text, spans = _shortened(row, feature, vocabulary)
            whole = _whole(row, learning, feature, vocabulary)
            learned = tuple(spans) if learning.is_known else None
            yield DecodedText(paths[record.shard], record.number, feature.name, text, learned, whole)


def _shortened(row: Marked, feature: Feature, vocabulary: Vocabulary) -> Tuple[str, List[Span]]:
    text, learned, previous_stop = "", row.spans_of(LEARNED), 0
    spans: List[Span] = []
    for start, stop in _kept(row):
        text += " ... " if text else ""
        piece = str(excerpt(row.ids[start:stop], feature, vocabulary))

        def offset(place: int, start: int = start, piece: str = piece) -> int:
            return sum(takewhile(bool, map(eq, piece, str(excerpt(row.ids[start:place], feature, vocabulary)))))

        for first, last in ((max(a, start), min(b, stop)) for a, b in learned if a < stop and b > start):
            left, right = offset(first), offset(last)
            left = right - len(piece[left:right].lstrip(" "))
            goes_on = spans and first == start and not row.marks[previous_stop - 1 : start + 1].strip(bytes([LEARNED]))
            if goes_on:
                spans[-1] = (spans[-1][0], len(text) + right)
            elif left < right:
                spans.append((len(text) + left, len(text) + right))
        text, previous_stop = text + piece, stop
    return text + (" ..." if row.record.is_cut else ""), spans


def _kept(row: Marked) -> List[Span]:
    """The start and the end of the record, and of what is learned in it."""
    wanted = [(row.start, row.start + _OPENING), (row.stop - _ENDING, row.stop)]
    if LEARNED in row.marks:
        first, last = row.marks.index(LEARNED), row.marks.rindex(LEARNED) + 1
        wanted += [(first - _BEFORE_ANSWER, first + _ENDING), (last - _ENDING, last + _AFTER_ANSWER)]
    kept: List[Span] = []
    for start, stop in sorted((max(start, row.start), min(stop, row.stop)) for start, stop in wanted):
        if kept and start < kept[-1][1] + _SHORTEST_GAP:
            kept[-1] = (kept[-1][0], max(stop, kept[-1][1]))
        else:
            kept.append((start, stop))
    return kept if row.length else [(0, min(len(row.ids), _OPENING))]


def _whole(row: Marked, learning: Learning, feature: Feature, vocabulary: Vocabulary) -> WholeText:
    lesson = learning.lesson_of(feature.name)
    are_classes = bool(lesson and lesson.labels and lesson.labels.holds_classes)
    labels = row.labels if row.labels and (are_classes or row.matches(0)[0] < row.marks.count(LEARNED)) else ()
    ids, tokens = {*row.ids, *labels}, vocabulary.tokens
    own = {id_: tokens[id_] for id_ in ids if id_ in tokens}
    small = Vocabulary(vocabulary.size, vocabulary.source, own, vocabulary.join, special=vocabulary.special)
    return WholeText(row.ids, row.marks, small, labels, are_classes, row.record.is_cut)
