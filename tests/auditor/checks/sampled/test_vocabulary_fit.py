import random
import re
import shutil
from itertools import chain

import pytest

from t2t_guard import AuditError, audit
from tests.auditor.checks.sampled.helpers import report_on, sentences, signs, word_list
from tests.support.records import causes, write
from tests.support.shared import shared_data
from tests.vocab.samples import subwords

RESERVED = ["<pad>", "<EOS>"]


def zipf_sentences(size, count=200):
    generator, words = random.Random(0), range(2, size)
    weights = [1 / rank for rank in range(1, size - 1)]
    return [*(generator.choices(words, weights, k=generator.randrange(5, 20)) for _ in range(count)), [9, size - 1]]


def shifted(by, eos=1):
    return [{"targets": [*(id_ + by for id_ in ids), eos]} for ids in zipf_sentences(1503)]


@pytest.mark.parametrize("eos", [1, 3])
def test_whole_words_whose_ids_are_all_too_high_get_no_advice_to_enlarge_the_table(tmp_path, eos):
    word_list(tmp_path / "vocab.p.tokens", RESERVED, 1503)
    report = report_on(tmp_path, shifted(2, eos))
    (diagnosis,) = report.diagnoses
    assert (report.status, diagnosis.cause) == ("faulty", "shifted_ids")
    assert diagnosis.fix.startswith("Take 2 from every word's id")
    assert not re.search("1,?505|--allow", diagnosis.fix)
    assert report_on(tmp_path, shifted(0)).counts == {}


def test_a_larger_size_does_not_hide_a_shift(tmp_path):
    word_list(tmp_path / "vocab.p.tokens", RESERVED, 1503)
    report = report_on(tmp_path, shifted(2), vocab_size=1505)
    assert (report.counts, causes(report)) == ({"vocab_mismatch": 1}, ["shifted_ids"])


@pytest.mark.parametrize("ignore", [[], ["vocab_mismatch"]])
def test_shifted_ids_are_repaired_only_by_force(tmp_path, ignore):
    data, out = tmp_path / "data", str(tmp_path / "out")
    data.mkdir()
    word_list(data / "vocab.p.tokens", RESERVED, 1503)
    with pytest.raises(AuditError, match=r"shifted_ids.*--force"):
        report_on(data, shifted(2), repair_dir=out, ignore=ignore)
    assert report_on(data, shifted(2), repair_dir=out, ignore=ignore, force=True).repair.quarantined > 0


@pytest.mark.parametrize("count", [200, 3000])
def test_one_id_past_the_end_beside_an_unused_first_word_is_not_called_a_shift(tmp_path, count):
    data, out, generator = tmp_path / "data", str(tmp_path / "out"), random.Random(0)
    data.mkdir()
    word_list(data / "vocab.p.tokens", RESERVED, 60)
    records = [{"targets": [*generator.choices(range(3, 60), k=12), 1]} for _ in range(count)]
    records[150]["targets"][4] = 60
    report = report_on(data, records)
    assert [(one.kind, one.severity) for one in report.findings if one.kind != "id_too_large"] == [
        ("vocab_mismatch", "warning")
    ]
    (diagnosis,) = report.diagnoses
    assert "either a stray, or a sign that all its words are 1 too high" in diagnosis.evidence
    with pytest.raises(AuditError, match=r"stray_or_shift.*--force"):
        report_on(data, records, repair_dir=out)
    repaired = report_on(data, records, repair_dir=out, force=True)
    assert (repaired.status, repaired.repair.quarantined) == ("clean", 1)


@pytest.mark.parametrize("flags", [{"vocab_size": 64}, {"allow": {"targets": 60}}])
def test_a_shift_with_a_rare_last_word_is_not_clean_where_that_id_is_no_error(tmp_path, flags):
    word_list(tmp_path / "vocab.p.tokens", RESERVED, 60)
    generator = random.Random(0)
    records = [{"targets": [*generator.choices(range(3, 60), k=12), 1]} for _ in range(200)]
    records[150]["targets"][4] = 60
    report = report_on(tmp_path, records, **flags)
    assert (report.status, causes(report)) == ("faulty", ["shifted_ids"])


def test_a_shift_of_a_few_common_words_is_sure(tmp_path):
    word_list(tmp_path / "vocab.p.tokens", RESERVED, 60)
    generator = random.Random(0)
    report = report_on(tmp_path, [{"targets": [*generator.choices(range(3, 61), k=12), 1]} for _ in range(200)])
    assert causes(report) == ["shifted_ids"]


def test_ids_added_past_the_end_do_not_look_shifted(tmp_path):
    word_list(tmp_path / "vocab.p.tokens", RESERVED, 1503)
    report = report_on(tmp_path, [{"targets": [*ids, 1]} for ids in zipf_sentences(1505)])
    assert (list(report.counts), causes(report)) == (["id_too_large"], ["vocab_too_small"])


def wmt_with(tmp_path, change):
    """The real shard, beside its vocabulary with changed lines."""
    source = shared_data("t2t-wmt32k")
    (vocabulary,) = source.glob("vocab.*")
    (shard,) = source.glob("translate_*")
    shutil.copyfile(shard, tmp_path / "translate_ende_wmt32k-train-00000-of-00001")
    (tmp_path / vocabulary.name).write_bytes(b"".join(change(vocabulary.read_bytes().splitlines(keepends=True))))
    return audit(str(tmp_path))


def test_a_clean_report_shows_a_decoded_record_and_the_size_of_its_sample(tmp_path):
    report = wmt_with(tmp_path, list)
    assert (report.counts, report.notes) == ({}, ())
    assert "Sampled 320 records" in str(report)
    assert "  inputs: Such a strategy implies, first of all," in str(report)
    assert len({text["record"] for text in report.to_dict()["samples"][0]["decoded"]}) == 3


@pytest.mark.parametrize(("line", "status"), [(2, "faulty"), (5_000, "faulty"), (20_000, "clean")])
def test_the_real_shard_was_not_written_by_its_vocabulary_with_one_line_moved(tmp_path, line, status):
    report = wmt_with(tmp_path, lambda lines: [*lines[:line], *lines[line + 1 :], lines[line]])
    findings = [finding for finding in report.findings if finding.kind == "vocab_mismatch"]
    assert (report.status, {finding.feature for finding in findings}) == (status, {"inputs", "targets"})
    assert all(len(finding.context) > 20 and "multi-piece words" in finding.message for finding in findings)


def test_subwords_that_are_all_too_high_look_shifted(tmp_path):
    report = wmt_with(tmp_path, lambda lines: [*lines[:2], *lines[4:-7]])
    assert (report.status, causes(report)) == ("faulty", ["shifted_ids"])
    assert report.diagnoses[0].fix.startswith("Take 2 from")


def test_foreign_ids_just_past_the_end_get_no_advice_to_enlarge_the_table(tmp_path):
    report = wmt_with(tmp_path, lambda lines: [*lines[:2], *sorted(lines[2:-20])])
    assert (report.status, causes(report)) == ("faulty", ["wrong_vocab"])
    assert not re.search("[0-9]|--allow", report.diagnoses[0].fix)


def test_the_sample_is_the_same_for_any_number_of_workers():
    one, many = (audit(str(shared_data("t2t-wmt32k")), workers=workers).samples for workers in (1, 4))
    assert one == many != ()


@pytest.mark.parametrize(("wrap", "expected"), [(2**16, True), (2**15, True), (2**20, False)])
def test_ids_that_stop_at_a_16_bit_limit_are_not_a_larger_vocabularys(tmp_path, wrap, expected):
    records = [{"inputs": [*(max(id_ % wrap, 2) for id_ in ids), 1]} for ids in sentences(200, high=100_000)]
    found = signs(tmp_path, records, word_list(tmp_path / "words.txt", RESERVED, 100_000))
    assert ("vocab_mismatch" in found) == expected


@pytest.mark.parametrize(("last_word", "expected"), [("house", True), (".", False), ("STOP", False)])
def test_a_word_that_only_ends_records_is_another_vocabularys_eos(tmp_path, last_word, expected):
    vocabulary = word_list(tmp_path / "words.txt", [*RESERVED, last_word])
    found = signs(tmp_path, [{"inputs": [*ids, 2]} for ids in sentences()], vocabulary)
    assert ("vocab_mismatch" in found) == expected


def like_bert(tmp_path):
    """Ids 2 to 101 are spare, and 102 to 181 are twenty letters each of four alphabets."""
    letters = [chr(first + n) for first in (0x430, 0x561, 0x5D0, 0x4E00) for n in range(20)]
    return word_list(tmp_path / "words.txt", [*RESERVED, *(f"[unused{n}]" for n in range(100)), *letters], 300)


@pytest.mark.parametrize(
    ("ids", "evidence"),
    [
        ([*range(2, 102), *range(200, 300)], "are placeholders such as [unused"),
        (range(102, 182), "a jumble of scripts"),
        ([*range(2, 8), *range(200, 220)], None),  # A few spare ids serve as markers.
        ([*range(102, 122), *range(162, 200)], None),  # Two languages.
    ],
)
def test_ids_that_land_on_spare_ids_or_many_alphabets_are_foreign(tmp_path, ids, evidence):
    generator = random.Random(0)
    records = [{"inputs": [*generator.choices(ids, k=12), 1]} for _ in range(40)]
    report = report_on(tmp_path, records, like_bert(tmp_path))
    assert [evidence in finding.message for finding in report.findings] == ([True] if evidence else [])


@pytest.mark.parametrize(("low", "expected"), [(2, {}), (1000, {"vocab_mismatch": 1})])
def test_any_text_uses_some_of_the_commonest_subwords(tmp_path, low, expected):
    (tmp_path / "vocab.p.4096.subwords").write_text(subwords(f"w{n}_" for n in range(4000)))
    assert report_on(tmp_path, [{"inputs": [*ids, 1]} for ids in sentences(100, low, 4000)]).counts == expected


@pytest.mark.parametrize(("lead", "expected"), [(lambda n: 9, {}), (lambda n: 9 + n % 7, {"vocab_mismatch": 1})])
def test_odd_words_that_all_lie_at_one_place_are_a_cut_and_no_mismatch(tmp_path, lead, expected):
    tokens = ["a_", "s_", *(f"w{n}" for n in range(40)), *(f"w{n}s_" for n in range(40))]
    (tmp_path / "vocab.p.64.subwords").write_text(subwords(tokens))
    assert report_on(tmp_path, [{"inputs": [*[2] * lead(n), 4 + n, 3, 2, 1]} for n in range(40)]).counts == expected


def pieces_and_words(tmp_path):
    """Ids 2 to 41 are words, 42 to 81 are stems, and the rest spell each stem with one of the first ten words."""
    tokens = [*(f"a{n}_" for n in range(40)), *(f"s{n}" for n in range(40))]
    tokens += [f"s{stem}a{word}_" for stem in range(40) for word in range(10)]
    (tmp_path / "vocab.p.512.subwords").write_text(subwords(tokens))


def test_subwords_that_were_cut_and_joined_at_varied_places_are_no_mismatch(tmp_path):
    pieces_and_words(tmp_path)
    generator = random.Random(0)

    def text():
        words = ([generator.randrange(42, 82), generator.randrange(12, 42)] for _ in range(generator.randrange(8, 20)))
        return [generator.randrange(2, 12), *(id_ for word in words for id_ in word)]

    assert report_on(tmp_path, [{"inputs": [*text()[:-1], *text(), 1]} for _ in range(40)]).counts == {}


def test_one_foreign_shard_of_64_is_named_and_is_an_error(tmp_path):
    pieces_and_words(tmp_path)
    for shard in range(64):
        generator, first = random.Random(shard), 2 if shard == 37 else 12
        words = [[generator.randrange(42, 82), generator.randrange(first, 42)] for _ in range(600)]
        records = [{"inputs": [*chain(*words[at : at + 20]), 1]} for at in range(0, 600, 20)]
        write(tmp_path / f"p-train-{shard:05}-of-00064", records)
    (finding,) = audit(tmp_path).findings
    assert (finding.kind, finding.severity, finding.file[-14:]) == ("vocab_mismatch", "error", "00037-of-00064")


@pytest.mark.parametrize(("slips", "times", "severity"), [(55, 1, "warning"), (55, 2, "error"), (300, 1, "error")])
def test_odd_words_may_be_a_models_slips_unless_they_recur_or_are_as_many_as_by_chance(
    tmp_path, slips, times, severity
):
    pieces_and_words(tmp_path)
    generator = random.Random(0)
    odd, good = ([[stem, end] for stem in range(42, 82) for end in ends] for ends in (range(2, 12), range(12, 42)))
    words = generator.sample(odd, slips) * times + generator.sample(good, 300)
    words += [[end] for end in generator.choices(range(2, 42), k=600)]
    generator.shuffle(words)
    report = report_on(tmp_path, [{"inputs": [12, *chain(*words[at::40]), 1]} for at in range(40)])
    assert [(one.severity, "weak model" in one.message) for one in report.findings] == [
        (severity, severity == "warning")
    ]
