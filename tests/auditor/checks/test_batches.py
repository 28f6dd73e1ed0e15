"""The checks on whole batches against the C, which takes one record at a time."""

from random import Random

import numpy as np
import pytest

from t2t_guard.auditor.checks.batches import BatchCounter
from t2t_guard.auditor.checks.columns import Column
from t2t_guard.auditor.formats.columnar.skimming import ColumnScanner, Skimmer
from t2t_guard.auditor.formats.compiled import FALLBACK
from t2t_guard.auditor.results.spec import ScanRule, ScanSpec, Sign
from t2t_guard.schema import roles
from tests.support.records import framed
from tests.support.scanning import scan

DTYPES = ["i1", "u1", "<i2", "<u2", ">i2", "<i4", "<u4", ">u4", "<i8"]


def random_spec(random):
    bound, errors = random.choice([5, 100, 300, 70000]), tuple(random.sample(list(Sign)[:3], 2))
    common = {"eos": random.choice([1, None, 99]), "error_signs": errors, "max_length": random.choice([None, 6])}
    rules = (
        ScanRule("input_ids", bound, random.choice([(), (-1,), (127,)]), fillers=(0, 1), usual_length=4, **common),
        ScanRule("labels", bound, (-100,), roles.LABEL, partner="input_ids", fillers=(-100,), **common),
        ScanRule("attention_mask", 2**31, (), roles.MASK, partner="input_ids", **common),
        ScanRule("masked_lm_positions", 2**31, (), roles.POSITION, partner="input_ids", **common),
    )
    return ScanSpec(rules, random.choice([0, 3, 1000]), histograms=random.random() < 0.5)


def random_row(random, dtype, odd_share):
    row, limits = [], np.iinfo(dtype)
    while random.random() < 0.75:
        odd = [-1, -1, -100, -100, -3, 1, 99, 100, 127, int(limits.min), int(limits.max)]
        row += [random.choice(odd) if random.random() < odd_share else random.randrange(5)] * random.choice([1, 1, 3])
    return [value for value in row if limits.min <= value <= limits.max]


@pytest.mark.parametrize("seed", range(6))
def test_batches_give_the_tally_of_single_records(seed, monkeypatch):
    monkeypatch.setattr("t2t_guard.auditor.checks.columns._SPAN", 7)
    monkeypatch.setattr("t2t_guard.auditor.checks.columns._FEW_ROWS", seed % 2 * 32)
    random = Random(seed)
    for _ in range(40):
        spec, odd_share, first = random_spec(random), random.choice([0, 0.05, 0.6]), 0
        dtypes = {name: random.choice(DTYPES) for name in (*(rule.name for rule in spec.rules), "other")}
        counter, records, errors = BatchCounter(spec), [], {}
        for size in (random.randrange(12) for _ in range(3)):
            rows = {name: [random_row(random, dtype, odd_share) for _ in range(size)] for name, dtype in dtypes.items()}
            records += [{name: rows[name][row] for name in dtypes} for row in range(size)]
            columns = {
                name: Column(np.array([v for one in own for v in one], dtypes[name]), np.cumsum([0, *map(len, own)]))
                for name, own in rows.items()
            }
            errors.update({first + row: bits for row, bits in counter.check_batch(first, columns, {}).items()})
            first += size
        reference = scan("portable", framed(*records), spec)[0].tally
        assert counter.tally() == reference._replace(
            findings=tuple(f._replace(offset=None) for f in reference.findings)
        )
        drops = scan("portable", framed(*records), spec._replace(repair_mode="drop"))[1][2]
        assert errors == {record: -bits for bits, record in zip(drops[::4], drops[1::4])}


def good_row(random, name, length):
    length = length if random.random() < 0.95 else random.randrange(9)
    choices = {"labels": [-100, -100, 3], "attention_mask": [0, 1], "other": [0, 7, 127]}.get(name, [0, 1, 1, 2, 4])
    return [random.choice(choices[: random.choice([2, 5])]) for _ in range(length)]


def test_the_compiled_counter_gives_the_same_tally_of_the_batches_that_it_takes(scanner):
    if scanner == FALLBACK:
        pytest.skip("it has no such counter")
    random, taken = Random(0), 0
    for _ in range(250):
        spec = random_spec(random)._replace(sample_step=random.choice([1, 4]))
        names = random.sample([*(rule.name for rule in spec.rules), "other"], random.randint(1, 5))
        dtypes = {name: random.choice([*DTYPES, "<u8"] if name != "labels" else ["i1", "<i4", "<i8"]) for name in names}
        reference, counter = BatchCounter(spec), BatchCounter(spec)
        skimmer = Skimmer(ColumnScanner.of(spec), counter, None)
        for first in range(0, 60, 10):
            lengths, columns = [random.choice([0, 4, 4, 5, 6, 6, 70]) for _ in range(random.randrange(5))], {}
            for name, dtype in dtypes.items():
                rows = [
                    random_row(random, dtype, 0.3) if random.random() < 0.05 else good_row(random, name, length)
                    for length in lengths
                ]
                values = np.array([value for row in rows for value in row], dtype)
                columns[name] = Column(values, np.cumsum([0, *map(len, rows)]))
            left = skimmer.left_of(first, len(lengths), columns)
            taken += bool(lengths and not left)
            assert counter.check_batch(first, left, {}) == reference.check_batch(first, columns, {})
        assert skimmer.tally() == reference.tally()
        assert list(skimmer.tally().features) == list(reference.tally().features)
    assert taken > 200


def test_a_sampled_histogram_is_near_the_whole_however_the_rows_are_batched():
    values = np.random.RandomState(0).randint(0, 100, 20 * 8000).astype("u2")
    values[77], drawn = 150, []
    for rows in (8000, 500):
        counter = BatchCounter(ScanSpec((ScanRule("tokens", 100),), histograms=True, sample_step=8))
        for first in range(0, 8000, rows):
            counter.check_batch(
                first, {"tokens": Column(values[20 * first :][: 20 * rows], 20 * np.arange(rows + 1))}, {}
            )
        drawn.append(counter.tally().features["tokens"].histograms)
    assert drawn[0] == drawn[1]
    assert (sum(drawn[0].past_bound.bins), sum(drawn[0].good.bins)) == (1, pytest.approx(len(values), rel=0.15))
