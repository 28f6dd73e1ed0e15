"""Small datasets, and reports too large to come from files."""

from dataclasses import replace

from t2t_guard import audit
from t2t_guard.auditor.output.page.render import render_page
from t2t_guard.auditor.results.report import FeatureSummary, ReportData
from t2t_guard.auditor.results.tally import HISTOGRAM_BINS, Histogram, Histograms
from tests.support import tfr

_EMPTY = ReportData("faulty", "python", 0, 0, {}, (), (), (), (), (), ())


def write_shard(path, examples):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(tfr.frame(tfr.example(example)) for example in examples))
    return path


def audited_page(folder, examples, **flags):
    write_shard(folder / "data" / "p-train-00000-of-00001", examples)
    audit(folder / "data", html=folder / "report.html", **flags)
    return folder / "report.html"


def made_up_page(folder, **fields):
    path = folder / "report.html"
    path.write_text(render_page(replace(_EMPTY, **fields)), encoding="utf-8")
    return path


def histogram(counts, shift=0):
    return Histogram(shift, tuple(counts.get(index, 0) for index in range(HISTOGRAM_BINS)))


def made_up_feature(dataset="p", good=5, at_bound=0, negative=0, far=0):
    """A feature whose bound is 100."""
    ids = good + at_bound + negative + far
    histograms = Histograms(histogram({1: ids}), histogram({7: good}), histogram({100: at_bound}), negative, far)
    bad = {"_negative_ids": negative, "_too_large_ids": at_bound + far}
    return FeatureSummary(dataset, "inputs", True, 100, "--vocab_size", ids, 7, 7, True, histograms, **bad)
