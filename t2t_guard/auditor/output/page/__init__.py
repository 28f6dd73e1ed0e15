"""The report as one HTML file, which runs no script and makes no request."""

from t2t_guard.auditor.output.page.render import render_page

__all__ = ["render_page"]
