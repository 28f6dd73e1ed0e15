"""Runs the scanners below `audit`, where a test can choose how the bytes arrive."""

import io

from t2t_guard.auditor.formats.tfrecord.engine import new_scanner
from t2t_guard.auditor.formats.tfrecord.mend import take_repaired
from t2t_guard.auditor.formats.tfrecord.walk import Listener, Walk
from t2t_guard.auditor.results.spec import NO_BOUND, InC, Parallel, ScanRule, ScanSpec, Sign, Text
from tests.support.strategies import ID_FEATURES


class Trickle(io.BytesIO):
    """Gives each read a random number of bytes."""

    def __init__(self, content, random):
        super().__init__(content)
        self._random = random

    def readinto(self, room):
        return super().readinto(room[: self._random.choice([1, 11, 12, 13, 100, 1000, 5000, 10**6, 10**6])])


def spec_for(bound, eos=1, signs=False, **settings):
    """With `signs`, every check of lengths is on as well."""
    rules = [
        ScanRule(
            name, bound, bytes_are_wrong=name == "targets", eos=eos, may_mend=InC.FREELY, pad=eos % 2 * 300 % bound
        )
        for name in ID_FEATURES[:-1]
    ]
    rules.append(ScanRule("labels", bound, (-100,), "label", eos=eos))
    if signs:
        every = (Sign.LENGTH_DIFFERS, Sign.TOO_LONG, Sign.POINTS_OUTSIDE)
        rules[0] = rules[0]._replace(max_length=64, fillers=(0, 1), error_signs=every)
        rules[1] = rules[1]._replace(max_length=33, usual_length=16, eos=None)
        rules[3] = rules[3]._replace(partner="inputs", fillers=(-100,))
        rules.append(ScanRule("mask", NO_BOUND, role="mask", partner="targets", error_signs=every))
        rules.append(ScanRule("masked_lm_positions", NO_BOUND, role="position", partner="inputs", error_signs=every))
    texts = (Text(rule.name, rule.pad, keeps_ignore_index=rule.name == "targets") for rule in rules if rule.may_mend)
    parallels = tuple(Parallel((text,)) for text in texts if settings.get("repair_mode") != "drop")
    return ScanSpec(tuple(rules), parallels=parallels, **{"max_findings": 10**6, **settings})


def scan(name, content, spec, random=None, chunk=2**18):
    """The scan, and what a repair kept, dropped and changed."""
    scanner = new_scanner(spec, name)
    stream = Trickle(content, random) if random else io.BytesIO(content)
    return Walk(stream, scanner, Listener(), spec.max_findings, chunk).whole(), take_repaired(scanner, spec)
