"""Runs the `pycon` examples of a page under docs/, and the lines that messages suggest."""

import doctest
import re
import shlex

import t2t_guard
from tests.support.records import run_audit
from tests.support.shared import REPOSITORY


def assert_page_runs_as_shown(name, section=None):
    """`section` is the title of the only one to run, on a page whose sections need different stacks."""
    page = (REPOSITORY / "docs" / name).read_text("utf-8")
    page = page if section is None else page.split(f"\n## {section}\n")[1].split("\n## ")[0]
    session = "\n".join(re.findall(r"```pycon\n(.*?)```", page, re.DOTALL))
    examples = doctest.DocTestParser().get_doctest(session, {"__name__": "__main__"}, name, name, 0)
    report = []
    result = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(examples, out=report.append)
    assert result.attempted > 0
    assert result.failed == 0, "".join(report)


def run_last_line(error, **variables):
    """Returns the variables as the line leaves them."""
    variables["t2t_guard"] = t2t_guard
    exec(str(error).splitlines()[-1], variables)
    return variables


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / page).read_text("utf-8"), re.DOTALL)


def assert_commands_print_as_shown(block, folder):
    """A `console` block of audits, in which `...` stands for any text."""
    for command, shown in re.findall(r"^\$ t2t-audit (.*)\n((?:[^$].*\n|\n)*)", block, re.MULTILINE):
        printed = run_audit(*shlex.split(command, comments=True), cwd=folder).stdout
        assert shown and doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed
