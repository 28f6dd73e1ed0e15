"""Whether the integer type of a feature can hold its vocabulary."""

from typing import Iterator, Mapping

from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.auditor.results.spec import NO_BOUND, ScanSpec
from t2t_guard.auditor.results.tally import FeatureStats
from t2t_guard.schema import roles


def narrow_dtypes(dtypes: Mapping[str, str], features: Mapping[str, FeatureStats], spec: ScanSpec) -> Iterator[Fault]:
    for name, dtype in dtypes.items():
        rule, stats = spec.rule_for(name), features.get(name)
        if not rule or not stats or rule.bound == NO_BOUND or stats.max_length < 2:
            continue
        holds_words = rule.role == roles.TOKEN or (rule.role == roles.LABEL and stats.high >= roles.MOST_CLASSES)
        capacity = 2 ** (int(dtype.lstrip("uint")) - dtype.startswith("int"))
        if holds_words and min(rule.bound, rule.token_count or rule.bound) > capacity:
            message = (
                f"{name} is stored as {dtype}, which ends at {capacity - 1}, but its bound is {rule.bound}. "
                "A cast would have turned larger ids into other ids."
                + (
                    ""
                    if rule.token_count
                    else " If the table is only padded, show that with the tokenizer as --vocab_file."
                )
            )
            yield Fault("narrow_dtype", message, "narrow_type")
