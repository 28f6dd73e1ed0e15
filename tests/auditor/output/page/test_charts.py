"""Where Chromium puts the bars."""

import pytest

from t2t_guard.auditor.results.report import FileSummary
from tests.auditor.output.page.samples import audited_page, made_up_feature, made_up_page

PHONE = 360


def middle(box):
    return box["left"] + box["width"] / 2


def value_reader(tab, figure):
    """Turns a place on the screen into a value, as a reader does: by the labels of the axis."""
    labels = zip(tab.texts(f"{figure} .tick"), tab.boxes(f"{figure} .tick"))
    ticks = [(float(text.replace("k", "e3")), middle(box)) for text, box in labels if text[0].isdigit()]
    (low, left), (high, right) = ticks[0], ticks[-1]
    return lambda x: low + (high - low) * (x - left) / (right - left)


def test_the_bound_and_the_bars_sit_at_their_values(tab, tmp_path):
    tab.open(audited_page(tmp_path, [{"inputs": [-3, 5000, 20000, 20000, 45000, 10**12]}], vocab_size=30000))
    value_at = value_reader(tab, ".ids")
    negative, once, twice, past, far = tab.boxes(".ids rect")
    assert value_at(middle(tab.boxes("line.bound")[0])) == pytest.approx(30000, abs=100)
    assert [value_at(middle(bar)) for bar in (once, twice, past)] == pytest.approx([5e3, 2e4, 45e3], abs=512)
    assert value_at(negative["right"]) < 0 and far["left"] > past["right"]
    assert twice["height"] > once["height"] == past["height"]
    assert tab.each(".ids rect", "e.className.baseVal") == ["bad", "good", "good", "bad", "bad"]


@pytest.mark.parametrize("bound", [2, 1000, 32767, 32768, 32769])
def test_the_last_good_id_and_the_first_bad_one_lie_on_either_side_of_the_bound(tab, tmp_path, bound):
    tab.open(audited_page(tmp_path, [{"inputs": [bound - 1, bound]}], vocab_size=bound), width=PHONE)
    (good,), (bad,), (line,) = (tab.boxes(f".ids {part}") for part in ("rect.good", "rect.bad", "line.bound"))
    assert good["right"] - 0.1 <= middle(line) <= bad["left"] + 0.1
    assert good["width"] >= 1 and bad["width"] >= 4
    assert bad["right"] <= tab.boxes(".ids svg")[0]["right"]


def test_one_bad_id_is_visible_beside_billions_of_good_ones(tab, tmp_path):
    feature = made_up_feature(good=5 * 10**9, at_bound=1, negative=1, far=1)
    tab.open(made_up_page(tmp_path, features=(feature,)), width=PHONE)
    assert [box["height"] >= 8 and box["width"] >= 4 for box in tab.boxes("rect.bad")] == [True] * 3
    assert tab.texts("rect.bad") == ["below 0: 1 id", "100: 1 id", "400 or more: 1 id"]
    assert tab.texts(".feature header b") == ["1 negative, 2 too large"]


def test_lengths_are_drawn_in_proportion(tab, tmp_path):
    tab.open(audited_page(tmp_path, [{"inputs": [1] * n} for n in (10, 10, 10, 60)], vocab_size=5))
    short, long = tab.boxes(".lengths rect")
    value_at = value_reader(tab, ".lengths")
    assert [value_at(middle(short)), value_at(middle(long))] == pytest.approx([10, 60], abs=0.3)
    assert short["height"] == pytest.approx(3 * long["height"], abs=0.1)


def test_without_a_bound_none_is_marked_and_a_wild_id_does_not_squeeze_the_rest(tab, tmp_path):
    tab.open(audited_page(tmp_path, [{"inputs": [3, 70, 2**31, 2**63 - 1]}]))
    assert tab.boxes(".bound") == []
    assert tab.texts(".ids rect") == ["3: 1 id", "70: 1 id", "2,147,483,648 or more: 2 ids"]


def test_allowed_values_and_empty_features_are_explained_and_not_drawn(tab, tmp_path):
    tab.open(audited_page(tmp_path, [{"inputs": [], "labels": [-100, -100]}], vocab_size=5))
    assert tab.texts(".feature header") == ["labels in range", "inputs no ids"]
    assert "2 allowed values" in tab.texts(".feature p")[0]
    assert tab.each("figure", "e.className") == ["lengths"]


def test_one_bad_record_shows_among_ten_thousand_shards(tab, tmp_path):
    bad = {2500: 90_000, 7500: 1}
    files = tuple(FileSummary(f"d/p-{i:05}", 100_000, "none", bad.get(i, 0)) for i in range(10_000))
    page = made_up_page(tmp_path, files=files)
    tab.open(page)
    (plot,), bars = tab.boxes(".shards svg"), tab.boxes("rect.bad")
    places = [(bar["left"] - plot["left"]) / plot["width"] for bar in bars]
    assert places == pytest.approx([0.25, 0.75], abs=0.01)
    assert bars[1]["height"] > 3 * tab.boxes("rect.empty")[0]["height"]
    assert tab.texts("#shards td") == ["d/p-02500", "90,000", "100,000", "d/p-07500", "1", "100,000"]
    assert page.stat().st_size < 50_000
