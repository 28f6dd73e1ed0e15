"""Pad, BOS, unknown and untrained ids where, or as often as, they should not be."""

import re
from collections import Counter
from itertools import compress
from typing import Iterator, Optional, Sequence

from t2t_guard.auditor.checks.sampled.endings import is_packed
from t2t_guard.auditor.checks.sampled.marks import Marked, ShownBy, by_shard
from t2t_guard.auditor.checks.sampled.sample import Ids, Sample, Symptom, sampled_share, text_span
from t2t_guard.formatting import listed
from t2t_guard.schema import loss, roles
from t2t_guard.schema.feature import Feature
from t2t_guard.vocab import SpecialIds

_UNKNOWN_SHARE = 0.1  # Penn Treebank, cut to 10,000 words on purpose, has half of this.
_MIN_UNKNOWN = 5
_RESERVED_NAME = re.compile(r"[<\[].*[>\]]_?|_*(pad|padding|eos|unk|go|bos|sos)_*|", re.IGNORECASE)


def check_special_tokens(sample: Sample, feature: Feature, rows: Sequence[Marked]) -> Iterator[Symptom]:
    yield from filter(None, [_untrained_tokens(sample, feature, rows)])
    reserved = _reserved_ids_are_words(sample, feature)
    if reserved:
        yield reserved
    elif feature.name in sample.special:
        checks = (_repeated_bos, _missing_bos, _inner_padding, _unknown_flood)
        yield from filter(None, (check(sample, feature, sample.special[feature.name], rows) for check in checks))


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


def _repeated_bos(sample: Sample, feature: Feature, special: SpecialIds, rows: Sequence[Marked]) -> Optional[Symptom]:
    if special.bos is None or sample.is_stream:
        return None
    twice, more, count = [], 0, len(rows)
    for record in (row.record for row in rows if special.bos in row.ids[: row.start + 1]):
        ids = sample.unmasked(record, feature)
        start, stop = text_span(ids, [] if special.pad == special.bos else [special.pad])
        repeats = next((place for place in range(start, stop) if ids[place] != special.bos), stop) - start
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


def _missing_bos(sample: Sample, feature: Feature, special: SpecialIds, rows: Sequence[Marked]) -> Optional[Symptom]:
    """Windows, and the later pieces of a long text, rightly lack it."""
    bos, rows = special.bos, [row for row in rows if row.length > 1]
    may_be_padding = bos in (special.pad, special.eos) and any(row.shown_by is not ShownBy.MASK for row in rows)
    if bos is None or sample.is_stream or (may_be_padding and any(row.start for row in rows)):
        return None
    without = [row for row in rows if row.ids[row.start] != bos]
    if not 0 < len(without) < len(rows):
        return None
    shards = by_shard(rows).values()
    is_by_shard = all(len({row.ids[row.start] == bos for row in own}) == 1 for own in shards) and len(rows) >= 2 * len(
        shards
    )
    longest = max(row.length for row in rows)
    may_go_on = sum(
        row.record.is_cut or (row.length == longest and row.ids[row.stop - 1] != special.eos) for row in rows
    )
    is_rare = len(rows) - len(without) < max(2, len(rows) / 10)
    if is_rare or (not is_by_shard and (len(without) <= 2 * may_go_on or is_packed(sample))):
        return None
    where = "every sampled record of this file, and in " if is_by_shard else ""
    message = (
        f"{feature.name} lacks the BOS ({bos}) in {where}{sampled_share(len(without), len(rows), 'record')}"
        f"{' in all' if is_by_shard else ''}; the others start with it. Tokenize all of the data in one way."
    )
    firsts = [own[0].record for own in by_shard(without).values()]
    also = firsts[1:] if is_by_shard else [row.record for row in without[1:3]]
    return Symptom("missing_bos", feature.name, message, without[0].record, without[0].start, also)


def _inner_padding(sample: Sample, feature: Feature, special: SpecialIds, rows: Sequence[Marked]) -> Optional[Symptom]:
    pad, vocabulary = special.pad, sample.vocabularies.get(feature.name)
    if pad is None or pad in (special.eos, special.bos, special.unknown):
        return None
    if special.eos is None and vocabulary is None:  # Padding after an EOS could not be told apart.
        return None
    # A packed decoder's input has the pad id where each target starts.
    if loss.is_decoder_input(feature.name) or sample.pad_also_ends(feature.name):
        return None
    found, count = [], len(rows)
    for record in (row.record for row in rows if pad in row.ids[row.start : row.stop]):
        place = _pad_between_tokens(sample.unmasked(record, feature), pad, special)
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


def _unknown_flood(sample: Sample, feature: Feature, special: SpecialIds, rows: Sequence[Marked]) -> Optional[Symptom]:
    unknown = special.unknown
    if unknown is None or unknown in (special.eos, special.bos) or not any(unknown in row.ids for row in rows):
        return None
    counts = []
    for row in rows:
        text = [id_ for id_ in compress(row.ids, row.marks) if id_ >= 0 and (id_ == unknown or id_ not in special.all)]
        if special.pad is None and row.shown_by is not ShownBy.MASK:  # Such a tokenizer is often padded with it.
            start, stop = text_span(text, [unknown])
            text = text[start:stop] or text
        counts.append((text.count(unknown), len(text), row))
    unknowns, total = sum(one[0] for one in counts), sum(one[1] for one in counts)
    if unknowns < max(_MIN_UNKNOWN, _UNKNOWN_SHARE * total):
        return None
    row = next(row for own, length, row in counts if own and own * total >= unknowns * length)
    message = (
        f"{feature.name} has the unknown id ({unknown}) in {sampled_share(unknowns, total, 'token')}. "
        "The vocabulary does not cover this text, or the text was split or cased in another way than it expects."
    )
    place = row.ids.index(unknown, row.start)
    return Symptom("unknown_flood", feature.name, message, row.record, place, is_error=2 * unknowns >= total)


def _untrained_tokens(sample: Sample, feature: Feature, rows: Sequence[Marked]) -> Optional[Symptom]:
    model, vocabulary = sample.schema.model, sample.vocabularies.get(feature.name)
    if not model or not model.blank_rows or not feature.table or feature.role != roles.TOKEN:
        return None
    blank = frozenset(model.blank_rows) - {sample.special.get(feature.name, SpecialIds()).pad}
    using = [(row, ids) for row in rows for ids in [blank.intersection(compress(row.ids, row.marks))] if ids]
    if not using:
        return None
    used = [id_ for id_, _ in Counter(id_ for _, ids in using for id_ in sorted(ids)).most_common()]
    names = [f"{vocabulary.decode([id_])} ({id_})" if vocabulary else str(id_) for id_ in used]
    message = (
        f"{feature.name} has {listed(names, 4)} in {sampled_share(len(using), len(rows), 'record')}. The model's row "
        "for each is blank and frozen, so it cannot tell them apart. Train the embeddings and the output layer too "
        "(in PEFT, modules_to_save or trainable_token_indices), or start from a model that has learned them."
    )
    row, ids = using[0]
    return Symptom("untrained_tokens", feature.name, message, row.record, row.ids.index(min(ids)), is_error=True)
