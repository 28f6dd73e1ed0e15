from t2t_guard import audit
from tests.checkpoints.samples import write_model
from tests.support.stores import STORES, TFRECORD

WRITERS = {"tfrecord": TFRECORD, **{name: STORES[name] for name in ("jsonl", "parquet", "arrow stream")}}
IDS = [2, 70, 81, 92, 63, 3]


def stored(folder, records, store="tfrecord"):
    writer = WRITERS[store]
    (folder / "data").mkdir(parents=True, exist_ok=True)
    writer[1](folder / "data" / writer[0], records)
    return folder / "data"


def report_on(folder, records, store="tfrecord", **flags):
    """Against a bound of 100, unless a model gives it."""
    return audit(stored(folder, records, store), **{**({} if "checkpoint" in flags else {"vocab_size": 100}), **flags})


def errors(report):
    return [(one.kind, one.feature, one.record) for one in report.findings if one.severity == "error"]


def is_quiet(report):
    return (report.status, report.counts) == ("clean", {})


def model(folder, architecture, kind, **config):
    config = {"architectures": [architecture], "model_type": kind, "vocab_size": 100, **config}
    return write_model(folder / "model", config=config)
