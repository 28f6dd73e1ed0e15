"""The report in Python."""

import html
import inspect
import pickle

import pytest

from t2t_guard import AuditError, Report, audit
from tests.support.records import SHARD, run_audit, write


def test_print_gives_the_terminals_summary_and_repr_one_line(audit_shard, tmp_path):
    report = audit_shard([[5, -1]] * 500)

    assert isinstance(report, Report) and pickle.loads(pickle.dumps(report)) == report
    assert f"{report}\n" == run_audit(tmp_path, "--vocab_size=100").stdout
    assert repr(report) == "<Report faulty: 500 bad of 500 records in 1 file>"


def test_a_notebook_gets_the_page_in_a_frame_that_runs_nothing(audit_shard):
    frame = audit_shard([{"inputs": [5, -1], '"><script>': [1]}])._repr_html_()

    assert frame.startswith("<iframe sandbox ") and frame.count("<") == 2
    assert "1 of 1 record (100%) is bad" in html.unescape(frame)


def test_only_a_clean_report_is_ok(audit_shard):
    clean, faulty, incomplete = audit_shard([[5]]), audit_shard([[5, -1]]), audit_shard([[5]], vocab_size=None)

    assert [report.ok for report in (clean, faulty, incomplete)] == [True, False, False]
    assert clean.raise_for_status() is None
    with pytest.raises(AuditError, match=rf"is faulty: .*{SHARD}:0: inputs\[1\] = -1"):
        faulty.raise_for_status()
    with pytest.raises(AuditError, match=r"is incomplete: .*Pass --vocab_size inputs=N"):
        incomplete.raise_for_status()


def test_every_flag_is_a_visible_keyword():
    parameters = inspect.signature(audit).parameters
    assert {"vocab_size", "exclude", "write_manifest"} < set(parameters)
    assert [name for name, one in parameters.items() if one.kind is not one.KEYWORD_ONLY] == ["data_dir"]
    with pytest.raises(TypeError, match="vocab_sise"):
        audit(".", vocab_sise=5)


def test_ignore_hides_a_warning_even_under_strict_and_says_so(tmp_path):
    write(tmp_path / "p-train-00000-of-00002", [[5], b""])
    report = audit(tmp_path, vocab_size=100, strict=True, ignore=["missing_shard", "unusual_encoding"])

    assert (report.status, report.counts, report.findings) == ("clean", {}, ())
    assert report.notes == ("--ignore hides missing_shard and unusual_encoding.",)
    assert audit(tmp_path, vocab_size=100, strict=True, ignore="missing_shard").status == "faulty"


def test_ignore_hides_no_error(audit_shard):
    assert audit_shard([[5, -7, 6]], ignore="negative_id").counts == {"negative_id": 1}
    with pytest.raises(AuditError, match="padding_leak is an error"):
        audit_shard([[5, -1]], ignore="padding_leak")
