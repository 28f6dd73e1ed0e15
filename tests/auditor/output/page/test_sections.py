"""What the page says, and that it stays readable."""

import pytest

from t2t_guard import audit
from t2t_guard.auditor.output.page.features import MAX_DRAWN
from t2t_guard.auditor.results.report import Diagnosis, FileSummary, Finding, RepairSummary
from tests.auditor.output.page.samples import audited_page, made_up_feature, made_up_page, write_shard


@pytest.mark.parametrize(
    ("ids", "bound", "status", "headline", "sections"),
    [
        ([3, 1], 10, "clean", "2 records, every id in range", "notes samples features"),
        ([3, 1], None, "incomplete", "No error in 2 records, but not all was checked", "unchecked samples features"),
        ([3, -1], 10, "faulty", "1 of 2 records (50%) is bad", "diagnoses notes features shards findings samples"),
    ],
)
def test_the_verdict_comes_first(tab, tmp_path, ids, bound, status, headline, sections):
    tab.open(audited_page(tmp_path, [{"inputs": [2, 1]}, {"inputs": ids}], vocab_size=bound))
    assert tab.texts(".status, h1") == [status, headline]
    assert tab.each("main > [id]", "e.id") == ["verdict", *sections.split()]


def test_bad_ids_are_highlighted_and_allowed_ones_are_not(tab, tmp_path):
    examples = [{"labels": [4, -100, 12, 5, -1, -1, -1]}]
    tab.open(audited_page(tmp_path, examples, vocab_size=10))
    assert tab.texts(".context")[0].startswith("4 (-100) 12 5 -1 x3")
    assert tab.texts(".finding:first-of-type mark") == ["12", "-1 x3"]


def test_other_features_are_listed_with_their_range(tab, tmp_path):
    tab.open(audited_page(tmp_path, [{"inputs": [1], "score": [-4, 1200, 0]}], vocab_size=5))
    assert tab.texts("#other-features td") == ["score", "3", "-4", "1,200"]


def test_a_file_that_is_cut_short_is_named_although_it_has_no_bad_record(tab, tmp_path):
    shard = write_shard(tmp_path / "p.tfrecord", [{"inputs": [1, 2]}] * 3)
    shard.write_bytes(shard.read_bytes()[:-3])
    audit(shard, vocab_size=5, html=tmp_path / "report.html")
    tab.open(tmp_path / "report.html")
    assert tab.texts("h1") == ["None of 2 records is bad, but the data has faults"]
    assert tab.texts("#shards td") == [f"{shard} truncated_file", "0", "2"]


def test_a_repair_is_summed_up_under_the_verdict(tab, tmp_path):
    tab.open(made_up_page(tmp_path, status="clean", repair=RepairSummary("out", "out/log", 5000, 4990, 27, 10)))
    assert tab.texts("#verdict + #repair p")[0] == "5,000 records in, 4,990 out, of which 27 mended; 10 quarantined."


def test_flags_in_a_fix_are_set_as_code(tab, tmp_path):
    fix = "Run --repair_dir OUT, or pass --allow inputs=-1"
    tab.open(made_up_page(tmp_path, diagnoses=(Diagnosis("unknown", "", fix),)))
    assert tab.texts(".flag") == ["--repair_dir OUT", "--allow inputs=-1"]
    assert tab.texts("#diagnoses p")[1] == f"Fix: {fix}"


def test_hundreds_of_datasets_fold_away_and_the_faulty_one_is_drawn_first(tab, tmp_path):
    features = tuple(made_up_feature(f"set{i}", negative=int(i == 250)) for i in range(300))
    tab.open(made_up_page(tmp_path, features=features))
    assert tab.texts(".feature h3")[0] == "inputs set250"
    assert len(tab.boxes(".feature")) == MAX_DRAWN
    assert len(tab.boxes("details td:first-child")) == 300 - MAX_DRAWN
    assert tab.evaluate("document.body.scrollHeight") < 4000


def test_a_long_table_says_what_it_leaves_out_but_every_finding_is_listed(tab, tmp_path):
    files = tuple(FileSummary(f"p-{i}", 1, "none", 1) for i in range(1200))
    findings = tuple(Finding("negative_id", "error", "p-0", record) for record in range(1200))
    tab.open(made_up_page(tmp_path, files=files, findings=findings))
    assert tab.texts("#shards details p") == ["And 200 more, which --json lists."]
    assert len(tab.texts(".finding")) == 1200


def test_long_names_and_wild_values_fit_a_phone(tab, tmp_path):
    name = "n" * 300
    examples = [{name: [-(2**63), 5, 2**63 - 1], "inputs": [1], "other" + name: [-(2**63), 2**63 - 1]}]
    tab.open(audited_page(tmp_path, examples, vocab_size={name: 250_000}), width=320)
    assert tab.evaluate("document.documentElement.scrollWidth") == 320
    labels = tab.boxes(".feature:first-of-type .ids .tick")
    assert len(labels) >= 4
    assert all(left["right"] < right["left"] for left, right in zip(labels, labels[1:]))


def luminance(css_color):
    channels = [int(part) / 255 for part in css_color[len("rgb(") : -1].split(",")]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("dark", [False, True])
def test_text_stands_out_in_light_and_dark_mode(tab, tmp_path, dark):
    examples = [{"inputs": [3, -1], "targets": [1], "labels": [1]}]
    tab.open(audited_page(tmp_path, examples, vocab_size={"inputs": 5, "targets": 5}), dark=dark)
    page = luminance(tab.each("body", "getComputedStyle(e).backgroundColor")[0])
    assert (page < 0.5) == dark
    colors = set(tab.each("h1, .quiet, .error, .warning, .fine", "getComputedStyle(e).color"))
    assert len(colors) == 5
    for color in colors:
        darker, lighter = sorted([page, luminance(color)])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, color


def test_a_record_is_drawn_token_by_token_and_warnings_are_not_called_clean(tab, tmp_path):
    (tmp_path / "vocab.txt").write_text("<pad>\n</s>\n<s>\nask\nan\n##swer\n")
    record = {"input_ids": [2, 2, 3, 4, 5, 1, 0, 0], "labels": [-100, -100, -100, 4, 5, 1, -100, -100]}
    tab.open(audited_page(tmp_path, [record], vocab_file=tmp_path / "vocab.txt"))
    assert tab.texts(".status, h1") == ["warnings", "1 warning, and no error in 1 record"]
    assert tab.each(".tokens .token", "[e.textContent, e.className.slice(6), e.title].join('|')")[2:] == [
        " ask|ignored|id 3, at 2",
        " an|learned|id 4, at 3",
        "swer|learned|id 5, at 4",
        " </s>|learned special|id 1, at 5",
        "<pad> x2|padding|id 0",
    ]
