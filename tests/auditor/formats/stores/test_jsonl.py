"""JSON lines."""

import gzip
import json
import sys
from pathlib import Path
from random import Random

import numpy as np
import pytest

from t2t_guard import audit
from t2t_guard.auditor.formats import FALLBACK, scanner_names
from t2t_guard.auditor.formats.jsonl import parsing
from tests.support.records import flipped
from tests.support.stores import TFRECORD, kinds, load_jsonl, token_records, write_jsonl, zstd

LONG = ", ".join(["15"] * 20)
GOOD = f'{{"input_ids": [{LONG}, 1]}}\n'.encode()


def audit_lines(folder, content, name="train.jsonl", **flags):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(content)
    return audit(folder, **{"vocab_size": 100, **flags})


@pytest.mark.parametrize(
    "line, kind",
    [
        *((f'{{"input_ids": [{LONG}, {odd}]}}', "wrong_kind") for odd in ("1.0", "1e2", "true", '"5"', "NaN", "[1]")),
        *(
            (f'{{"input_ids": [{LONG}, {odd}]}}', "unparsable_record")
            for odd in ("", "01", "-", "1 2", "+1", "--1", "1-")
        ),
        *((f'{{"input_ids": [{LONG}, {odd}]}}', "id_too_large") for odd in (100, 10**8, 2**63, 731058642900000000)),
        (f'{{"input_ids": [{LONG}, null]}}', "null_id"),
        (f'{{"input_ids": [[{LONG}], null]}}', "null_id"),
        ('{"input_ids": null}', "null_id"),
        ('{"input_ids": [true, false]}', "wrong_kind"),
        ('{"input_ids": [500], "input_ids": [5, 1]}', "unparsable_record"),
        ('{"input_ids": [500], "input\\u005fids": [5, 1]}', "unparsable_record"),
        ('{"inputs_ids": [5, 1]}', "null_id"),
        (f"[{LONG}]", "unparsable_record"),
        ('{"input_ids": [5]}{"input_ids": [500]}', "unparsable_record"),
        ('{"input_ids": [5], "text": "\udcff"}', "unparsable_record"),
        pytest.param('{"a":' * 5000 + "1" + "}" * 5000, "unparsable_record", id="deep"),
    ],
)
def test_one_odd_line_is_found_and_quarantined_as_it_was(line, kind, tmp_path):
    line = line.encode("utf-8", "surrogateescape") + b"\n"
    report = audit_lines(tmp_path / "data", GOOD * 30 + line + GOOD)
    assert [(f.kind, f.record, f.offset) for f in report.findings] == [(kind, 30, 30 * len(GOOD))]
    assert "TensorFlow" not in str(report) and "tf.train" not in str(report)
    audit(tmp_path / "data", vocab_size=100, repair_dir=tmp_path / "copy", force=True)
    assert (tmp_path / "copy/train.jsonl").read_bytes() == GOOD * 31
    assert (tmp_path / "copy/.t2t_guard/t2t_guard_quarantine/00000.records").read_bytes() == line


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + GOOD * 3,
        GOOD.replace(b"\n", b"\r\n") * 3,
        (b"\n" + GOOD + b" \n") * 3,
        (GOOD * 3)[:-1],
        GOOD.replace(b" ", b" \t") * 3,
        GOOD.replace(b"}", f', "loss": NaN, "text": "\\": [{LONG}, 500] \u2028", "done": true}}'.encode()) * 3,
        gzip.compress(GOOD) + gzip.compress(GOOD * 2),
    ],
    ids=["BOM", "CRLF", "blank lines", "no last break", "tabs", "other values", "two gzip members"],
)
def test_every_legal_spelling_is_clean(content, tmp_path):
    report = audit_lines(tmp_path, content, "train.json")
    assert (report.status, report.findings, report.records, report.features[0].ids) == ("clean", (), 3, 63)


def test_a_cut_inside_a_line_or_a_gzip_stream_is_faulty(tmp_path):
    packed = gzip.compress(b"".join(GOOD.replace(b"15", b"%d" % (i % 90), 1) for i in range(300)))
    for number, (content, kind) in enumerate(
        [((GOOD * 3)[:-5], "truncated_file"), (packed[:-30], "truncated_file"), (flipped(packed, -6), "corrupt_record")]
    ):
        assert kinds(audit_lines(tmp_path / str(number), content)) == [kind]


TEXT = {"text": "Some words [1]. " * 8}
LACKING = {
    "no key": ({"input_ids": [5, 1], **TEXT}, TEXT),
    "a second feature": ({"input_ids": [5, 1], "rejected_input_ids": [5, 1]}, {"input_ids": [5, 1], **TEXT}),
    "a null object": ({"enc": {"input_ids": [5, 1]}}, {"enc": None, **TEXT}),
}


@pytest.mark.parametrize("case", LACKING)
@pytest.mark.parametrize("first", [0, 20, 1000])
@pytest.mark.parametrize("workers", [1, 3])
def test_lines_without_a_feature_are_null_wherever_they_lie(case, first, workers, tmp_path, monkeypatch):
    monkeypatch.setattr("t2t_guard.auditor.run.tasks.MIN_PART_BYTES", 2**12)
    whole, lacking = LACKING[case]
    path = write_jsonl(tmp_path / "train.jsonl", [lacking] * first + [whole] * 20 + [lacking] * (1000 - first))
    report = audit(path, vocab_size=100, workers=workers)
    assert (report.counts, report.records) == ({"null_id": 1000}, 1020)
    audit(path, vocab_size=100, repair_dir=tmp_path / "copy", force=True)
    assert load_jsonl(tmp_path / "copy/train.jsonl") == [whole] * 20


def test_an_empty_list_of_objects_is_no_null(tmp_path):
    rows = [{"input_ids": [5, 1], "more": more} for more in ([{"labels": [3, 4]}], [], [{"labels": [4, 3]}])]
    report = audit(write_jsonl(tmp_path / "train.jsonl", rows), vocab_size={"input_ids": 100, "more.labels": 100})
    assert report.status == "clean"


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def bare(rows):
    return [row["tokens"] for row in rows]


FORMS = {
    "train.json": lambda rows: json.dumps(rows).encode(),
    "indented.json": lambda rows: b"\xef\xbb\xbf" + json.dumps(rows, indent=2).replace("\n", "\r\n").encode() + b"\n",
    "array.jsonl": lambda rows: json.dumps(rows, separators=(",", ":")).encode(),
    "array.json.gz": lambda rows: gzip.compress(json.dumps(rows).encode()),
    "lists.json": lambda rows: json.dumps(bare(rows)).encode(),
    "lists.jsonl": lambda rows: as_lines(bare(rows)),
    "lists": lambda rows: as_lines(bare(rows)),
    "c4_0001.jsonl.zst": lambda rows: zstd().compress(as_lines(rows)),
    "two_frames": lambda rows: zstd().compress(as_lines(rows[:9])) + zstd().compress(as_lines(rows[9:])),
}


def loaded(path):
    content = path.read_bytes()
    unpack = {b"\x1f\x8b": gzip.decompress, b"\x28\xb5": lambda packed: zstd().decompress(packed)}.get(content[:2])
    text = (unpack(content) if unpack else content).decode("utf-8-sig")
    is_array = path.name.endswith((".json", ".json.gz", "array.jsonl"))
    rows = json.loads(text) if is_array else [json.loads(line) for line in text.splitlines()]
    return [row if isinstance(row, dict) else {"tokens": row} for row in rows]


def tricky_rows(count):
    return [{**row, "text": '\\"],{ \\'[number % 7 :]} for number, row in enumerate(token_records(count))]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_is_audited_beside_good_data(name, tmp_path, monkeypatch):
    monkeypatch.setattr("t2t_guard.auditor.formats.jsonl.reader._BLOCK_BYTES", 300)
    TFRECORD.written(tmp_path, token_records())
    rows = tricky_rows(900)
    assert audit_lines(tmp_path, FORMS[name](rows), name).status == "clean"
    rows[777]["tokens"][3] = 100
    report = audit_lines(tmp_path, FORMS[name](rows), name)
    assert (report.records, [(f.kind, f.record, f.position) for f in report.findings]) == (
        960,
        [("id_too_large", 777, 3)],
    )


@pytest.mark.parametrize("name", FORMS)
def test_a_repair_keeps_the_form(name, tmp_path):
    rows = tricky_rows(200)
    rows[0]["tokens"][3], rows[199]["tokens"][-3:] = 100, [1, -1, -1]
    report = audit_lines(tmp_path / "data", FORMS[name](rows), name, repair_dir=tmp_path / "copy", pad_id=0, force=True)
    expected = loaded(tmp_path / "data" / name)[1:]
    expected[-1]["tokens"][-2:] = [0, 0]
    assert (report.status, loaded(tmp_path / "copy" / name)) == ("clean", expected)
    assert (tmp_path / "copy" / name).read_bytes()[:1] in (FORMS[name](rows)[:1], b"[")


def test_an_array_is_clean_exactly_when_pythons_parser_loads_its_rows(tmp_path):
    content, random, harmful = json.dumps(tricky_rows(4), indent=1).encode(), Random(0), 0
    marks = [at for at, byte in enumerate(content[4:], 4) if byte in b'[]{}"\\' or content[at - 1] in b"]}"]
    for _ in range(250):
        at = random.choice(marks)
        changed = content[:at] + random.choice([b"", b",", b"]", b"}", b'"', b"\n", b" "]) + content[at + 1 :]
        TFRECORD.written(tmp_path, token_records(4))
        report = audit_lines(tmp_path, changed, "train.json")
        try:
            json.loads(changed)
        except ValueError:
            harmful += 1
            assert report.status != "clean", (at, changed[at : at + 1])
        else:
            assert (report.status, report.records) == ("clean", 8), changed
    assert 100 < harmful < 250


@pytest.mark.parametrize(
    "content, kind",
    [
        (b"", "empty_shard"),
        (b"[5, 6, 500, 1]\n", "id_too_large"),
        (b'{"input_ids": null}\n' * 3, "null_id"),
        (as_lines([TEXT] * 1000 + [{"tokens": [5, 500]}]), "id_too_large"),
        (as_lines([{"targets": [5, 1]}, {"targets": [5, 1.5]}]), "wrong_kind"),
    ],
    ids=["empty", "one bare list", "only nulls", "after 64 KiB", "a float"],
)
def test_a_file_that_shows_few_ids_is_still_audited(content, kind, tmp_path):
    TFRECORD.written(tmp_path, token_records())
    assert kind in audit_lines(tmp_path, content).counts


def test_json_without_ids_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr("t2t_guard.auditor.formats.jsonl.format.SEARCHED_BYTES", 2**19)
    TFRECORD.written(tmp_path, token_records())
    others = {
        "train.json": json.dumps([TEXT] * 3),
        "val_indices.json": json.dumps(list(range(500, 0, -1))),
        "edges.json": json.dumps([[0, 500], [500, 2]]),
        "words.json": json.dumps({"input_ids": 500, "tokens": 501}),
        "metrics.jsonl": "",
        "run.log": "[1] started\n[2] done\n",
        "raw.jsonl": as_lines([TEXT] * 9000).decode(),
    }
    for name, content in others.items():
        (tmp_path / name).write_text(content)
    report = audit(tmp_path, vocab_size=100)
    assert (report.status, report.findings, report.records) == ("clean", (), 60)
    assert [Path(file.path).name for file in report.passed_over if "in its first" in file.reason] == ["raw.jsonl"]


def test_what_is_past_a_limit_or_lacks_its_library_is_unchecked(tmp_path, monkeypatch):
    options = {zstd().CompressionParameter.window_log: 28}
    compressor = zstd().ZstdCompressor(options=options)
    report = audit_lines(tmp_path / "window", compressor.compress(GOOD) + compressor.flush(), "a.jsonl.zst")
    assert [gap.reason for gap in report.unchecked] == ["has a Zstandard window over the limit of 128 MiB"]
    monkeypatch.setattr("t2t_guard.auditor.formats.jsonl.lines.MAX_LINE_BYTES", 2**17)
    report = audit_lines(tmp_path / "row", json.dumps([{"tokens": [5] * 2**20}]).encode(), "a.json")
    assert ["a row over the limit" in gap.reason for gap in report.unchecked] == [True]
    packed = zstd().compress(GOOD)
    for module in ("compression.zstd", "backports.zstd"):
        monkeypatch.setitem(sys.modules, module, None)
    report = audit_lines(tmp_path / "library", packed, "a.jsonl.zst")
    assert ['pip install ".[formats]"' in gap.reason for gap in report.unchecked] == [True]


def test_a_repair_changes_only_the_ids_of_a_line(tmp_path):
    line = {"id": 10**30, "chat": [{"input_ids": [5, 1]}, {"text": "é", "input_ids": [6, -1, -1]}], "p": 0.1}
    good = b'{ "chat" : [{"input_ids":[5,6,1]}] }\r\n'
    audit_lines(
        tmp_path / "data", good * 3 + json.dumps(line).encode() + b"\r\n", repair_dir=tmp_path / "copy", pad_id=0
    )
    copy = (tmp_path / "copy/train.jsonl").read_bytes()
    line["chat"][1]["input_ids"] = [6, 0, 0]
    assert (copy[: 3 * len(good)], json.loads(copy[3 * len(good) :]), copy[-2:]) == (good * 3, line, b"\r\n")


def comparable(parsed):
    features = {name: (bytes(one.values), bytes(one.rows), *one[2:4]) for name, one in parsed.features.items()}
    for name, (values, rows, ever_held, most) in features.items():  # The C also notes an empty list among others.
        rows = np.frombuffer(rows, np.int64).reshape(-1, 3).tolist()
        rows = [(end, longest, held & ~parsing.HAS_EMPTY_LIST or held) for end, longest, held in rows]
        features[name] = values, rows, ever_held & ~parsing.HAS_EMPTY_LIST, most
    return bytes(parsed.starts), features, parsed.faults


RICH = {
    "input_ids": [10, -100, 0, 12345678],
    "t": 'é"\n\x01 and a longer text',
    "m": {"n": -(2**40), "o": {"f": -1.5e-7, "z": None}},
    "b": True,
    "chat": [{"who": "a", "ok": False}, {"who": None, "ids": [[1, 2], [], [3]]}],
    "w": [0.5, -0.0, -1e20, -999.5, -1000.5, float("nan"), -float("inf"), None, 2**63],
    "é": [],
}


@pytest.mark.skipif(scanner_names() == [FALLBACK], reason="needs the C extension")
@pytest.mark.parametrize(
    "record, separators, ending",
    [(RICH, (",", ":"), b"\n"), (RICH, (", ", ": "), b"\r\n"), ([[5, 17], [{"a": 1, "b": 2}]], (",", ":"), b"\n")],
)
def test_the_c_gives_what_pythons_parser_gives_whatever_is_changed(record, separators, ending):
    line, is_bare = json.dumps(record, separators=separators, ensure_ascii=False).encode() + ending, record is not RICH
    changed = [
        line[:at] + new + line[at + cut :]
        for at in range(len(line))
        for new in (b"", *(bytes([byte]) for byte in b'01,- []{}".ebu\\\n\xb0'))
        for cut in (0, 1)
    ]
    taken = 0
    for block in (line + other + line for other in changed):
        quick = parsing._parse_in_c(scanner_names()[0], block, is_bare)
        if quick:
            taken += 1
            assert comparable(quick) == comparable(parsing._parse_in_python(block, is_bare, bool)), block
    assert len(changed) // 10 < taken < len(changed)


def test_lists_with_nulls_or_pairs_beside_the_ids_are_counted_and_are_no_fault(tmp_path):
    record = {
        "input_ids": [15] * 20,
        "word_ids": [0, 7, None],
        "none_first": [None, 4],
        "spans": [[0, 3], [], [4, 2**63], [None, 5]],
    }
    report = audit(write_jsonl(tmp_path / "train.jsonl", [record] * 3), vocab_size=100)
    found = {one.name: (one.ids, one.min, one.max) for one in report.features}
    assert (report.status, found["word_ids"], found["spans"]) == ("clean", (6, 0, 7), (15, 0, 2**63 - 1))


@pytest.mark.parametrize("kernel", scanner_names()[:-1])
@pytest.mark.parametrize("separator", [",", ", "])
def test_a_long_list_is_read_as_python_reads_it_whatever_is_changed(kernel, separator):
    random = Random(0)
    numbers = [random.choice((1, 1, -1)) * random.randrange(10 ** random.randint(1, 9)) for _ in range(50)]
    line = json.dumps({"tokens": numbers}, separators=(separator, ":")).encode() + b"\n"
    changed = [
        line[:at] + bytes([new]) + line[at + cut :] for at in range(len(line)) for new in b"0-, ].e" for cut in (0, 1)
    ]
    taken = 0
    for block in (line + other + line for other in changed):
        quick = parsing._parse_in_c(kernel, block, False)
        taken += bool(quick)
        assert not quick or comparable(quick) == comparable(parsing._parse_in_python(block, False, bool)), block
    assert len(changed) // 10 < taken < len(changed)
