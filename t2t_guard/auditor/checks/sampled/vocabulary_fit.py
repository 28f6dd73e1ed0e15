"""Did this vocabulary write these ids?"""

from collections import Counter
from itertools import chain
from typing import List, NamedTuple, Optional, Sequence

from t2t_guard.auditor.checks.sampled import gibberish, id_ranges, word_splits
from t2t_guard.auditor.checks.sampled.id_ranges import Shift
from t2t_guard.auditor.checks.sampled.lessons import Learning
from t2t_guard.auditor.checks.sampled.sample import Sample, Symptom, mask_ids, sampled_share
from t2t_guard.auditor.checks.sampled.word_splits import Splits, Text
from t2t_guard.schema import loss
from t2t_guard.schema.feature import Feature
from t2t_guard.vocab import SpecialIds, Vocabulary
from t2t_guard.vocab.encoders import CannotEncode, FaultySetup
from t2t_guard.vocab.round_trip import RoundTrip, round_trip_of


class Fit(NamedTuple):
    symptom: Optional[Symptom] = None  # The ids look foreign.
    shift: Optional[Shift] = None  # They look like this vocabulary's own, plus a number.
    skipped: Optional[str] = None  # Why words were not encoded again, as a clause.
    odd_shards: Sequence[int] = ()
    has_faulty_setup: bool = False  # That is why.


def check_fit(sample: Sample, learning: Learning, feature: Feature) -> Fit:
    vocabulary, lesson = sample.vocabularies[feature.name], learning.lesson_of(feature.name)
    texts = word_splits.texts_of(learning.rows[feature.name], lesson)
    if not texts:
        return Fit()
    ids = list(chain.from_iterable(text.ids for text in texts))
    counts = Counter(ids)
    high, stated = sample.seen[feature.name].high, sample.special.get(feature.name, SpecialIds())
    try:
        round_trip, skipped, has_faulty_setup = round_trip_of(vocabulary), None, False
    except CannotEncode as error:
        round_trip, skipped, has_faulty_setup = None, str(error), isinstance(error, FaultySetup)
    splits, evidence, shift = Splits(0, {}), [], None
    is_model_output = any(map(loss.may_be_model_output, (feature.name, *sample.seen.keys() - sample.schema.ids.keys())))

    if round_trip:
        splits = word_splits.compare_splits(texts, round_trip, mask_ids(vocabulary, vocabulary.special))
        if splits.excuse:
            skipped = f"{splits.excuse}, read the record"
        elif splits.is_foreign and (splits.is_strong or not is_model_output):
            evidence.append(_describe(splits, round_trip))
            shift = _shift_by_splits(texts, high, vocabulary, round_trip)
    is_confirmed = not splits.changed and splits.words >= 10 * word_splits.MIN_WORDS

    example = next(iter(splits.changed.values())) if evidence else texts[0]
    if not is_confirmed and not shift:
        shift = id_ranges.find_shift(counts, texts, high, stated, vocabulary)
    if shift and (feature.size is None or high < feature.size or high in feature.allow):
        shift = shift._replace(is_sure=True)  # A stray would be no error here, so doubt would end in clean.
    spare = gibberish.spare_ids(ids, counts, vocabulary)
    if not splits.is_strong and not is_confirmed:
        evidence += filter(None, [gibberish.mixed_scripts(texts, vocabulary)])
    clauses = [shift and shift.evidence, id_ranges.ceiling(counts, high, vocabulary), spare]
    clauses.append(id_ranges.commonest_are_absent(counts, vocabulary))
    if not (round_trip or shift or loss.is_prompt(feature.name)):
        clauses.append(id_ranges.word_in_place_of_eos(counts, texts, stated, vocabulary))
    of_ranges = [clause for clause in clauses if clause]
    if not evidence and not of_ranges:
        return Fit(None, None, skipped, splits.odd_shards, has_faulty_setup)
    # A weak model writes both odd words and mixed scripts, so they count as one sign.
    is_error = bool(splits.is_strong or (shift and shift.is_sure) or spare or bool(evidence) + len(of_ranges) > 1)
    verb = "did not write" if is_error else "may not have written"
    message = f"{vocabulary.source} {verb} the ids of {feature.name}: {'; '.join(evidence + of_ranges)}."
    if shift:
        message += f" They look {shift}." if shift.is_sure else f" They may be {shift}."
    if not is_error:
        message += (
            " A weak model's samples look so too." * bool(evidence) + " See whether the decoded text makes sense."
        )
    symptom = Symptom("vocab_mismatch", feature.name, message, example.record, is_error=is_error)
    is_open = has_faulty_setup and not is_error
    return Fit(symptom, shift, skipped if is_open else None, splits.odd_shards, is_open)


def _describe(splits: Splits, round_trip: RoundTrip) -> str:
    word = min(list(splits.changed)[:10], key=lambda word: (not round_trip.text(word).isalpha(), len(word)))
    stored, expected = (repr(" ".join(pieces)[:60]) for pieces in (word, round_trip.again(word)))
    changed = sampled_share(len(splits.changed), splits.words, "multi-piece word")
    return f"tokenizing again gives other ids for {changed}, such as {expected} for the stored {stored}"


def _shift_by_splits(texts: List[Text], high: int, vocabulary: Vocabulary, round_trip: RoundTrip) -> Optional[Shift]:
    special = vocabulary.special.all if vocabulary.special else frozenset()
    by = word_splits.shift_that_fits(texts, round_trip, special, max(high + 1 - vocabulary.size, 0))
    if by is None:
        return None
    return Shift(by, f"with {abs(by)} {'taken from' if by > 0 else 'added to'} each id, every word fits")
