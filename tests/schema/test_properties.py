"""Seeded properties over random names, stores and sources of bounds."""

import importlib.util
import pickle
import random
import warnings

import numpy as np
import pytest

from t2t_guard import BadIdError, audit, guard_batches, load_rules
from t2t_guard.manifest import Manifest, ManifestFeature
from t2t_guard.schema import roles
from tests.checkpoints.samples import BERT, BERT_CONFIG, write_model, write_wordpieces
from tests.schema.helpers import WRITERS, stored
from tests.support.records import write

STORES = [name for name in WRITERS if name in ("tfrecord", "jsonl") or importlib.util.find_spec("pyarrow")]
PREFIXES = ["", "", "", "chosen_", "query_", "KL_", "decoder_", "mlm_", "next_sentence_", "image_", "target_"]
SUFFIXES = ["", "", "", "2", "_1", "_rejected"]
OTHER_NAMES = ["history", "x", "items", "doc_ids", "offsets", "text", "weights", "foo_position", "special_tokens_mask"]
CHOOSER = {"architectures": ["BertForMultipleChoice"]}
LABEL_NAMES = ["label", "labels", "target", "targets"]
TEXTS = ["inputs", "text", "tokens"]
RANGE_KINDS = {"padding_leak", "negative_id", "id_too_large"}


def random_name(chance, usual):
    name = chance.choice(OTHER_NAMES) if chance.random() < 0.2 else chance.choice(usual)
    return chance.choice(["", "", "enc/", "decoder/"]) + chance.choice(PREFIXES) + name + chance.choice(SUFFIXES)


def nested(record):
    result = {}
    for name, value in record.items():
        *parents, last = name.split("/")
        (result.setdefault(parents[0], {}) if parents else result)[last] = value
    return result


def bound_sources(folder):
    """Each as `load_rules` takes it, and as the audit does."""
    t5 = {"encoder.embed_tokens.weight": (100, 8), "decoder.embed_tokens.weight": (60, 8), "lm_head.weight": (60, 8)}
    models = [
        write_model(folder / "bert", BERT, BERT_CONFIG),
        write_model(folder / "classifier", {**BERT, "classifier.weight": (3, 8)}, BERT_CONFIG),
        write_model(folder / "translator", t5, {"is_encoder_decoder": True}),
        write_model(folder / "chooser", {**BERT, "classifier.weight": (1, 8)}, {**BERT_CONFIG, **CHOOSER}),
        write_model(folder / "llava", {"embed_tokens.weight": (90, 8)}, {"image_token_index": 95}),
    ]
    vocabulary = write_wordpieces(folder / "vocab.txt", 90)
    open_ended = write(folder / "open" / "vocab.txt", vocabulary.read_bytes() + b"\n" * 10)
    features = {"input_ids": ManifestFeature(80), "history": ManifestFeature(50, (-1,))}
    manifest = Manifest("train", features, {}, {}, exempt=("labels",), allow={"label": (-1,)}, is_t2t=False)
    recorded = write(folder / "manifest.train.json", manifest.to_bytes())
    return [
        *((path, {"checkpoint": path}) for path in models),
        *((path, {"vocab_file": path}) for path in (vocabulary, open_ended)),
        (recorded, {}),
    ]


def test_a_guard_rejects_a_batch_exactly_when_the_audit_finds_an_id_out_of_range(tmp_path):
    """And it warns of the features of ids that the audit calls unchecked."""
    # A position in the record is bounded by that record, which a guard does not see apart from its padding.
    usual = [name for name in roles.USUAL_NAMES if not roles.points_into_record(name)]
    sources = [(pickle.loads(pickle.dumps(load_rules(path))), path, flags) for path, flags in bound_sources(tmp_path)]
    chance, verdicts = random.Random(0), []
    for case in range(600):
        rules, path, flags = chance.choice(sources)
        ids = np.tile([30, 40], (2, 2, 1) if path.name == "chooser" else (2, 2))  # Two choices that start alike.
        batch = {"input_ids" if path.name == "chooser" or chance.random() < 0.8 else chance.choice(TEXTS): ids}
        for _ in range(chance.randint(1, 2)):
            name = chance.choice(LABEL_NAMES) if chance.random() < 0.25 else random_name(chance, usual)
            if name not in batch:
                batch[name] = np.zeros(chance.choice([(2,), (2, 1), (2, 4), (2, 4)]), np.int64)
                batch[name].flat[-1] = chance.choice([-100, -7, -1, 1, 2, 15, 16, 59, 60, 85, 95, 5000])
        records = [{name: np.ravel(rows[row]).tolist() for name, rows in batch.items()} for row in range(2)]
        folder = stored(tmp_path / str(case), records)
        if not flags:
            write(folder / path.name, path.read_bytes())
        report = audit(folder, **flags)
        found = [one.message for one in report.findings if one.kind in RANGE_KINDS]
        as_lists = {name: rows.tolist() for name, rows in batch.items()}
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                next(iter(guard_batches([nested(chance.choice([batch, as_lists]))], rules)))
        except BadIdError as error:
            assert found, (batch, path, error)
        except ValueError:  # No feature holds ids.
            assert not found and not report.ok, (batch, path)
        else:
            assert not found, (batch, path)
            warned = {str(warning.message).split()[1] for warning in caught}
            unchecked = {one.feature for one in report.unchecked if one.feature and "--allow" not in (one.flag or "")}
            placeholders = {one.feature for one in report.unchecked if (one.flag or "").endswith("=95")}
            assert warned == unchecked | placeholders, (batch, path, report.unchecked)
        verdicts.append(bool(found))
    assert 150 < sum(verdicts) < 450


@pytest.mark.parametrize("store", STORES)
def test_a_run_of_minus_one_never_passes_unless_its_role_allows_it(tmp_path, store):
    chance = random.Random(store)
    for case in range(150):
        name = random_name(chance, roles.USUAL_NAMES)
        leak = chance.choice([[7, 9, -1, -1], [-1, -1, 7, 9], [7, -1, -1, 9], [-1] * 4, [-5, 9, -1, -1]])
        rows = [[0, 1, 1, 1]] * chance.choice([0, 1, 20])
        rows.insert(chance.randint(0, len(rows)), leak)
        is_deep = store != "tfrecord" and chance.random() < 0.3
        records = [{name: [row[:2], row[2:]] if is_deep else row} for row in rows]
        if chance.random() < 0.8:
            records = [{"input_ids": [5, 6, 7, 1], **record} for record in records]
        folder = stored(tmp_path / str(case), records if store == "tfrecord" else list(map(nested, records)), store)
        write(folder / "good.tfrecord", [{"input_ids": [5, 6, 7, 1]}])
        assert not audit(folder, vocab_size=100).ok or roles.role_of(name) == roles.ALIGNMENT, (name, records[:2])
