"""In every store and mode, a repair refuses, or every token keeps all that belonged to it and no record is lost."""

import json
import sys
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
import pytest

from t2t_guard import AuditError, audit
from t2t_guard.auditor.formats.tfrecord.values import decode_example
from tests.auditor.formats.stores.test_named_arrays import written
from tests.auditor.formats.tfrecord.test_packing import tensor
from tests.support import stores
from tests.support.decoding import records_of

PAD, EOS, UNKNOWN, BOUND, LENGTH, ROWS = 0, 1, 2, 1000, 12, 40
FLAGS = {"vocab_size": BOUND, "pad_id": PAD, "eos_id": EOS, "ignore": ["vocab_mismatch"]}
MODES = ("pad", "strip", "unknown", "drop")


def flat(value):
    return [item for inner in value for item in flat(inner)] if isinstance(value, list) else [value]


def is_word(id_):
    return 10 <= id_ < BOUND


def word_places(ids):
    return [place for place, id_ in enumerate(ids) if is_word(id_) or id_ == EOS]


def by_token(ids, values):
    step = len(values) // len(ids)
    assert len(values) == step * len(ids)
    return [(ids[place], values[step * place : step * (place + 1)]) for place in word_places(ids)]


def pointed_at(ids, places):
    return [ids[place] for place in places]


def cut_at(ids, lengths):
    return [len(ids) - sum(lengths), *(list(filter(is_word, ids[:end])) for end in np.cumsum(lengths))]


class Extra(NamedTuple):
    names: Any
    make: Any  # From the ids and a source of chance.
    meaning: Any = lambda ids, values: values  # From the ids and its flat values. A repair must not change it.
    is_ordinary: bool = False  # It gives no reason to refuse.


def each(value, blank):
    return lambda ids, random: [blank if id_ == -1 else value(id_, random) for id_ in ids]


EXTRAS = [
    Extra(["attention_mask"], each(lambda id_, random: 1, 0), by_token, True),
    Extra(["labels"], each(lambda id_, random: id_ if is_word(id_) else -100, -100), by_token, True),
    Extra(["weights", "logprobs"], each(lambda id_, random: random.randrange(1, 99, 2) / 8, 0.0), by_token, True),
    Extra(["words"], each(lambda id_, random: f"w{id_}", ""), by_token, True),
    Extra(["text"], lambda ids, random: f"text {random.random()}", is_ordinary=True),
    Extra(["score"], lambda ids, random: random.randrange(1, 99, 2) / 8, is_ordinary=True),
    Extra(["seen"], lambda ids, random: datetime(2020, 1, 1) + timedelta(random.random()), is_ordinary=True),
    Extra(["turns"], lambda ids, random: [["a"] * random.randint(1, 2), ["b"]], is_ordinary=True),
    Extra(
        ["cursor", "answer_token_id", "span_label", "idx", "start_positions"],
        lambda ids, random: random.choice(word_places(ids)),
        pointed_at,
    ),
    Extra(
        ["spans", "marks", "entity_tags", "span_labels"],
        lambda ids, random: [random.sample(word_places(ids), 2) for _ in range(2)],
        pointed_at,
    ),
    Extra(
        ["heads", "links", "parent_id"],
        lambda ids, random: [random.choice(word_places(ids)) for _ in ids],
        lambda ids, values: by_token(ids, pointed_at(ids, values)),
    ),
    Extra(["length", "qz"], lambda ids, random: len(ids), cut_at),
    Extra(["prompt_length", "cut"], lambda ids, random: random.randint(2, len(ids)), cut_at),
    Extra(["seq_lengths", "parts"], lambda ids, random: [len(ids) // 2, len(ids) - len(ids) // 2], cut_at),
    Extra(["offset_mapping", "boxes"], lambda ids, random: [[id_ + 9, id_ + 11] for id_ in ids], by_token),
]


def random_ids(random, layout, is_fixed):
    """No word occurs twice."""
    words = random.sample(range(10, BOUND), random.randint(4, LENGTH - 2))
    run = [-1] * (LENGTH - 1 - len(words) if is_fixed else random.choice([0, 2, 3, 4]))
    if random.random() < 0.1:
        words[1] = random.choice([-7, BOUND + 3])
    return {
        "right": [*words, EOS, *run],
        "left": [*run, *words, EOS],
        "before the EOS": [*words, *run, EOS],
        "packed": [*words[:2], EOS, *run, *words[3:], EOS],
    }[layout]


def as_json(records):
    return [{n: str(v) if isinstance(v, datetime) else v for n, v in record.items()} for record in records]


def as_examples(records):
    return [
        {n: [v.encode() if isinstance(v, str) else v for v in flat(one[n])] for n in one} for one in as_json(records)
    ]


def load_examples(path):
    return [decode_example(payload) for payload in stores.array_record().ArrayRecordReader(str(path)).read_all()]


def write_tensors(path, records):
    stores.write_tfrecord(path, [{**record, "input_ids": [tensor(record["input_ids"])]} for record in records])


def load_tensors(path):
    """The ids follow a header of ten bytes."""
    return [{**one, "input_ids": np.frombuffer(one["input_ids"][0][10:], "<i4").tolist()} for one in records_of(path)]


def zstd():
    return pytest.importorskip("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


def write_arrays(path, records):
    for name in records[0]:
        np.save(path.with_name(f"{name}.npy"), np.array([record[name] for record in records]))


def load_arrays(path):
    arrays = {file.stem: np.load(file).tolist() for file in path.parent.glob("*.npy")}
    assert len(set(map(len, arrays.values()))) == 1
    return [dict(zip(arrays, row)) for row in zip(*arrays.values())]


class Case(NamedTuple):
    store: stores.Store
    convert: Any = list
    load_dropped: Any = None  # If not as the store is loaded.
    extras: Any = EXTRAS
    is_fixed: bool = False
    feature: str = "input_ids"


def text_store(name, write, load):
    return stores.Store(name, lambda path, rows: path.write_bytes(write(rows)), lambda path: load(path.read_bytes()))


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


BARE = {"load_dropped": stores.load_jsonl, "extras": [], "feature": "tokens"}
CASES = {
    **{name: Case(stores.STORES[name]) for name in ("arrow stream", "arrow file", "parquet")},
    **{name: Case(stores.STORES[name], as_json, stores.load_jsonl) for name in ("jsonl", "gzipped jsonl")},
    "json array": Case(
        text_store("train.json", lambda r: json.dumps(r).encode(), json.loads), as_json, stores.load_jsonl
    ),
    "zstd": Case(
        text_store(
            "train.jsonl.zst",
            lambda rows: zstd().compress(as_lines(rows)),
            lambda content: list(map(json.loads, zstd().decompress(content).splitlines())),
        ),
        as_json,
        stores.load_jsonl,
    ),
    "tfrecord": Case(stores.TFRECORD._replace(load=records_of), as_examples),
    "ids as bytes": Case(stores.Store("train.tfrecord", write_tensors, load_tensors), as_examples),
    "array_record": Case(stores.STORES["array_record"]._replace(load=load_examples), as_examples),
    "arrays side by side": Case(
        stores.Store("input_ids.npy", write_arrays, load_arrays),
        load_dropped=stores.load_jsonl,
        extras=[one for one in EXTRAS if one.names[0] not in ("words", "text", "seen", "turns")],
        is_fixed=True,
    ),
    "megatron": Case(stores.STORES["megatron"], **BARE),
    "datatrove": Case(stores.STORES["datatrove"], **BARE),
    **{name: Case(stores.STORES[name], is_fixed=True, **BARE) for name in ("npy", "column-major npy")},
}


def words_of(ids):
    return tuple(filter(is_word, ids))


def check(case, source, extras, report, folder, unknown_id):
    """Records are known by their words."""
    by_words = {words_of(record[case.feature]): record for record in source}
    kept, quarantine = (
        case.store.load(folder / case.store.name),
        Path(report.repair.log).parent / "t2t_guard_quarantine",
    )
    dropped = [row for path in quarantine.glob("*.records") for row in (case.load_dropped or case.store.load)(path)]
    assert Counter(words_of(record[case.feature]) for record in kept + dropped) == Counter(list(by_words))
    for record in dropped:
        old = by_words[words_of(record[case.feature])]
        assert {name: record[name] for name in old} == old
    for record in kept:
        ids, old = record[case.feature], by_words[words_of(record[case.feature])]
        before = old[case.feature]
        assert set(record) == set(old)
        assert set(ids) - set(words_of(ids)) <= {PAD, EOS, unknown_id} and ids.count(EOS) == before.count(EOS)
        for name, extra in extras.items():
            assert extra.meaning(ids, flat(record[name])) == extra.meaning(before, flat(old[name])), name
    return kept


@pytest.mark.parametrize("name", CASES)
def test_a_repair_refuses_or_keeps_the_meaning_of_every_record(name, tmp_path):
    case, random, outcomes = CASES[name], Random(name), Counter()
    for number in range(24 if case.extras else 12):
        mode, source, copy = MODES[number % 4], tmp_path / f"source{number}", tmp_path / f"copy{number}"
        layout = random.choice(["right", "left", "before the EOS", "packed"])
        is_fixed, has_neighbour = case.is_fixed or random.random() < 0.3, random.random() < 0.25
        pool = case.extras if number >= 8 else [extra for extra in case.extras if extra.is_ordinary]
        extras = {random.choice(one.names): one for one in random.sample(pool, min(len(pool), random.randint(1, 4)))}
        rows = [random_ids(random, layout, is_fixed) for _ in range(ROWS)]
        if mode == "drop":
            rows[::2] = [[max(PAD, id_) for id_ in ids] for ids in rows[::2]]
        if name == "datatrove":  # Its ids are unsigned.
            rows = [[abs(id_) + BOUND * (id_ < 0) for id_ in ids if id_ != -1] for ids in rows]
        records = [{case.feature: ids, **{n: one.make(ids, random) for n, one in extras.items()}} for ids in rows]
        records = case.convert(
            records if case.is_fixed or not extras else [{**r, "id": n} for n, r in enumerate(records)]
        )
        is_apart = case.is_fixed and set(extras) - {"attention_mask", "labels"}  # These arrays are other datasets.
        case.store.written(source, records)
        if has_neighbour:  # One number for each token, in a file that the audit has no interest in.
            (source / "train.scores.txt").write_text("".join(f"{' '.join(map(str, ids))} end\n" for ids in rows))
        unknown_id = UNKNOWN if mode == "unknown" or (mode != "drop" and random.random() < 0.5) else None
        try:
            report = audit(source, repair_dir=copy, repair_mode=mode, unknown_id=unknown_id, force=True, **FLAGS)
        except AuditError as refusal:
            has_reason = has_neighbour or is_apart or (mode == "strip" and (case.is_fixed or number >= 8))
            assert has_reason and not copy.exists(), (number, refusal)
            continue
        kept = check(case, records, extras, report, copy, unknown_id)
        assert report.bad_records == 0
        if has_neighbour:
            assert [word_places(record[case.feature]) for record in kept] == list(map(word_places, rows))
        if number < 8 and mode != "drop":  # Beside ordinary columns, a leak never costs a record.
            assert len(kept) >= sum(unknown_id is not None or (max(ids) < BOUND and min(ids) >= -1) for ids in rows)
        outcomes[mode] += 1
    assert sum(outcomes.values()) >= 6


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["llm.c", "bare", "npy", "npz", "safetensors", "old pt"])
def test_a_store_that_cannot_lose_a_record_is_mended_in_place_or_refused(name, mode, tmp_path):
    random, source, copy = Random(name), tmp_path / "source", tmp_path / "copy"
    ids = np.array([random.randrange(10, BOUND) for _ in range(2400)])
    ids[random.sample(range(len(ids)), 2)] = 3 * BOUND
    source.mkdir()
    write = {
        "llm.c": stores.write_llmc,
        "bare": stores.write_bare,
        "npy": lambda path, ids: np.save(path, ids.astype("<u2")),
    }
    if name in write:
        write[name](source / ("train.npy" if name == "npy" else "train.bin"), ids)
    else:
        written(name, source, {"input_ids": ids.reshape(-1, LENGTH)})
    flags = {
        **FLAGS,
        "repair_mode": mode,
        "unknown_id": None if mode == "drop" else UNKNOWN,
        "dtype": "uint16",
        "force": True,
    }
    if name not in write or mode == "drop":
        with pytest.raises(AuditError, match="cannot repair"):
            audit(source, repair_dir=copy, **flags)
        assert not copy.exists()
        return
    audit(source, repair_dir=copy, **flags)
    (path,) = source.iterdir()
    head = path.read_bytes()[: -2 * len(ids)]
    assert (copy / path.name).read_bytes() == head + np.where(ids < BOUND, ids, UNKNOWN).astype("<u2").tobytes()
