"""Stops a run whose vocabulary is not the one that wrote the shards, or the one that trained the checkpoint."""

import os
import re
from typing import Any, Dict, Optional

import tensorflow.compat.v1 as tf
from absl import flags

from t2t_guard.checkpoints.model import Model, describe_tables
from t2t_guard.checkpoints.t2t_run import VOCABULARY_RECORD, T2TRun, keeps_its_ids
from t2t_guard.checkpoints.tables import tensor2tensor_tables
from t2t_guard.formatting import printable
from t2t_guard.manifest import Manifest, ManifestFeature, manifest_name
from t2t_guard.rules import PREFIX, guards_enabled
from t2t_guard.schema.tables import Checkpoint
from t2t_guard.t2t import bounds, manifest_files, messages
from t2t_guard.t2t.state import name_of, state_of, subtasks

_OVERRIDE = "T2T_GUARD_VOCAB"
_MODALITIES_WITH_A_TABLE = ("symbol", "symbol_weights_all", "class_label")


class WrongVocabularyError(ValueError):
    pass


def check_before_model(problem: Any, hparams: Any) -> None:
    """For the moment when a tool joins a problem to a model's hparams, which precedes any graph."""
    checkpoint = _checkpoint_to_restore(problem, hparams) if _is_enabled() else None
    if checkpoint is None:
        return
    is_trained_vocabulary = False
    if tf.io.gfile.exists(f"{checkpoint}.index"):
        _compare_with_tables(problem, hparams, checkpoint)
        is_trained_vocabulary = _compare_with_record(problem, os.path.dirname(checkpoint))
    if not is_trained_vocabulary:  # Else text may be decoded whatever the shards hold. dataset() checks them.
        check_against_manifest(problem)


def check_against_manifest(problem: Any) -> None:
    data_dir = state_of(problem).data_dir
    if not data_dir or subtasks(problem) or not _is_enabled():
        return
    name = manifest_name(problem.dataset_filename())
    manifest = manifest_files.read(os.path.join(data_dir, name))
    if manifest is None or not manifest.vocabularies:
        return
    for feature, path in _vocab_files(problem).items():
        relative = manifest_files.relative(path, data_dir)
        written = [entry for entry in manifest.features.values() if entry.vocab_file == relative]
        if not written and feature in manifest.features:  # The problem now names another file.
            written = [entry for entry in manifest.features.values() if entry.vocab_file]
        if written and not any(_matches(path, manifest, entry) for entry in written):
            _stop(
                f"{path} is not the vocabulary that the shards were written with, according to {name}. "
                "Their ids now stand for other words.",
                "Restore that vocabulary, or delete the shards and generate them again.",
            )


def record_for_training(problem: Any, hparams: Any) -> None:
    """Under the override too, because from then on the model is trained with this vocabulary."""
    model_dir, data_dir = getattr(hparams, "model_dir", None), state_of(problem).data_dir
    if not model_dir or not data_dir:
        return
    name = name_of(problem) + "_rev" * problem.was_reversed + "_copy" * problem._was_copy
    record = manifest_files.describe(name, data_dir, bounds.rules_from_hparams(problem), _vocab_files(problem), None)
    path = os.path.join(os.path.expanduser(model_dir), VOCABULARY_RECORD)
    try:
        if record.features and manifest_files.read(path) != record:
            tf.io.gfile.makedirs(os.path.dirname(path))
            manifest_files.replace(path, record)
    except tf.errors.OpError as error:  # A worker may have no right to write there.
        messages.warn_once(f"cannot write {path}, so a later change of vocabulary may go unnoticed: {error.message}")


def _compare_with_tables(problem: Any, hparams: Any, checkpoint: str) -> None:
    try:
        shapes = {name: tuple(shape) for name, shape in tf.train.list_variables(checkpoint)}
    except (tf.errors.OpError, ValueError, RuntimeError):
        return  # Restoring it will say what is wrong.
    run = T2TRun(vocab_divisor=getattr(hparams, "vocab_divisor", 1))
    model = Checkpoint(Model(os.path.dirname(checkpoint), checkpoint, tensor2tensor_tables(shapes), t2t=run))
    own = bounds.problem_hparams(problem)
    custom = {*(getattr(hparams, "bottom", None) or ()), *(getattr(hparams, "name", None) or ())}
    for feature in sorted({"inputs", "targets"} - custom):
        size, tables = own.vocab_size.get(feature), model.candidates(feature, "token")
        if not size or not tables or own.modality.get(feature) not in _MODALITIES_WITH_A_TABLE:
            continue
        if all(table.rows != run.rows_for(size) for table in tables):
            source = _vocab_files(problem).get(feature) or f"problem {name_of(problem)}"
            rounded = f", which vocab_divisor makes {run.rows_for(size):,}" if run.rows_for(size) != size else ""
            _stop(
                f"{source} has {size:,} ids for {feature}{rounded}, but the checkpoint {checkpoint} has "
                f"{describe_tables(tables)}. It cannot be restored.",
                "Use the vocabulary that it was trained with, or train in a new --output_dir.",
            )


def _compare_with_record(problem: Any, model_dir: str) -> bool:
    """Whether there was a record to compare with."""
    record = manifest_files.read(os.path.join(model_dir, VOCABULARY_RECORD))
    compared = False
    for feature, path in _vocab_files(problem).items():
        trained = record.features.get(feature) if record else None
        if record and trained and trained.vocab_file:
            compared = True
            if not _matches(path, record, trained):
                _stop(
                    f"{path} is not the vocabulary that the model in {model_dir} was trained with for {feature}, "
                    f"according to {VOCABULARY_RECORD}. The model would read and write other words.",
                    f"Use the {trained.vocab_file} of that training, or train in a new --output_dir.",
                )
    return compared


def _checkpoint_to_restore(problem: Any, hparams: Any) -> Optional[str]:
    """Its prefix; "" if the run starts afresh; None if no model's folder is known."""
    is_the_tools_problem = re.sub("(_rev|_copy)+$", "", _flag("problem")) == name_of(problem)
    if is_the_tools_problem and _flag("checkpoint_path"):
        return _flag("checkpoint_path")
    model_dir = getattr(hparams, "model_dir", None) or (is_the_tools_problem and _flag("output_dir"))
    return (tf.train.latest_checkpoint(os.path.expanduser(model_dir)) or "") if model_dir else None


def _flag(name: str) -> str:
    """The decoder and the exporter tell a problem nothing of the checkpoint, so their flags are read."""
    return str(flags.FLAGS[name].value or "") if flags.FLAGS.is_parsed() and name in flags.FLAGS else ""


def _vocab_files(problem: Any) -> Dict[str, str]:
    """By the features that the model sees."""
    hparams = bounds.problem_hparams(problem)
    paths = {feature: bounds.vocab_path(hparams, feature) for feature in sorted(hparams.modality)}
    return {feature: path for feature, path in paths.items() if path and tf.io.gfile.exists(path)}


def _matches(path: str, manifest: Manifest, feature: ManifestFeature) -> bool:
    digest = manifest.vocabularies.get(feature.vocab_file or "")
    return digest is None or keeps_its_ids(manifest_files.content(path), digest, feature.vocab_size)


def _is_enabled() -> bool:
    return guards_enabled() and os.environ.get(_OVERRIDE, "").strip().lower() != "off"


def _stop(finding: str, fix: str) -> None:
    raise WrongVocabularyError(printable(f"{PREFIX}{finding} {fix} To run anyway, set {_OVERRIDE}=off."))
