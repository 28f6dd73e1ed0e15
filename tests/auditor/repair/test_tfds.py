"""TensorFlow Datasets writes the source, and loads the repaired copy."""

import numpy as np
import pytest

from t2t_guard import AuditError, audit

tfds = pytest.importorskip("tensorflow_datasets", minversion="4.9")
FLAGS = {"vocab_size": 100, "pad_id": 0, "eos_id": 1}
SHAPES = {
    "any length": lambda: tfds.features.Tensor(shape=(None,), dtype=np.int32),
    "sequence": lambda: tfds.features.Sequence(np.int32),
    "bytes": lambda: tfds.features.Tensor(shape=(None,), dtype=np.int32, encoding="bytes"),
    "fixed": lambda: tfds.features.Tensor(shape=(4,), dtype=np.int32),
    "pairs": lambda: tfds.features.Tensor(shape=(None, 2), dtype=np.int32),
    "ragged": lambda: tfds.features.Sequence(tfds.features.Sequence(np.int32)),
}


def loaded(folder):
    data = tfds.builder_from_directory(str(folder)).as_dataset("train")
    rows = ((int(row["id"]), row["input_ids"]) for row in data)
    return {id_: np.ravel(getattr(ids, "flat_values", ids)).tolist() for id_, ids in rows}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_copy_loads_or_the_repair_refuses(shape, tmp_path):
    is_flat, is_nested = shape in ("any length", "sequence", "bytes"), shape in ("pairs", "ragged")
    rows = {row: [5 + row, 6, 7, 1] for row in range(20)}
    rows.update({3: [5, 6, 1, -1], 4: [5, -7, 6, 1]})
    features = tfds.features.FeaturesDict({"input_ids": SHAPES[shape](), "id": np.int64})
    examples = [
        (row, {"id": row, "input_ids": [ids[:2], ids[2:]] if is_nested else np.array(ids, np.int32)})
        for row, ids in rows.items()
    ]
    builder = tfds.dataset_builders.store_as_tfds_dataset(
        "leaky", "1.0.0", features, {"train": examples}, data_dir=str(tmp_path), disable_shuffling=True
    )
    assert loaded(builder.data_dir) == rows
    del rows[4]

    audit(builder.data_dir, repair_dir=tmp_path / "padded", **FLAGS)
    assert loaded(tmp_path / "padded") == {**rows, 3: [5, 6, 1, 0]}
    if is_flat:
        audit(builder.data_dir, repair_dir=tmp_path / "stripped", repair_mode="strip", **FLAGS)
        assert loaded(tmp_path / "stripped") == {**rows, 3: [5, 6, 1]}
    else:
        with pytest.raises(AuditError, match="--repair_mode pad"):
            audit(builder.data_dir, repair_dir=tmp_path / "stripped", repair_mode="strip", **FLAGS)
