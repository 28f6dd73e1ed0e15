"""Runs the scanners below `audit`, where a test can choose how the bytes arrive."""

import io

from t2t_guard.auditor.formats.tfrecord.engine import new_scanner
from t2t_guard.auditor.formats.tfrecord.mend import take_repaired
from t2t_guard.auditor.formats.tfrecord.walk import Listener, Walk
from t2t_guard.auditor.results.spec import ScanRule, ScanSpec
from tests.support.strategies import ID_FEATURES


class Trickle(io.BytesIO):
    """Gives each read a random number of bytes."""

    def __init__(self, content, random):
        super().__init__(content)
        self._random = random

    def readinto(self, room):
        return super().readinto(room[: self._random.choice([1, 11, 12, 13, 100, 1000, 5000, 10**6, 10**6])])


def spec_for(bound, **settings):
    rules = tuple(
        ScanRule(name, bound, (-100,) * (name == "labels"), name == "targets", name != "labels") for name in ID_FEATURES
    )
    return ScanSpec(rules, **{"max_findings": 10**6, **settings})


def scan(name, content, spec, random=None, chunk=2**18):
    """The scan, and what a repair kept, dropped and changed."""
    scanner = new_scanner(spec, name)
    stream = Trickle(content, random) if random else io.BytesIO(content)
    return Walk(stream, scanner, Listener(), spec.max_findings, chunk).whole(), take_repaired(scanner, spec)
