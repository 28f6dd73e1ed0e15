"""JSON lines."""

import gzip
import io
import json
from random import Random

import pytest

from t2t_guard import audit
from t2t_guard.auditor.formats import FALLBACK, scanner_names
from t2t_guard.auditor.formats.jsonl.reader import JsonlReader
from tests.support.records import causes, flipped, places
from tests.support.stores import kinds, token_records, write_jsonl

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
    assert (tmp_path / "copy/t2t_guard_quarantine/00000.records").read_bytes() == line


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


def test_a_feature_that_first_appears_late_is_checked(tmp_path):
    report = audit_lines(tmp_path, GOOD * 2000 + GOOD.replace(b"}", b', "rejected_input_ids": [5, 500]}'))
    assert (places(report), causes(report)) == ([("id_too_large", 2000)], ["wrong_vocab"])


def test_a_repair_changes_only_the_ids_of_a_line(tmp_path):
    line = {"id": 10**30, "chat": [{"input_ids": [5, 1]}, {"text": "é", "input_ids": [6, -1, -1]}], "p": 0.1}
    good = b'{ "chat" : [{"input_ids":[5,6,1]}] }\r\n'
    audit_lines(tmp_path / "data", good * 3 + json.dumps(line).encode() + b"\r\n", repair_dir=tmp_path / "copy")
    copy = (tmp_path / "copy/train.jsonl").read_bytes()
    line["chat"][1]["input_ids"] = [6, 0, 0]
    assert (copy[: 3 * len(good)], json.loads(copy[3 * len(good) :]), copy[-2:]) == (good * 3, line, b"\r\n")


def test_it_is_read_without_orjson(tmp_path, monkeypatch):
    monkeypatch.setitem(__import__("sys").modules, "orjson", None)
    assert audit(write_jsonl(tmp_path / "train.jsonl", token_records()), vocab_size=100).records == 60


@pytest.mark.parametrize("seed", range(4))
def test_lifting_lists_changes_no_result(seed, tmp_path, monkeypatch, scanner):
    random = Random(seed)

    def numbers():
        values = [
            random.choice([1, 1, 1, -1]) * random.randrange(10 ** random.randrange(1, 10 - seed)) for _ in range(20)
        ]
        return values[: random.choice([0, 2, 20, 20])]

    lines = []
    for _ in range(300):
        record = {
            "text": str(numbers()),
            "input_ids": random.choice([numbers(), [numbers(), numbers()]]),
            "x": numbers(),
        }
        line = bytearray(json.dumps(record, separators=random.choice([(",", ":"), (", ", ": ")])).encode())
        if random.random() < 0.3:
            line[random.randrange(len(line))] = random.choice(b'0,- []".:\\\xb0/')
        lines.append(bytes(line) + b"\n")
    monkeypatch.setattr("t2t_guard.auditor.formats.jsonl.reader._BLOCK_BYTES", 2000)
    lifted = audit_lines(tmp_path, b"".join(lines), max_findings=10**4)
    monkeypatch.setattr("t2t_guard.auditor.formats.jsonl.reader.lift", lambda block: None)
    monkeypatch.setenv("T2T_GUARD_SCANNER", FALLBACK)
    plain = audit(tmp_path, vocab_size=100, max_findings=10**4)
    assert (lifted.findings, lifted.features, lifted.counts) == (plain.findings, plain.features, plain.counts)
    assert plain.counts["unparsable_record"] > 10


@pytest.mark.skipif(scanner_names() == [FALLBACK], reason="needs the C extension")
@pytest.mark.parametrize("separators, ending", [((",", ":"), b"\n"), ((", ", ": "), b"\r\n")])
def test_lines_that_look_alike_give_what_the_parser_gives_whatever_is_changed(separators, ending):
    record = {
        "input_ids": [10, -100, 0, 12345678],
        "t": 'é"\n\x01',
        "m": {"n": -(2**40), "o": {"f": -1.5e-7}},
        "b": True,
        "chat": [{"who": "a", "ok": False}, {"who": "b", "ok": True}],
        "w": [0.5, 1.5],
        "é": [],
    }
    line = json.dumps(record, separators=separators, ensure_ascii=False).encode() + ending
    changed = [
        line[:at] + new + line[at + cut :]
        for at in range(len(line))
        for new in (b"", *(bytes([byte]) for byte in b'01,- []{}".eu\\\n\xb0'))
        for cut in (0, 1)
    ]
    reader, taken = JsonlReader(None, io.BytesIO(), None, None), 0

    def essence(batch):
        columns = [(n, c.values.tolist(), c.offsets.tolist(), c.odd, c.other) for n, c in batch.columns.items()]
        return batch.rows, columns, batch.edges.tolist(), batch.faults

    for block in (block for other in changed for block in (line + other + line, other + other)):
        arguments = 7, block, ["input_ids"], lambda name: name == "input_ids"
        quick = reader._of_lookalikes(*arguments)
        if quick:
            taken += 1
            assert essence(quick) == essence(reader._batch(*arguments, may_lift=False)), block
    assert 200 < taken < len(changed)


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
