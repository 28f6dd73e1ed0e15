"""The report that `audit()` returns."""

import html
import io
from dataclasses import replace
from typing import Any

from t2t_guard.auditor.output import terminal
from t2t_guard.auditor.results.report import ReportData
from t2t_guard.errors import AuditError
from t2t_guard.formatting import plural, printable


class Report(ReportData):
    """What an audit found. Its attributes are the keys of the JSON report, which `to_dict()` gives.

    report = audit("data", vocab_size=32000)
    print(report)  # As t2t-audit would. A notebook shows the page.
    report.raise_for_status()
    """

    @staticmethod
    def _of(data: ReportData, **changes: Any) -> "Report":
        return replace(Report(**vars(data)), **changes)

    @property
    def ok(self) -> bool:
        """Whether the status is `clean`. An incomplete audit is not ok."""
        return self.status == "clean"

    def raise_for_status(self) -> None:
        """Raises AuditError unless the status is `clean`."""
        if self.ok:
            return
        errors = [finding for finding in self.findings if finding.severity == "error"] or self.findings
        if self.status == "faulty" and errors:
            first = f"{terminal.place_of(errors[0])}: {errors[0].message}"
        else:
            first = terminal.describe_unchecked(self.unchecked[0]) if self.unchecked else ""
        keywords = terminal.keyword_help(self) if "--" in first else ""
        message = f"the data is {self.status}: {terminal.verdict(self)} {first}"
        raise AuditError(printable(f"{message.rstrip('.')}. {keywords}" if keywords else message))

    def __str__(self) -> str:
        text = io.StringIO()
        terminal.print_report(self, text)
        return text.getvalue().rstrip("\n")

    def __repr__(self) -> str:
        scope = f"{terminal.amount_read(self)} in {plural(len(self.files), terminal.unit_of(self))}"
        return f"<Report {self.status}: {self.bad_records:,} bad of {scope}>"

    def _repr_html_(self) -> str:
        from t2t_guard.auditor.output.page.render import render_page  # Jinja is slow to import.

        # In a frame, so that the page's style and the notebook's leave each other alone.
        style = "width: 100%; height: 40em; border: 0; resize: vertical"
        return f'<iframe sandbox title="t2t-audit" style="{style}" srcdoc="{html.escape(render_page(self))}"></iframe>'
