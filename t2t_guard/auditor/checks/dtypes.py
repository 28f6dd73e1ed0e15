"""Whether the integer type of a feature can hold its vocabulary."""

from typing import Iterator, Mapping

from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.auditor.results.spec import NO_BOUND, ScanSpec
from t2t_guard.auditor.results.tally import FeatureStats
from t2t_guard.schema import roles

_TABLE_PADDING = 128  # Tables are padded to a multiple of it, with rows that no token has.


def narrow_dtypes(dtypes: Mapping[str, str], features: Mapping[str, FeatureStats], spec: ScanSpec) -> Iterator[Fault]:
    for name, dtype in dtypes.items():
        rule, stats = spec.rule_for(name), features.get(name)
        if not rule or not stats or rule.bound == NO_BOUND or stats.max_length < 2:
            continue
        holds_words = rule.role == roles.TOKEN or (rule.role == roles.LABEL and stats.high >= roles.MOST_CLASSES)
        capacity = 2 ** (int(dtype.lstrip("uint")) - dtype.startswith("int"))
        excess = rule.bound - capacity
        may_be_padding = not rule.bound % _TABLE_PADDING and excess <= max(_TABLE_PADDING, capacity // 64)
        if holds_words and excess > 0 and not may_be_padding:
            message = (
                f"{name} is stored as {dtype}, which ends at {capacity - 1}, but its bound is {rule.bound}. "
                "A cast would have turned larger ids into other ids."
            )
            yield Fault("narrow_dtype", message, "narrow_type")
