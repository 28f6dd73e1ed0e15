"""Whatever the data holds, the page shows it and does not obey it."""

import os

from t2t_guard import audit
from t2t_guard.auditor.results.report import Diagnosis, FileSummary, Finding, RepairSummary, Unchecked
from tests.auditor.output.page.samples import audited_page, made_up_feature, made_up_page, write_shard

MARKUP = "\"'><img src=x onerror=ran=1><script>ran=1</script>&lt;{{7*7}}"
IN_FILE_NAME = MARKUP.replace("/", "")


def assert_inert(tab, page):
    # With the policy off, only the escaping protects the page.
    tab.open(page, obey_policy=False)
    assert tab.each("img, script, [onerror], [src]", "e.outerHTML") == []
    assert tab.evaluate("typeof ran") == "undefined"
    assert tab.requests() == [page.as_uri()]


def test_markup_in_file_names_feature_names_and_the_vocabulary_stays_text(tab, tmp_path):
    vocabulary = tmp_path / "vocab.txt"
    vocabulary.write_text(f"<pad>\n<EOS>\n{MARKUP}\n")
    for index in range(2):
        example = {MARKUP: [2, -1, 2], "other" + MARKUP: [1]}
        write_shard(tmp_path / "data" / f"{IN_FILE_NAME}-0000{index}-of-00002", [example])
    audit(tmp_path / "data", vocab_file={MARKUP: vocabulary}, html=tmp_path / "report.html")

    assert_inert(tab, tmp_path / "report.html")
    assert tab.texts(".feature h3") == [MARKUP]
    assert tab.texts("#other-features td code") == ["other" + MARKUP]
    assert tab.texts("#findings .context") == [f"{MARKUP} -1 {MARKUP}"] * 2
    assert tab.texts("#samples .context") == [f"{MARKUP} -1 {MARKUP}"] * 2
    assert tab.texts("#findings .context *") == ["-1"] * 2
    assert tab.texts(".shards rect")[0].startswith(IN_FILE_NAME)
    assert IN_FILE_NAME in tab.evaluate("document.title")


def test_markup_in_every_other_part_of_a_report_stays_text(tab, tmp_path):
    text = "</title></style></svg>" + MARKUP
    page = made_up_page(
        tmp_path,
        files=(FileSummary(text, None, None, None),),
        features=(made_up_feature(dataset=text),),
        findings=(Finding("not_tfrecord", "error", text, message=text),),
        diagnoses=(Diagnosis("unknown", text, f"--allow {text}"),),
        unchecked=(Unchecked(text, text, text, text),),
        notes=(text,),
        repair=RepairSummary(text, text, 1, 1, 0, 0),
    )
    assert_inert(tab, page)
    for section in ("verdict", "repair", "diagnoses", "unchecked", "notes", "shards", "findings"):
        assert text in tab.texts(f"#{section}")[0]


def test_control_characters_and_undecodable_bytes_are_spelled_out(tab, tmp_path):
    name = os.fsdecode(b"caf\xe9\x1b\n.tfrecord")
    write_shard(tmp_path / "data" / name, [{b"inputs": [-5], "a\0\u202eb": [1], b"z\xff": [1]}])
    audit(tmp_path / "data", html=tmp_path / "report.html")
    tab.open(tmp_path / "report.html")
    assert tab.texts("#shards td code")[0].endswith(r"caf\xe9\x1b\n.tfrecord")
    assert tab.texts("#other-features td code") == [r"a\x00\u202eb", r"z\xff"]


def test_the_policy_admits_the_page_as_written_and_no_script(tab, tmp_path):
    page = audited_page(tmp_path, [{"inputs": [3, -1]}], vocab_size=10)
    tab.open(page)
    assert (tab.requests(), tab.complaints()) == ([page.as_uri()], [])
    assert tab.evaluate("document.styleSheets.length") == 1

    page.write_bytes(page.read_bytes().replace(b"<main>", b"<main><script>ran=1</script>"))
    tab.open(page)
    assert tab.evaluate("typeof ran") == "undefined"
    tab.open(page, obey_policy=False)
    assert tab.evaluate("ran") == 1
