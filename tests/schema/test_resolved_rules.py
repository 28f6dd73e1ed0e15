"""The rules that each usual shape of record gets from each source of bounds, held to resolved_rules.txt.

After a deliberate change, write the table again with `python -m tests.schema.test_resolved_rules`, and read the diff.
"""

import tempfile
from pathlib import Path

from t2t_guard import audit
from t2t_guard.manifest import Manifest, ManifestFeature
from tests.checkpoints.samples import BERT, BERT_CONFIG, write_model, write_wordpieces
from tests.support.records import SHARD, write, write_vocab

TABLE = Path(__file__).with_name("resolved_rules.txt")
IDS, ONES, ZEROS = [2, 70, 81, 3], [1] * 4, [0] * 4
SHAPES = {
    "translation": {"inputs": IDS, "targets": IDS[1:]},
    "packed": {"targets": IDS, "targets_segmentation": ONES, "targets_position": [0, 1, 2, 3]},
    "class": {"inputs": IDS, "targets": [1]},
    "regression": {"inputs": IDS, "targets": [0.5]},
    "sound": {"inputs": [0.5, 0.25], "targets": IDS},
    "chat": {"input_ids": IDS, "attention_mask": ONES, "labels": [-100, *IDS[1:]], "position_ids": [0, 1, 2, 3]},
    "tagging": {"input_ids": IDS, "token_type_ids": ZEROS, "labels": [0, 1, 2, 0], "tokens": [b"some", b"words"]},
    "sentiment": {"input_ids": IDS, "input_mask": ONES, "segment_ids": ZEROS, "label": [1], "row": [4000]},
    "masked": {"input_ids": IDS, "masked_lm_positions": [1], "masked_lm_ids": [9], "next_sentence_labels": [1]},
    "pairs": {"chosen_input_ids": IDS, "chosen_attention_mask": ONES, "input_ids_rejected": IDS},
    "seqio": {"encoder_input_tokens": IDS, "decoder_input_tokens": [IDS[-1], *IDS[:-1]], "decoder_target_tokens": IDS},
    "bare": {"text": IDS},
}
CLASSIFIER_CONFIG = {**BERT_CONFIG, "architectures": ["BertForTokenClassification"], "num_labels": 3}


def with_manifest(folder):
    manifest = Manifest("p", {"inputs": ManifestFeature(95, (-1,))}, {}, {}, is_t2t=False)
    write(folder / "data/manifest.p.json", manifest.to_bytes())
    return {}


SOURCES = {
    "nothing": lambda folder: {},
    "size": lambda folder: {"vocab_size": 100},
    "tokenizer": lambda folder: {"vocab_file": write_wordpieces(folder / "vocab.txt", 90)},
    "by-name": lambda folder: write_vocab(folder / "data", 92) and {},
    "manifest": with_manifest,
    "encoder": lambda folder: {"checkpoint": write_model(folder / "m", BERT, BERT_CONFIG)},
    "tagger": lambda folder: {
        "checkpoint": write_model(folder / "m", {**BERT, "classifier.weight": (3, 8)}, CLASSIFIER_CONFIG),
        "vocab_size": 99,
    },
}


def resolved(root):
    for shape, record in SHAPES.items():
        for source, prepare in SOURCES.items():
            folder = root / shape / source
            write(folder / "data" / SHARD, [record] * 2)
            report = audit(folder / "data", **prepare(folder))
            yield f"{shape} with {source}: {report.status}"
            for one in report.features:
                bound = f" < {one.vocab_size} ({one.vocab_source})" if one.vocab_size else ""
                beside = f", beside {one._partner}" if one._partner else ""
                yield f"  {one.name}: {one.role}{bound}{beside}{', checked' * one.checked}"


def test_the_rules_are_those_of_the_table(tmp_path):
    assert list(resolved(tmp_path)) == TABLE.read_text().splitlines()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        TABLE.write_text("".join(f"{line}\n" for line in resolved(Path(scratch))))
