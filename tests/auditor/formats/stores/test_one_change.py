"""Change one byte of a header, a footer, an index or a checksummed page, or delete one file.

If the store's real reader then fails or gives other rows, the audit must not pass. T2T_GUARD_FUZZ_ROUNDS runs more.
"""

import gzip
import json
import os
import re
from random import Random

import pytest

from t2t_guard import AuditError, audit
from tests.support import stores
from tests.support.stores import TFRECORD, pyarrow, token_records, zstd

ROUNDS = 2 * int(os.environ.get("T2T_GUARD_FUZZ_ROUNDS", "40"))
IDS = [{"input_ids": record["tokens"]} for record in token_records(12, 8)]
WITH_TEXT = [{**record, "text": f"Text {number}."} for number, record in enumerate(IDS)]


def rows_of(table):
    table.validate(full=True)
    return table.to_pylist()


def read_arrow(path):
    pa, content = pyarrow(), path.read_bytes()
    return rows_of((pa.ipc.open_stream if path.suffix == ".arrow" else pa.ipc.open_file)(content).read_all())


def read_parquet(path):
    """A file whose text column has another name, or is called binary, is only another good file."""
    import pyarrow.parquet as pq

    table = pq.read_table(path, page_checksum_verification=True)
    return rows_of(pyarrow().table({"input_ids": table["input_ids"], "text": table[1].cast("binary")}))


def read_lines(decompress):
    return lambda path: [json.loads(line) for line in decompress(path.read_bytes()).splitlines()]


def headers(content):
    """Of each batch, and from the end marker on. A stream whose one schema changes is only another good file."""
    starts = [found.start() for found in re.finditer(b"\xff{4}(?!\xff)", content) if not found.start() % 8]
    ends = [start + 8 + int.from_bytes(content[start + 4 : start + 8], "little") for start in starts[:-1]]
    spans = list(zip(starts, [*ends, len(content)]))
    return [at for span in ([(0, 8), *spans] if content.startswith(b"ARROW1") else spans[1:]) for at in range(*span)]


def everywhere(content):
    return range(len(content))


def outside_padding(content):
    return [at for at, byte in enumerate(content) if any(content[max(0, at - 8) : at + 8])]


def write_zstd(path, records):
    content = "".join(json.dumps(record) + "\n" for record in records).encode()
    path.write_bytes(zstd().compress(content, options={zstd().CompressionParameter.checksum_flag: 1}))


def arrow(records, **options):
    return lambda path: stores.write_arrow(path, records, rows=4, **options)


def parquet(**options):
    return lambda path: stores.write_parquet(path, WITH_TEXT, write_page_checksum=True, **options)


FILES = {
    "ids.arrow": (arrow(IDS), read_arrow, headers),
    "text.arrow": (arrow(WITH_TEXT), read_arrow, headers),
    "ids.feather": (arrow(IDS, as_file=True), read_arrow, headers),
    "lz4.feather": (arrow(WITH_TEXT, as_file=True, compression="lz4"), read_arrow, headers),
    "snappy.parquet": (parquet(), read_parquet, everywhere),
    "plain.parquet": (parquet(compression="none", data_page_version="2.0"), read_parquet, everywhere),
    "train.array_record": (
        lambda path: stores.write_array_record(path, IDS),
        stores.load_array_record,
        outside_padding,
    ),
    "train.jsonl.gz": (lambda path: stores.write_jsonl(path, WITH_TEXT), read_lines(gzip.decompress), everywhere),
    "train.jsonl.zst": (
        lambda path: write_zstd(path, WITH_TEXT),
        read_lines(lambda content: zstd().decompress(content)),
        everywhere,
    ),
}


def outcome(read, path):
    try:
        return read(path)
    except Exception as error:
        return type(error)


def passes(folder):
    try:
        return audit(folder, vocab_size=100, workers=1).ok
    except AuditError:
        return False


def missed_changes(path, places, read, folder, rounds):
    """Those that harm the real reader and pass the audit, and how many harmed it."""
    content, expected, random, missed, harmful = path.read_bytes(), read(), Random(path.name), [], 0
    assert passes(folder) and isinstance(expected, list)
    for _ in range(rounds):
        at, mask = random.choice(places), random.choice([1 << random.randrange(8), random.randrange(1, 256)])
        path.write_bytes(content[:at] + bytes([content[at] ^ mask]) + content[at + 1 :])
        is_harmful, is_passed = read() != expected, passes(folder)
        harmful += is_harmful
        missed += [(at, mask, read())] if is_harmful and is_passed else []
    path.write_bytes(content)
    return missed, harmful


@pytest.mark.parametrize("name", FILES)
def test_a_changed_byte_that_harms_the_real_reader_never_passes(name, tmp_path):
    write, read, places = FILES[name]
    path = tmp_path / name
    TFRECORD.written(tmp_path, token_records(4))
    write(path)
    missed, harmful = missed_changes(path, places(path.read_bytes()), lambda: outcome(read, path), tmp_path, ROUNDS)
    assert missed == []
    assert harmful > ROUNDS // 8


@pytest.fixture
def saved(tmp_path):
    """A DatasetDict beside a good file, and what loads it."""
    datasets = pytest.importorskip("datasets")
    datasets.disable_progress_bars()
    splits = {name: datasets.Dataset.from_list(WITH_TEXT) for name in ("train", "validation")}
    datasets.DatasetDict(splits).save_to_disk(tmp_path / "saved", num_shards={"train": 2, "validation": 1})
    TFRECORD.written(tmp_path, token_records(4))

    def load(path):
        return [(name, rows_of(split.data.table)) for name, split in datasets.load_from_disk(path).items()]

    return lambda: outcome(load, tmp_path / "saved")


@pytest.mark.parametrize("name", ["dataset_dict.json", "train/state.json", "train/data-00001-of-00002.arrow"])
def test_a_changed_byte_of_a_saved_dataset_never_passes(name, saved, tmp_path):
    path = tmp_path / "saved" / name
    places = (headers if path.suffix == ".arrow" else everywhere)(path.read_bytes())
    missed, harmful = missed_changes(path, places, saved, tmp_path, ROUNDS // 4)
    assert missed == []
    assert harmful > ROUNDS // 32


def test_a_saved_dataset_without_one_of_its_files_never_passes(saved, tmp_path):
    """Without dataset_dict.json, its folders are only good datasets side by side."""
    paths, expected = sorted((tmp_path / "saved").glob("*/*")), saved()
    for path in paths:
        content = path.read_bytes()
        path.unlink()
        assert saved() != expected
        assert audit(tmp_path, vocab_size=100).counts == {"missing_shard": 1}, path
        path.write_bytes(content)
    assert len(paths) == 7
