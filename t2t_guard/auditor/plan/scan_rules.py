"""Between the schema and a scan: what the records showed, and what to check in them."""

from typing import Dict, Iterator, Mapping, Tuple

from t2t_guard.auditor.plan.preview import Preview
from t2t_guard.auditor.results.spec import NO_BOUND, ScanRule, Sign
from t2t_guard.auditor.results.tally import FeatureStats
from t2t_guard.rules import IGNORE_INDEX
from t2t_guard.schema import roles
from t2t_guard.schema.feature import Feature, Source
from t2t_guard.schema.resolve import Schema
from t2t_guard.schema.seen import Seen

Stats = Mapping[str, FeatureStats]


def seen_in(stats: Stats, preview: Preview) -> Dict[str, Seen]:
    return {
        name: preview.looks.get(name, Seen())._replace(
            records=one.records,
            ids=one.ids,
            low=one.low,
            high=one.high,
            min_length=one.min_length,
            max_length=one.max_length,
            unlike_partner=one.records_with(Sign.LENGTH_DIFFERS),
            bytes_records=one.bytes_records,
            float_records=one.float_records,
        )
        for name, one in stats.items()
    }


def scan_rules(schema: Schema, preview: Preview, stats: Stats, unit: str) -> Iterator[ScanRule]:
    """`unit` is that of the dataset's shards."""
    # A padding-free batch is one row of many sequences, whose positions show how long each is.
    positions = [
        one.high for name, one in stats.items() if unit == "batches" and roles.is_position_ids(name) and one.ids
    ]
    for name, feature in schema.ids.items():
        fits_in_pieces = bool(positions) and feature.role == roles.TOKEN and max(positions) < (feature.max_length or 0)
        is_cut_by_loader = unit == "stream" or (unit == "documents" and not feature.length_is_from(Source.FLAG))
        errors = [Sign.TOO_LONG] * feature.length_is_error + [Sign.LENGTH_DIFFERS] * feature.must_match_partner
        yield ScanRule(
            name,
            feature.size or NO_BOUND,
            feature.allow,
            feature.role,
            bytes_are_wrong=name in stats and _mixes_bytes_with_numbers(stats[name]),
            eos=feature.special.eos if feature.role in (roles.TOKEN, roles.LABEL) else None,
            partner=None if feature.picks_choice else feature.partner,
            token_count=feature.token_count,
            max_length=None if is_cut_by_loader or fits_in_pieces else feature.max_length,
            usual_length=preview.usual_lengths.get(name) if unit == "examples" else None,
            fillers=_fillers(feature),
            error_signs=(*errors, Sign.POINTS_OUTSIDE),
        )
    for name, feature in schema.others.items():
        if feature.role in roles.MASKS:
            yield ScanRule(
                name,
                NO_BOUND,
                feature.allow,
                feature.role,
                bytes_are_wrong=_mixes_bytes_with_numbers(stats[name]),
                eos=None,
                partner=feature.partner,
                fillers=(0,) if feature.partner and not roles.is_of_packing(name) else (),
                error_signs=(Sign.LENGTH_DIFFERS,),
                refuses_negatives=bool(stats[name].ids) and stats[name].low < 0 and not stats[name].float_records,
            )
        elif feature.role == roles.LENGTHS:
            yield ScanRule(name, NO_BOUND, role=feature.role)


def _mixes_bytes_with_numbers(stats: FeatureStats) -> bool:
    return bool(stats.records and stats.bytes_records)


def _fillers(feature: Feature) -> Tuple[int, ...]:
    """The ids that leave a sequence without content, if it holds no others."""
    if feature.role == roles.LABEL:
        return (IGNORE_INDEX,) if IGNORE_INDEX in feature.allow else ()
    known = (getattr(feature.special, name) for name in ("pad", "eos", "bos") if name not in feature.assumed)
    return tuple(sorted({id_ for id_ in known if id_ is not None})) if feature.role == roles.TOKEN else ()
