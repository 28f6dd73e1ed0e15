import numpy as np
import pytest

from t2t_guard.causes import IdSummary, guess_cause


def cause_of(values, bound, is_class_label=False):
    values = [int(value) for value in values]
    bad = [value for value in values if not 0 <= value < bound]
    return guess_cause(IdSummary(min(bad), max(bad), bound, min(values), max(values), len(set(values)), is_class_label))


@pytest.mark.parametrize("dtype", ["uint16", "uint32", "uint64"])
@pytest.mark.parametrize("marker", [-1, -100])
def test_negative_marker_in_an_unsigned_type_is_a_bad_cast(dtype, marker):
    cause = cause_of(np.array([5, marker]).astype(dtype), 100)
    assert cause.name == "bad_cast"
    assert f"({marker} stored as {dtype})" in cause.evidence


@pytest.mark.parametrize(
    "bound, dtype", [(32769, "int16"), (50257, "int16"), (119547, "int16"), (250002, "int16"), (256, "int8")]
)
def test_vocabulary_that_overflows_its_type_is_a_bad_cast_at_any_size(bound, dtype):
    cause = cause_of(np.arange(bound).astype(dtype), bound)
    assert cause.name == "bad_cast"
    assert f"wrapped as {dtype}" in cause.evidence


@pytest.mark.parametrize("markers", [[-1], [-2], [-100], [-200], [-1, -100], [-1, -2]])
@pytest.mark.parametrize("bound", [256, 119547])
def test_markers_are_not_taken_for_wrapped_ids(markers, bound):
    assert cause_of([5, *markers], bound) is None


@pytest.mark.parametrize("values, bound", [([40000, -20000], 119547), ([5, -20000], 40000), ([5, 65535], 65535)])
def test_value_that_no_cast_explains_has_no_cause(values, bound):
    assert cause_of(values, bound) is None


def test_classes_that_reach_their_count_and_skip_zero_are_numbered_from_one():
    assert cause_of([1, 2, 3], 3, is_class_label=True).name == "labels_from_one"
    assert cause_of([0, 1, 2, 3], 3, is_class_label=True) is None
    assert cause_of([1, 2, 3, 4], 3, is_class_label=True) is None
    assert cause_of([1, 2, 3], 3) is None


def test_as_many_distinct_ids_as_rows_but_spread_wide_were_not_renumbered():
    cause = cause_of(range(1800, 90001, 1800), 50)
    assert cause.name == "ids_not_renumbered"
    assert cause.evidence == "has only 50 distinct ids, for a bound of 50, but they reach 90000"


@pytest.mark.parametrize("values", [[5, 90000], range(0, 90000, 100), range(2, 52)], ids=["few", "many", "shifted"])
def test_other_ids_past_the_table_are_not_called_raw(values):
    assert cause_of(values, 50) is None
