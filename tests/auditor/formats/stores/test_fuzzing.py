"""Random damage and bombs: always a report or a clear error, never a crash. T2T_GUARD_FUZZ_ROUNDS runs more."""

import gzip
import json
import os
import shutil
import struct
import subprocess
import sys
from contextlib import suppress
from random import Random

import numpy as np
import pytest

from t2t_guard import AuditError, audit
from tests.support import stores
from tests.support.stores import STORES, Store, pyarrow, token_records

ROUNDS = int(os.environ.get("T2T_GUARD_FUZZ_ROUNDS", "40"))
EXTREMES = [struct.pack("<q", value) for value in (0, -1, 1, 2**31 - 1, 2**31, 2**40, 2**63 - 1, -(2**63))]


def as_stream(write):
    return lambda path, records: write(path, [id_ for record in records for id_ in record["tokens"]])


def write_rich_table(write, **options):
    def write_table(path, records):
        table = pyarrow().Table.from_pylist(
            [{"text": "a", "in": {"input_ids": [one["tokens"]]}, **one} for one in records]
        )
        return write(path, table.append_column("kind", table["text"].dictionary_encode()), **options)

    return write_table


FUZZED = {
    **STORES,
    "llm.c": Store("train.bin", as_stream(stores.write_llmc), None),
    "dolma": Store("train.npy", as_stream(stores.write_dolma), None),
    "rich arrow": Store("train.arrow", write_rich_table(stores.write_arrow), None),
    "rich arrow in pieces": Store("train.arrow", write_rich_table(stores.write_arrow), None),
    "arrow file in pieces": STORES["arrow file"],
    "rich parquet": Store("train.parquet", write_rich_table(stores.write_parquet, compression="none"), None),
}


ONLY_WHOLE = ("gzipped jsonl",)  # Nearly all damage fails its one checksum, and the repair then refuses.


def mangled(random, content):
    content = bytearray(content)
    for _ in range(random.choice([1, 1, 2, 5])):
        span = random.choice([64, 600, len(content)])
        at = random.choice([1, 1, -1]) * random.randrange(max(1, span)) % max(1, len(content))
        change = random.randrange(8)
        if change == 0:
            del content[at : at + random.choice([1, 8, len(content)])]
        elif change < 4:
            at, new = at - at % 4, random.choice(EXTREMES)[: random.choice([4, 8])]
            content[at : at + len(new)] = new
        elif content:
            content[at] ^= 1 << random.randrange(8)
    return content


def outcome(folder, workers):
    try:
        report = audit(folder, vocab_size=100, workers=workers)
    except AuditError as error:
        return "refused", str(error)
    return report.status, report.findings, report.records


@pytest.mark.parametrize("name", FUZZED)
def test_random_damage_never_crashes_and_a_repair_leaves_no_bad_id(name, tmp_path, monkeypatch):
    random, records, folder, copy = Random(name), token_records(16, 6), tmp_path / "data", tmp_path / "copy"
    records[9]["tokens"][1] = 100
    FUZZED[name].written(folder, records)
    monkeypatch.setattr("t2t_guard.auditor.run.tasks.MIN_PART_BYTES", 2**9)
    if "pieces" in name:
        monkeypatch.setattr("t2t_guard.auditor.formats.arrow.ipc.WHOLE_BATCH_BYTES", 0)
    originals, noticed = {path: path.read_bytes() for path in sorted(folder.iterdir())}, 0
    repaired = 0
    for number in range(ROUNDS):
        path = random.choice(list(originals))
        path.write_bytes(mangled(random, originals[path]))
        one, many = (outcome(folder, workers=workers) for workers in (1, 2))
        assert one == many, number
        noticed += one[0] != "clean"
        if number % 4 == 0:
            with suppress(AuditError):
                assert not audit(folder, vocab_size=100, repair_dir=copy, unknown_id=3, force=True).bad_records, number
                repaired += 1
            shutil.rmtree(copy, ignore_errors=True)
        path.write_bytes(originals[path])
    assert noticed > ROUNDS // 2
    assert repaired or name in ONLY_WHOLE
    report = audit(folder, vocab_size=100, repair_dir=copy, unknown_id=3, force=True)
    assert (report.status, report.records) == ("clean", 1 if name in ("llm.c", "dolma") else len(records))


def long_line(folder):
    (folder / "train.jsonl.gz").write_bytes(gzip.compress(b'{"tokens": [5, 1]}\n') + gzip.compress(b"1" * 2**24) * 500)


def long_sequence(folder):
    path = stores.write_megatron(folder / "train.bin", token_records(1))
    index = path.with_suffix(".idx").read_bytes()
    path.with_suffix(".idx").write_bytes(index[:34] + struct.pack("<i", 2**28) + index[38:])
    os.truncate(path, 2**30)


def huge_shape(folder):
    with open(folder / "train.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<i8", "fortran_order": False, "shape": (2**40, 2**40)})


def long_row_of_zeros():
    return pyarrow().table({"tokens": pyarrow().ListArray.from_arrays([0, 2**24 + 1], np.zeros(2**24 + 1, np.int8))})


def long_arrow_row(folder):
    stores.write_arrow(folder / "train.arrow", long_row_of_zeros(), compression="zstd")


def lying_arrow_buffer(folder):
    ids = np.random.RandomState(0).randint(2**62, size=9999).tolist()
    noise = [{"tokens": [None, *(id_ >> 30 for id_ in ids)]}]
    path = stores.write_arrow(folder / "train.arrow", noise, compression="zstd")
    path.write_bytes(path.read_bytes().replace(struct.pack("<q", 80000), struct.pack("<q", 2**30)))


def long_parquet_row(folder):
    stores.write_parquet(folder / "train.parquet", long_row_of_zeros())


def test_a_parquet_page_over_the_limit_is_not_decoded(tmp_path, monkeypatch):
    records = [*token_records(3000), {"tokens": [5] * 10**5}]
    stores.write_parquet(tmp_path / "train.parquet", records, row_group_size=10**4, data_page_size=2**12)
    monkeypatch.setattr("t2t_guard.auditor.formats.arrow.thrift.MAX_PAGE_VALUES", 10**5 - 1)
    assert ["a page over the limit" in gap.reason for gap in audit(tmp_path, vocab_size=100).unchecked] == [True]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "write",
    [
        long_line,
        long_sequence,
        huge_shape,
        long_arrow_row,
        lying_arrow_buffer,
        long_parquet_row,
    ],
)
def test_a_bomb_is_unchecked_with_its_limit_in_little_memory(write, tmp_path):
    write(tmp_path)
    program = (
        "import json, re, sys, t2t_guard; report = t2t_guard.audit(sys.argv[1], vocab_size=100)\n"
        "peak = re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1]\n"
        "print(json.dumps([report.status, [gap.reason for gap in report.unchecked], int(peak) // 1000]))"
    )
    run = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True, timeout=60)
    assert run.returncode == 0, run.stderr
    status, reasons, megabytes = json.loads(run.stdout)
    assert (status, ["over the limit of" in reason for reason in reasons]) == ("incomplete", [True])
    assert megabytes < 300
