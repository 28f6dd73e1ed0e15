"""Pad, BOS and unknown ids where, or as often as, they should not be."""

import re
from typing import Iterator, Optional

from t2t_guard.auditor.checks.sampled.sample import Ids, Sample, Symptom, sampled_share, text_span
from t2t_guard.schema import loss
from t2t_guard.schema.feature import Feature
from t2t_guard.vocab import SpecialIds

_UNKNOWN_SHARE = 0.1  # Penn Treebank, cut to 10,000 words on purpose, has half of this.
_MIN_UNKNOWN = 5
_RESERVED_NAME = re.compile(r"[<\[].*[>\]]_?|_*(pad|padding|eos|unk|go|bos|sos)_*|", re.IGNORECASE)


def check_special_tokens(sample: Sample, feature: Feature) -> Iterator[Symptom]:
    reserved = _reserved_ids_are_words(sample, feature)
    if reserved:
        yield reserved
    elif feature.name in sample.special:
        checks = (_repeated_bos, _inner_padding, _unknown_flood)
        yield from filter(None, (check(sample, feature, sample.special[feature.name]) for check in checks))


def _reserved_ids_are_words(sample: Sample, feature: Feature) -> Optional[Symptom]:
    vocabulary = sample.vocabularies.get(feature.name)
    if not sample.is_t2t or vocabulary is None:
        return None
    special = vocabulary.special.all if vocabulary.special else ()
    tokens = [vocabulary.tokens.get(id_, "") for id_ in (0, 1)]
    if all(id_ in special or _RESERVED_NAME.fullmatch(token) for id_, token in enumerate(tokens)):
        return None
    message = (
        f"tensor2tensor takes id 0 for padding and 1 for the EOS, but in {vocabulary.source} they are "
        f"{tokens[0]!r:.40} and {tokens[1]!r:.40}. Put <pad> and <EOS> first in it, and generate the data again."
    )
    return Symptom("reserved_ids_are_words", feature.name, message)


def _repeated_bos(sample: Sample, feature: Feature, special: SpecialIds) -> Optional[Symptom]:
    if special.bos is None or sample.is_stream:
        return None
    twice, more, count = [], 0, 0
    for record, _ in sample.rows(feature):
        ids = sample.unmasked(record, feature)
        start, stop = text_span(ids, [] if special.pad == special.bos else [special.pad])
        repeats = next((place for place in range(start, stop) if ids[place] != special.bos), stop) - start
        count += 1
        more += repeats > 2
        if repeats == 2 and stop - start > 2:
            twice.append((record, start))
    # Longer runs are padding. Where the BOS also pads or ends, it comes twice by chance.
    by_chance = count / 2 if special.bos in (special.pad, special.eos) else 0
    if len(twice) <= max(more, by_chance):
        return None
    message = (
        f"{feature.name} starts with the BOS ({special.bos}) twice in {sampled_share(len(twice), count, 'record')}. "
        "A template and the tokenizer may each have added one: encode with add_special_tokens=False."
    )
    return Symptom("repeated_bos", feature.name, message, *twice[0], [record for record, _ in twice[1:3]])


def _inner_padding(sample: Sample, feature: Feature, special: SpecialIds) -> Optional[Symptom]:
    pad, vocabulary = special.pad, sample.vocabularies.get(feature.name)
    if pad is None or pad in (special.eos, special.bos, special.unknown):
        return None
    if special.eos is None and vocabulary is None:  # Padding after an EOS could not be told apart.
        return None
    # Qwen pads with the token that ends documents. A packed decoder's input has the pad id where each target starts.
    if loss.is_decoder_input(feature.name) or (vocabulary and "end" in vocabulary.tokens.get(pad, "")):
        return None
    found, count = [], 0
    for record, ids in sample.rows(feature):
        count += 1
        place = _pad_between_tokens(sample.unmasked(record, feature), pad, special) if pad in ids else None
        if place is not None:
            found.append((record, place))
    if not found:
        return None
    message = (
        f"{feature.name} has the pad id ({pad}) between tokens in {sampled_share(len(found), count, 'record')}. "
        "A model takes it for padding. A word or an unknown token may have been given that id."
    )
    return Symptom("inner_padding", feature.name, message, *found[0], [record for record, _ in found[1:3]])


def _pad_between_tokens(ids: Ids, pad: int, special: SpecialIds) -> Optional[int]:
    """Padding is in its place after an EOS or another marker, and before a BOS."""
    start, stop = text_span(ids, [pad])
    for place in range(start + 1, stop):
        before = ids[place - 1]
        if ids[place] == pad and before >= 0 and (before not in special.all or before == special.unknown):
            after = next(id_ for id_ in ids[place:stop] if id_ != pad)
            if after >= 0 and (after not in special.all or after in (special.eos, special.unknown)):
                return place
    return None


def _unknown_flood(sample: Sample, feature: Feature, special: SpecialIds) -> Optional[Symptom]:
    unknown = special.unknown
    if unknown is None:
        return None
    # A tokenizer without a pad token is often padded with its unknown one.
    padding = [unknown if special.pad is None else special.pad]
    rows = []
    for record, _ in sample.rows(feature):
        ids = sample.unmasked(record, feature)
        start, stop = text_span(ids, padding)
        text = [id_ for id_ in ids[start:stop] if id_ >= 0 and (id_ == unknown or id_ not in special.all)]
        rows.append((text.count(unknown), len(text), record, start))
    unknowns, total = sum(row[0] for row in rows), sum(row[1] for row in rows)
    if unknowns < max(_MIN_UNKNOWN, _UNKNOWN_SHARE * total):
        return None
    record, start = next(row[2:] for row in rows if row[0] and row[0] * total >= unknowns * row[1])
    message = (
        f"{feature.name} has the unknown id ({unknown}) in {sampled_share(unknowns, total, 'token')}. "
        "The vocabulary does not cover this text, or the text was split or cased in another way than it expects."
    )
    return Symptom(
        "unknown_flood", feature.name, message, record, list(record.features[feature.name]).index(unknown, start)
    )
