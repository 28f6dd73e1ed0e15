"""Fills the template. Every string is made printable and then escaped, whatever its source."""

import base64
import hashlib
import re
from functools import lru_cache
from itertools import groupby
from typing import Any, List, Sequence, Tuple

import jinja2
from markupsafe import Markup

from t2t_guard import __version__
from t2t_guard.auditor.output import terminal
from t2t_guard.auditor.output.page.features import arrange_features
from t2t_guard.auditor.output.page.shards import shard_chart, troubled_shards
from t2t_guard.auditor.output.page.tokens import tokens_of
from t2t_guard.auditor.results.kinds import KINDS
from t2t_guard.auditor.results.report import Finding, ReportData
from t2t_guard.formatting import listed, plural, printable, share

_LOADER = jinja2.PackageLoader("t2t_guard.auditor.output", "page")
_FLAG = re.compile(r"(?<!\S)(--[a-z][a-z0-9_]+(?: [A-Z][A-Z:]*\b| \w+=-?\w+)?)")


def render_page(report: ReportData) -> str:
    environment = _environment()
    style = _LOADER.get_source(environment, "page.css")[0]
    errors_first = sorted(report.findings, key=lambda finding: finding.severity != "error")
    return environment.get_template("page.html").render(
        report=report,
        badge=terminal.badge(report),
        amount_read=terminal.amount_read(report),
        has_collated_rows=bool(report._collated_rows),
        unit=terminal.unit_of(report),
        keyword_help=terminal.keyword_help(report),
        kinds=KINDS,
        learning=[one for one in report.datasets if terminal.describe_dataset(one)],
        samples={sample.dataset: sample for sample in report.samples},
        checked=listed(terminal.checked_features(report)),
        losses=terminal.describe_losses(report.repair) if report.repair else [],
        version=__version__,
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        datasets=list(dict.fromkeys(feature.dataset for feature in report.features)),
        features=arrange_features(report.features),
        shard_chart=shard_chart(report.files),
        troubled_shards=troubled_shards(report),
        findings=errors_first,
        severities={finding.kind: finding.severity for finding in reversed(errors_first)},
    )


@lru_cache(maxsize=1)
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=_LOADER,
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        number="{:,}".format,
        plural=plural,
        share=share,
        by_file=_by_file,
        by_record=terminal.by_record,
        described=terminal.describe_dataset,
        tokens=tokens_of,
        split_at_flags=_FLAG.split,
    )
    return environment


def _visible(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _by_file(findings: Sequence[Finding]) -> List[Tuple[str, List[Finding]]]:
    return [(file, list(run)) for file, run in groupby(findings, lambda finding: finding.file)]
