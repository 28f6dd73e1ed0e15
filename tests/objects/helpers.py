from random import Random

import numpy as np

FLAGS = {"vocab_size": 100, "pad_id": 0, "eos_id": 1}


def chats(count=40, bad=()):
    """Of varied lengths. Each record in `bad` has the id 100 at position 1."""
    random, records = Random(0), []
    for row in range(count):
        ids = [random.randrange(2, 100) for _ in range(random.randrange(6, 30))] + [1]
        records.append({"input_ids": ids, "attention_mask": [1] * len(ids), "labels": [-100, -100, *ids[2:]]})
        if row in bad:
            ids[1] = 100
    return records


def padded(records):
    width = max(len(record["input_ids"]) for record in records)
    return {
        name: np.array([record[name] + [filler] * (width - len(record[name])) for record in records])
        for name, filler in (("input_ids", 0), ("attention_mask", 0), ("labels", -100))
    }


def batches(records, size=8):
    return [padded(records[start : start + size]) for start in range(0, len(records), size)]


def found(report):
    return [(one.kind, one.file, one.record, one.feature, one.position) for one in report.findings]


def too_large(*records, file="data", feature="input_ids"):
    return [("id_too_large", file, record, feature, 1) for record in records]


def assert_clean(report, records=None):
    assert (report.status, report.counts) == ("clean", {}), str(report)
    assert records in (None, report.records)
