"""`load_rules`: the auditor's bounds, for the guards."""

import os
from typing import Any, Dict, Mapping, Optional

from t2t_guard import storage
from t2t_guard.checkpoints import describe_tables, files, model_of, read_model
from t2t_guard.checkpoints.headers.common import reading
from t2t_guard.errors import AuditError
from t2t_guard.formatting import printable
from t2t_guard.manifest import OWN_FOLDER, dataset_of_manifest, manifest_among, parse_manifest
from t2t_guard.rules import IdRule
from t2t_guard.schema import roles
from t2t_guard.schema.batch_rules import SchemaRules
from t2t_guard.schema.known import Known, of_manifest, of_vocabulary, tokenizer_of
from t2t_guard.schema.tables import Checkpoint
from t2t_guard.vocab import Vocabulary, read_vocabulary, vocabulary_of

_MAX_MANIFEST_BYTES = 256 * 2**20


def load_rules(path: Any, table: Optional[Mapping[str, str]] = None) -> Dict[str, IdRule]:
    """A rule for each usual feature whose bound `path` gives. Guards skip those that a batch lacks.

        rules = load_rules("out/")
        for batch in guard_batches(loader, rules): ...
        dataset = dataset.map(token_guard({"input_ids": rules["input_ids"]}))

    Args:
        path: A checkpoint, a model's configuration, a tokenizer, a vocabulary or a manifest, or its folder.
            It may be a URL. In a folder, weights come first, then a configuration, a manifest and a vocabulary.
            Or a model or a tokenizer in memory.
        table: For a checkpoint whose names do not tell: each feature's table, by any unique ending of its name.

    Raises:
        AuditError: `path` cannot be read, or gives no bound.
    """
    if isinstance(path, (str, os.PathLike)):
        return SchemaRules.of(_known_at(os.path.expanduser(os.fspath(path)), table or {}))
    is_keras_model = hasattr(path, "non_trainable_weights") and not hasattr(path, "get_vocabulary")
    if table or is_keras_model or hasattr(path, "named_modules"):
        return SchemaRules.of(_of_model(Checkpoint.of(model_of(path), table or {})))
    return SchemaRules.of(_of_vocabulary(vocabulary_of(path), "<tokenizer>"))


def _known_at(path: str, endings: Mapping[str, str]) -> Known:
    if endings or files.looks_like_checkpoint(path):
        return _of_model(Checkpoint.of(read_model(path), endings))
    manifest = _manifest_at(path)
    return _of_manifest(manifest) if manifest else _of_vocabulary(read_vocabulary(path), path)


def _of_vocabulary(vocabulary: Vocabulary, key: str) -> Known:
    return Known({None: of_vocabulary(vocabulary, key)}, tokenizers={key: tokenizer_of(vocabulary)})


def _of_model(checkpoint: Checkpoint) -> Known:
    if not checkpoint.named and not any(checkpoint.table_for(name, roles.TOKEN, None) for name in roles.T2T_NAMES):
        likely = checkpoint.model.likely_tables()
        fix = f"It has {describe_tables(likely)}. Name it, as in table={{'input_ids': {likely[0].name!r}}}."
        raise AuditError(printable(f"cannot tell which table of {checkpoint.model.source} holds the words. {fix}"))
    return Known(checkpoint=checkpoint)


def _manifest_at(path: str) -> Optional[str]:
    if dataset_of_manifest(storage.basename(path)):
        hidden = storage.join(storage.dirname(path), f"{OWN_FOLDER}/{storage.basename(path)}")
        return hidden if not storage.is_file(path) and storage.is_file(hidden) else path
    try:
        listed = [entry.name for entry in storage.list_folder(path)]
        own = storage.list_folder(storage.join(path, OWN_FOLDER)) if OWN_FOLDER in listed else ()
        listed += [f"{OWN_FOLDER}/{entry.name}" for entry in own]
        names = sorted({str(manifest_among(listed, one)) for one in map(dataset_of_manifest, listed) if one})
    except OSError:
        return None  # No folder. If it is no vocabulary either, reading it says so.
    if len(names) > 1:
        raise AuditError(printable(f"{path} holds several manifests; name one of {', '.join(names[:5])}"))
    return storage.join(path, names[0]) if names else None


def _of_manifest(path: str) -> Known:
    with reading(path, ValueError, "manifest"):
        manifest = parse_manifest(storage.read_bytes(path, _MAX_MANIFEST_BYTES))
    if not manifest.features:
        raise AuditError(printable(f"the manifest {path} gives no bound"))
    declared = of_manifest(manifest.features, storage.basename(path))
    return Known(declared=declared, allow=manifest.allow, exempt=frozenset(manifest.exempt))
