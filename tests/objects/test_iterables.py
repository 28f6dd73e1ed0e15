"""Lists, generators and arrays. No framework is needed."""

import dataclasses
import io
import itertools
import json
import random
import subprocess
import sys
import tracemalloc
from collections import namedtuple

import numpy as np
import pytest

from t2t_guard import AuditError, audit
from t2t_guard.auditor.objects import progress, scan, sources
from tests.objects.helpers import FLAGS, assert_clean, batches, chats, found, padded, too_large
from tests.support.records import write_vocab

Chat = namedtuple("Chat", "input_ids attention_mask labels")


@dataclasses.dataclass
class ChatClass:
    input_ids: list
    attention_mask: list
    labels: list


class Indexed:
    def __init__(self, records):
        self.records = records

    def __len__(self):
        return len(self.records)

    def __getitem__(self, index):
        return self.records[index % len(self.records)]  # It never raises IndexError.


def in_one_buffer(records):
    whole = padded(records)
    buffer = {name: np.empty_like(values[:4]) for name, values in whole.items()}
    for start in range(0, len(records), 4):
        for name in buffer:
            buffer[name][:] = whole[name][start : start + 4]
        yield buffer


SHAPES = {
    "named tuples": lambda records: [Chat(**one) for one in records],
    "dataclasses": lambda records: [ChatClass(**one) for one in records],
    "indexed": Indexed,
    "padded batches": batches,
    "batches of records": lambda records: (records[start : start + 4] for start in range(0, len(records), 4)),
    "batches of one": lambda records: batches(records, 1),
    "one reused buffer": in_one_buffer,
    "a dict of arrays": padded,
    "tuples": lambda records: [tuple(one.values()) for one in batches(records)],
    "tuples with lengths": lambda r: [(b["input_ids"], b["labels"], b["attention_mask"].sum(1)) for b in batches(r)],
    "tuples of lists": lambda records: [tuple(one.values()) for one in records],
    "a tuple of arrays": lambda records: tuple(padded(records).values()),
    "inputs, then labels": lambda records: [({"input_ids": b["input_ids"]}, b["labels"]) for b in batches(records)],
    "trailing axes": lambda records: [{n: v[..., None, None] for n, v in b.items()} for b in batches(records)],
    "WebDataset": lambda records: [{"__key__": "a", "input_ids.npy": np.array(r["input_ids"])} for r in records],
}


@pytest.fixture
def short_stretches(monkeypatch):
    monkeypatch.setattr(scan, "FIRST_BYTES", 1)
    monkeypatch.setattr(sources, "_ROWS_BYTES", 8000)


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_same_records(shape):
    assert_clean(audit(SHAPES[shape](chats()), **FLAGS), 40)
    assert found(audit(SHAPES[shape](chats(bad=(3, 39))), **FLAGS)) == too_large(3, 39)


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [("input_ids", 100, "id_too_large"), ("attention_mask", -1, "negative_id"), ("labels", -1, "negative_id")],
)
def test_large_batches_in_one_buffer_are_checked_as_they_come(short_stretches, name, value, kind):
    def loader(bad):
        ids = np.random.RandomState(0).randint(2, 100, (30, 8, 300))
        ids[..., -1] = 1
        buffer = {"input_ids": ids[0].copy(), "attention_mask": np.ones((8, 300), np.int8), "labels": ids[0].copy()}
        for step in range(30):
            buffer["input_ids"][:], buffer["attention_mask"][:], buffer["labels"][:] = ids[step], 1, ids[step]
            if step in bad:
                buffer[name][3, 7] = value
            yield buffer

    assert_clean(audit(loader(()), **FLAGS), 240)
    report = audit(loader((20, 21, 29)), **FLAGS)
    assert [(one.kind, one.record, one.feature) for one in report.findings] == [
        (kind, n, name) for n in (163, 171, 235)
    ]
    assert not report.unchecked


def test_ids_without_a_name_are_tokens():
    rows = [one["input_ids"] for one in chats(bad=[5])]
    for source in (rows, map(np.array, rows), padded(chats(bad=[5]))["input_ids"]):
        assert found(audit(source, **FLAGS)) == too_large(5, feature="tokens")
    stream = np.arange(5000) % 98 + 2
    stream[2049] = 100
    assert found(audit(stream, vocab_size=100)) == too_large(2, feature="tokens")


class OnDisk:
    """As HDF5 and Zarr give an array: by slices."""

    def __init__(self, array):
        self.shape, self.dtype, self._array, self.largest_read = array.shape, array.dtype, array, 0

    def __getitem__(self, rows):
        self.largest_read = max(self.largest_read, self._array[rows].size)
        return self._array[rows]


@pytest.mark.parametrize("shape", [(-1,), (-1, 1024)])
def test_arrays_on_disk_are_read_by_slices(shape):
    ids = np.arange(2**20) % 98 + 2
    ids[-1023] = 100
    array = OnDisk(ids.reshape(shape))
    assert found(audit({"tokens": array}, vocab_size=100)) == too_large(1023, feature="tokens")
    assert array.largest_read <= 2**18
    assert [one.records for one in audit({"train": ids, "val": ids[:2048]}, vocab_size=100).files] == [1024, 2]


def test_the_report_names_the_splits_and_is_written(tmp_path):
    vocabulary = write_vocab(tmp_path, name="words.txt")
    (tmp_path / "out").mkdir()
    paths = {"json": tmp_path / "out/report.json", "html": tmp_path / "out/report.html"}
    report = audit({"train": chats(), "test": iter(chats(9, bad=[2]))}, vocab_file=vocabulary, **paths)
    assert [(one.path, one.format, one.records) for one in report.files] == [
        ("test", "memory", 9),
        ("train", "memory", 40),
    ]
    assert too_large(2, file="test")[0] in found(report)
    assert json.loads(paths["json"].read_text()) == report.to_dict()
    assert "<svg" in paths["html"].read_text("utf-8")


@pytest.mark.parametrize("form", [list, np.array])
def test_an_additive_mask_in_a_record_hides_nothing(form):
    masks = ([0.0] * (len(one["input_ids"]) + 1) for one in chats())
    records = [{"input_ids": [*one["input_ids"], 0], "attention_mask": mask} for one, mask in zip(chats(), masks)]
    records[0]["input_ids"].pop(), records[0]["attention_mask"].pop()
    for one in records[1:]:
        one["attention_mask"][-1] = -1e9
    assert_clean(audit([{**one, "attention_mask": form(one["attention_mask"])} for one in records], **FLAGS), 40)


@pytest.mark.parametrize("form", [list, np.array])
def test_masks_of_only_zeros_get_the_warning_that_they_get_in_a_file(form, tmp_path):
    records = [{**one, "attention_mask": [0.0] * len(one["input_ids"])} for one in chats()]
    (tmp_path / "data.jsonl").write_text("".join(json.dumps(one) + "\n" for one in records))
    in_file = audit(tmp_path, **FLAGS)
    in_memory = audit([{**one, "attention_mask": form(one["attention_mask"])} for one in records], **FLAGS)
    assert (in_memory.status, in_memory.counts) == (in_file.status, in_file.counts)
    assert (in_memory.status, list(in_memory.counts)) == ("clean", ["nothing_to_learn"])


@pytest.mark.parametrize("form", [list, np.array])
def test_a_mask_of_floats_that_may_be_additive_is_still_checked(form):
    records = [{**one, "attention_mask": form([0.0, 0.0])} for one in chats()]
    assert audit(records, **FLAGS).counts == {"length_mismatch": 40, "nothing_to_learn": 1}
    records = [{**one, "attention_mask": form([float(n > 0)] * len(one["input_ids"]))} for n, one in enumerate(chats())]
    assert audit(records, **FLAGS).counts == {"nothing_to_learn": 1}


@pytest.mark.parametrize("blank", [slice(None), slice(1, 2)])
def test_a_batch_whose_mask_of_floats_is_all_zeros_is_not_passed_over(blank):
    loader = [{**one, "attention_mask": one["attention_mask"].astype(np.float32)} for one in batches(chats())]
    assert_clean(audit(loader, **FLAGS))
    for batch in loader[blank]:
        batch["attention_mask"][:] = 0
    assert "nothing_to_learn" in audit(loader, **FLAGS).counts


def test_an_additive_mask_in_a_batch_shows_a_loss_on_padding():
    loader = [{**one, "labels": one["input_ids"]} for one in batches(chats())]
    additive = [{**one, "attention_mask": np.where(one["attention_mask"], 0, -1e9)} for one in loader]
    assert audit(additive, **FLAGS).counts == audit(loader, **FLAGS).counts == {"loss_on_padding": 1}


def test_a_token_at_fault_may_be_only_in_the_last_of_shifted_labels(tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"w{n}" for n in range(995))]
    (tmp_path / "vocab.txt").write_text("\n".join(words))
    texts = [[*range(5 + n, 9 + n + n % 4), 1] for n in range(300)]
    records = [{"input_ids": ids[:-1], "labels": ids[1:]} for ids in texts]
    assert audit(records, vocab_file=str(tmp_path / "vocab.txt")).counts["unknown_flood"] == 1


def test_the_error_gives_the_keyword_for_its_hint():
    with pytest.raises(AuditError, match=r"--vocab_size input_ids=N\. In Python, flags are keywords: vocab_size="):
        audit(chats()).raise_for_status()


def test_what_collators_add_is_no_fault():
    for batch in batches(chats()):
        rows, width = batch["input_ids"].shape
        additive = np.where(batch["attention_mask"], 0, -np.inf)
        extras = [
            {"attention_mask": additive},
            {"attention_mask": np.zeros_like(additive)[:, None, None, :]},
            {"attention_mask": additive[:, None, None, :]},
            {"attention_mask": np.tril(np.ones((1, 1, width, width), bool))},
            {"attention_mask": batch["attention_mask"] > 0},
            {"position_ids": np.broadcast_to(np.arange(width), (3, rows, width))},
            {"pixel_values": np.full((rows * 7, 12), -0.5), "image_grid_thw": np.ones((3, 3), int)},
            {"cu_seq_lens_q": np.arange(rows + 1), "max_length_q": width, "text": ["a"] * rows, "cache": None},
        ]
        for extra in extras:
            assert_clean(audit([{**batch, **extra}], **FLAGS), rows)


def test_a_feature_with_more_rows_than_the_others_is_checked_whole():
    passages = padded(chats(16, bad=[15]))["input_ids"]
    batch = {"input_ids": padded(chats(2))["input_ids"], "passage_input_ids": passages}
    assert found(audit([batch], **FLAGS)) == too_large(15, feature="passage_input_ids")


def test_choices_are_one_record_and_the_report_says_what_it_took():
    choices = [{"input_ids": np.full((4, 6), 7), "label": 2}] * 3
    report = audit(choices, vocab_size={"input_ids": 100}, max_length=6)
    assert_clean(report, 3)
    assert "Each element of data was taken for one record. If not, pass batched=True" in report.notes
    unlabelled = [{"input_ids": one["input_ids"]} for one in choices]
    assert [audit(unlabelled, vocab_size=100, batched=batched).records for batched in (None, True, False)] == [
        12,
        12,
        3,
    ]


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (None, "null_id"),
        ([5, None], "null_id"),
        ([5.0, 6.0], "wrong_kind"),
        ("5 6", "wrong_kind"),
        ([True], "wrong_kind"),
        ([2**70], "id_too_large"),
        (np.array([2**63], np.uint64), "id_too_large"),
        ([np.int8(-7)], "negative_id"),
    ],
    ids=repr,
)
def test_odd_values_are_found(value, kind):
    records = [{"input_ids": one["input_ids"]} for one in chats(20)]
    records[12]["input_ids"] = value
    assert [(one.kind, one.record) for one in audit(records, **FLAGS).findings] == [(kind, 12)]


def test_a_narrow_type_is_found():
    assert "narrow_dtype" in audit([{"input_ids": np.arange(9, dtype=np.uint16)}], vocab_size=100_277).counts


@pytest.mark.parametrize("source", [iter([]), {}, iter(["raw text"]), [{"text": "raw"}], [object()], [{}], [None]])
def test_no_ids_is_never_clean(source):
    assert not audit(source, **FLAGS).ok


def test_a_source_without_a_length_stops(monkeypatch):
    monkeypatch.setattr(sources, "DEFAULT_LIMIT", 100)
    report = audit(itertools.cycle(batches(chats())), **FLAGS)
    assert (report.status, report.records) == ("incomplete", 100)
    assert "max_records" in report.unchecked[0].reason
    assert_clean(audit(iter(chats(100)), **FLAGS), 100)
    assert_clean(audit(chats(150), **FLAGS), 150)
    assert_clean(audit(iter(chats(150)), max_records=0, **FLAGS), 150)
    report = audit(itertools.cycle(chats(bad=[30])), max_records=30, **FLAGS)
    assert_clean(report, 30)
    assert "max_records left out all but the first 30 records of data." in report.notes


def test_a_feature_that_appears_late_is_checked(short_stretches):
    records = [{"input_ids": one["input_ids"]} for one in chats(300)]
    records[250]["chosen_ids"] = [5, 100, 1]
    report = audit(iter(records), **FLAGS)
    assert (found(report), report.unchecked) == (too_large(250, feature="chosen_ids"), ())


def test_a_late_negative_mask_leaves_nothing_unchecked(short_stretches):
    records = chats(300)
    records[250]["attention_mask"][2] = -1
    report = audit(iter(records), **FLAGS)
    assert ([one.record for one in report.findings], report.unchecked) == ([250], ())


def test_records_checked_under_weaker_rules_are_not_clean(short_stretches):
    """Labels that are all -1 mark an unlabelled split, until a real one shows that they are wrong."""
    records = [{"input_ids": [5, 6, 1], "label": -1 if row < 200 else 1 + row % 2} for row in range(300)]
    once, again = audit(iter(records), **FLAGS), audit(records, **FLAGS)
    assert (again.status, again.bad_records) == ("faulty", 200)
    assert not once.ok
    assert "checked before later ones changed the rules" in once.unchecked[0].reason


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(scan, "FIRST_BYTES", 2**20)
    monkeypatch.setattr(sources, "_ROWS_BYTES", 2**19)
    batch = {"input_ids": np.random.RandomState(0).randint(2, 100, (64, 256))}
    audit([batch], vocab_size=100)
    tracemalloc.start()
    try:
        assert audit(itertools.repeat(batch, 800), vocab_size=100).records == 64 * 800  # 105 MB.
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()


def test_the_sample_spans_a_long_source(tmp_path):
    report = audit(iter(chats(5000)), vocab_file=write_vocab(tmp_path, name="words.txt"))
    assert report.samples[0].records >= 300
    assert max(text.record for text in report.samples[0].decoded) > 2500


class Noisy(Indexed):
    def __init__(self, records):
        super().__init__(records)
        self.epoch, self.own = 0, [random.Random(0), np.random.RandomState(0)]
        self.shared = np.zeros(1, int)

    next_epoch = property(lambda self: int(self.shared[0]), lambda self, epoch: self.shared.fill(epoch))

    def __iter__(self):
        self.epoch += 1
        self.next_epoch += 1
        for record in self.records:
            self.drawn = [
                self.epoch,
                self.next_epoch,
                random.random(),
                np.random.rand(),
                self.own[0].random(),
                self.own[1].rand(),
            ]
            yield record


def test_no_random_state_or_epoch_changes():
    def after_an_epoch(is_audited):
        random.seed(0), np.random.seed(0)
        source = Noisy(chats())
        if is_audited:
            audit(source, **FLAGS)
        list(source)
        return source.drawn

    assert after_an_epoch(True) == after_an_epoch(False)


def test_the_users_error_comes_through_with_its_place(caplog):
    def failing():
        yield from batches(chats(16))
        raise OSError("the user's own")

    with pytest.raises(OSError, match="the user's own") as caught:
        audit(failing(), **FLAGS)
    assert caught.traceback[-1].name == "failing"
    assert "had read 16 records of data" in "".join([*getattr(caught.value, "__notes__", ()), caplog.text])


def test_the_line_offered_in_place_of_a_repair_drops_the_bad_rows(tmp_path):
    data = chats(bad=(3, 7))
    with pytest.raises(AuditError, match="in memory") as caught:
        audit(data, repair_dir=tmp_path / "copy", **FLAGS)
    scope = {"data": data, "report": audit(data, max_findings=0, **FLAGS)}
    exec(str(caught.value).partition("rows: ")[2], scope)
    assert_clean(audit(scope["data"], **FLAGS), 38)
    assert not (tmp_path / "copy").exists()


@pytest.mark.parametrize(
    ("source", "keywords", "message"),
    [
        (object(), {}, "cannot audit a object"),
        ({"input_ids": [[5], [6]], "labels": [1]}, {}, "input_ids has 2 rows and labels has 1 row"),
        ([{"a": 1}], {"write_manifest": True}, "write_manifest is for files"),
        ([{"a": 1}], {"max_records": -1}, "max_records must be at least 0"),
        ([{"a": 1}], {"tokenizer": object()}, "tokenizer"),
        ([{"a": 1}], {"model": object()}, "not a PyTorch module"),
        ([{"a": 1}], {"model": object(), "checkpoint": "x"}, "pass model or checkpoint, not both"),
        (".", {"max_records": 5}, "not for files"),
    ],
)
def test_what_cannot_be_done_is_refused(source, keywords, message):
    with pytest.raises(AuditError, match=message):
        audit(source, **keywords)


def test_progress_is_shown_on_a_terminal_only(monkeypatch):
    monkeypatch.setattr(progress, "_FIRST_SECONDS", 0)
    for is_terminal in (True, False):
        monkeypatch.setattr(sys, "stderr", type("Stream", (io.StringIO,), {"isatty": lambda _, is_=is_terminal: is_})())
        audit(chats(), **FLAGS)
        assert ("\rAuditing data [" in sys.stderr.getvalue()) == is_terminal


def test_no_framework_is_imported():
    program = (
        "import sys, t2t_guard; assert t2t_guard.audit([{'input_ids': [5, 6]}], vocab_size=9).ok;"
        "assert not {'torch', 'tensorflow', 'datasets', 'pandas', 'pyarrow', 'jax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_large_and_small_batches_keep_their_order():
    batches = [{"input_ids": np.full(shape, 7)} for shape in ((2, 8), (8, 1024), (3, 8), (8, 1024), (1, 8))]
    batches[2]["input_ids"][1, 3], batches[3]["input_ids"][5, 1000] = 100, -7
    report = audit(iter(batches), vocab_size=100, batched=True)
    assert [(one.record, one.position) for one in report.findings if one.severity == "error"] == [(11, 3), (18, 1000)]
