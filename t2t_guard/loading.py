"""`load_rules`: the auditor's bounds, for the guards."""

import os
from typing import Dict, Mapping, Optional, Union

from t2t_guard import storage
from t2t_guard.checkpoints import Model, describe_tables, files, read_model
from t2t_guard.errors import AuditError
from t2t_guard.formatting import printable
from t2t_guard.manifest import dataset_of_manifest, parse_manifest
from t2t_guard.rules import IGNORE_INDEX, IdRule, LoadedRules
from t2t_guard.schema.roles import DEFAULT_NAMES, LABEL, TOKEN, role_of
from t2t_guard.schema.tables import bound_of, table_for
from t2t_guard.vocab import read_vocabulary

_MAX_MANIFEST_BYTES = 256 * 2**20


def load_rules(path: Union[str, "os.PathLike[str]"], table: Optional[Mapping[str, str]] = None) -> Dict[str, IdRule]:
    """A rule for each usual feature whose bound `path` gives. Guards skip those that a batch lacks.

        rules = load_rules("out/")
        for batch in guard_batches(loader, rules): ...
        dataset = dataset.map(token_guard({"input_ids": rules["input_ids"]}))

    Args:
        path: A checkpoint, a model's configuration, a tokenizer, a vocabulary or a manifest, or its folder.
            It may be a URL. In a folder, weights come first, then a configuration, a manifest and a vocabulary.
        table: For a checkpoint whose names do not tell: each feature's table, by any unique ending of its name.

    Raises:
        AuditError: `path` cannot be read, or gives no bound.
    """
    path = os.path.expanduser(os.fspath(path))
    if table or files.looks_like_checkpoint(path):
        return LoadedRules(_from_model(read_model(path), table or {}))
    manifest = _manifest_at(path)
    if manifest:
        return LoadedRules(_from_manifest(manifest))
    vocabulary = read_vocabulary(path)
    names = (*DEFAULT_NAMES[TOKEN], "labels")
    return LoadedRules({name: _rule(name, vocabulary.size, vocabulary.source) for name in names})


def _from_model(model: Model, endings: Mapping[str, str]) -> Dict[str, IdRule]:
    tables = {name: table_for(model, name, role) for role, names in DEFAULT_NAMES.items() for name in names}
    if not endings and not any(tables[name] for name in DEFAULT_NAMES[TOKEN]):
        likely = model.likely_tables()
        raise AuditError(
            printable(
                f"cannot tell which table of {model.source} holds the words. It has {describe_tables(likely)}. "
                f"Name it, as in table={{'input_ids': {likely[0].name!r}}}."
            )
        )
    tables.update({name: model.named(ending) for name, ending in endings.items()})
    return {name: _rule(name, *bound_of(model, name, table)) for name, table in tables.items() if table}


def _rule(feature: str, size: int, source: str) -> IdRule:
    return IdRule(size, (IGNORE_INDEX,) if role_of(feature) == LABEL else (), printable(source))


def _manifest_at(path: str) -> Optional[str]:
    if dataset_of_manifest(storage.basename(path)):
        return path
    try:
        names = [entry.name for entry in storage.list_folder(path) if dataset_of_manifest(entry.name)]
    except OSError:
        return None  # No folder. If it is no vocabulary either, reading it says so.
    if len(names) > 1:
        raise AuditError(printable(f"{path} holds several manifests; name one of {', '.join(names[:5])}"))
    return storage.join(path, names[0]) if names else None


def _from_manifest(path: str) -> Dict[str, IdRule]:
    try:
        features = parse_manifest(storage.read_bytes(path, _MAX_MANIFEST_BYTES)).features
    except (OSError, ValueError) as error:
        cause = storage.describe(error) if isinstance(error, OSError) else error
        raise AuditError(printable(f"cannot read the manifest {path}: {cause}")) from None
    if not features:
        raise AuditError(printable(f"the manifest {path} gives no bound"))
    source = printable(storage.basename(path))
    return {name: IdRule(feature.vocab_size, feature.allow, source) for name, feature in features.items()}
