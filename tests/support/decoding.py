from t2t_guard.auditor.formats.tfrecord.values import decode_example
from tests.support.records import split_records


def records_of(path):
    """The features of each record of a plain file; none if there is no such file."""
    return [decode_example(record[12:-4]) for record in split_records(path.read_bytes())] if path.exists() else []
