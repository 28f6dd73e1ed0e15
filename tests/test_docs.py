import re
import subprocess
import sys

import pytest

from t2t_guard.auditor.results.kinds import KINDS
from t2t_guard.auditor.verdict.diagnosis.files import _CAUSES
from t2t_guard.auditor.verdict.diagnosis.ids import _FIXES
from tests.support.doc_sessions import assert_commands_print_as_shown, blocks_of
from tests.support.records import run_audit, write
from tests.support.shared import REPOSITORY
from tests.support.symptoms import write_examples

PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted(REPOSITORY.glob("docs/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def test_every_flag_is_documented():
    flags = set(re.findall(r"^  (--\w+)", run_audit("--help").stdout, re.MULTILINE))
    assert len(flags) > 15
    assert flags <= set(re.findall(r"`(--\w+)", (REPOSITORY / "docs/audit.md").read_text("utf-8")))


def test_the_causes_are_those_documented():
    documented = re.findall(r"^\| `(\w+)` \|", (REPOSITORY / "docs/diagnosis.md").read_text("utf-8"), re.MULTILINE)
    assert set(documented) == {*_CAUSES, *_FIXES}


def test_every_kind_is_documented_under_its_severity():
    errors, warnings = (REPOSITORY / "docs/audit.md").read_text("utf-8").split("| Error |")[1].split("| Warning |")
    for severity, table in (("error", errors), ("warning", warnings.split("##")[0])):
        documented = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| ([^|]*) \|", table, re.MULTILINE)))
        assert set(documented) == {name for name, kind in KINDS.items() if kind.severity == severity}


@pytest.mark.parametrize("page", ["README.md", "docs/symptoms.md", "docs/ci.md"])
def test_the_audits_print_what_is_shown(tmp_path, page):
    write_examples(tmp_path)
    blocks = blocks_of(page, "console")
    assert blocks
    for block in blocks:
        assert_commands_print_as_shown(block, tmp_path)


def test_a_new_check_is_one_module(tmp_path):
    (module,) = blocks_of("docs/development.md", "python")
    (tmp_path / "short.py").write_text(module)
    shard = write(tmp_path / "data/train.tfrecord", [[5, 6, 7, 1], [5, 1]])
    program = (
        f"from t2t_guard.auditor.checks import rows; rows.__path__.append({str(tmp_path)!r}); "
        f"from t2t_guard import audit; print(audit({str(shard)!r}, vocab_size=100))"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert "train.tfrecord:1  empty_sequence\n  inputs has only 2 ids." in printed
