"""Reads all that can say something about a dataset's features: flags, model, Problem, manifest and vocabularies."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Dict, Optional

from t2t_guard import storage
from t2t_guard.auditor.options import Options
from t2t_guard.auditor.plan.discovery import Dataset
from t2t_guard.errors import AuditError
from t2t_guard.manifest import Manifest, manifest_name
from t2t_guard.schema import roles
from t2t_guard.schema.feature import Feature, NoSize, Origin, Source
from t2t_guard.schema.known import Known, of_classes, of_manifest, of_vocabulary, target_key, tokenizer_of
from t2t_guard.vocab import Vocabulary, byte_vocabulary, find_vocabulary, read_vocabulary, real_valued_features

if TYPE_CHECKING:  # An audit without a checkpoint should not pay for importing its readers.
    from t2t_guard.checkpoints import Model
    from t2t_guard.schema.tables import Checkpoint

BYTES = ""  # In place of a path: tensor2tensor's character-level vocabulary, which has no file.


class Vocabularies:
    """Reads each vocabulary once, and holds the checkpoint, which all datasets share too."""

    def __init__(self) -> None:
        self.checkpoint: Optional[Checkpoint] = None
        self.live_model: Optional[Model] = None
        self._by_path: Dict[str, Vocabulary] = {}

    def read_given(self, options: Options) -> None:
        for path in options.vocab_files.values():
            self.read(path)
        self.checkpoint = _read_checkpoint(options, self.live_model)

    def read(self, path: str) -> Vocabulary:
        if path not in self._by_path:
            self.add(path, byte_vocabulary() if path == BYTES else read_vocabulary(path))
        return self._by_path[path]

    def add(self, key: str, vocabulary: Vocabulary) -> None:
        self._by_path[key] = vocabulary
        if vocabulary.target:
            self._by_path[target_key(vocabulary.target)] = vocabulary.target

    def try_to_read(self, path: Optional[str]) -> Optional[Vocabulary]:
        """For a vocabulary that gave no bound, and so need not end the audit."""
        with suppress(AuditError):
            return None if path is None else self.read(path)
        return None

    def for_decoding(self, feature: Optional[Feature]) -> Optional[Vocabulary]:
        vocabulary = self.try_to_read(feature.vocabulary) if feature and not feature.holds_classes else None
        return vocabulary if vocabulary and vocabulary.can_decode else None


def beside(folder: str, name: str) -> str:
    """Where a manifest's file is. Its name may be a path or a URL."""
    return name if storage.is_url(name) or os.path.isabs(name) else storage.join(folder, name)


def _read_checkpoint(options: Options, live: Optional[Model]) -> Optional[Checkpoint]:
    """A model's configuration as --vocab_file states its other tables too."""
    config = options.vocab_files.get(None, "")
    if options.checkpoint is None and not config.endswith("config.json"):
        return None
    from t2t_guard.checkpoints import read_model
    from t2t_guard.schema.tables import Checkpoint

    if options.checkpoint:
        return Checkpoint.of(live or read_model(options.checkpoint), options.tables)
    with suppress(AuditError):  # It has been read as a vocabulary, which is all that was asked.
        return Checkpoint.of(read_model(config), {})
    return None


def known_of(
    dataset: Dataset, options: Options, loaded: Any, manifest: Optional[Manifest], vocabularies: Vocabularies
) -> Known:
    """`loaded` is a t2t.load.LoadedProblem, or None."""
    files, checkpoint = options.vocab_files, vocabularies.checkpoint
    flagged = {scope: of_vocabulary(vocabularies.read(path), path) for scope, path in files.items()}
    for scope, size in options.vocab_sizes.items():
        path = files.get(scope, files.get(None))
        flagged[scope] = Feature(size=size, origin=Origin(Source.FLAG, "--vocab_size"), vocabulary=path)
    recorded, allow = (manifest.features, dict(manifest.allow)) if manifest else ({}, {})
    allow.update({name: (*allow.get(name, ()), *values) for name, values in options.allow.items()})
    declared = {
        name: one._replace(vocabulary=one.vocabulary and beside(dataset.folder.path, one.vocabulary))
        for name, one in of_manifest(recorded, manifest_name(dataset.name)).items()
    }
    for name, rule in loaded.rules.items() if loaded else ():
        origin, path = Origin(Source.PROBLEM, rule.source), loaded.vocab_files.get(name)
        declared[name] = Feature(size=rule.vocab_size, origin=origin, allow=rule.allow, vocabulary=path)
    required = frozenset(declared).difference(loaded.may_be_computed if loaded else ())
    for name, count in (item for shard in dataset.shards for item in shard.classes.items()):
        declared.setdefault(name, of_classes(name, count))
    by_file_name = {
        name: _by_file_name(dataset, name, vocabularies, name in declared or name in flagged or None in flagged)
        for name in (*roles.T2T_NAMES, None)
    }
    of_store = _of_store(dataset, vocabularies, None in flagged)
    stated = (*flagged.values(), *declared.values(), *by_file_name.values(), of_store)
    paths = {*(one.vocabulary for one in stated if one), checkpoint.tokenizer if checkpoint else None}
    read = {path: vocabularies.try_to_read(path) for path in paths}
    read.update({target_key(one.target): one.target for one in list(read.values()) if one and one.target})
    has_own_vocabulary = any(one.origin or one.no_size is NoSize.TIED_VOCABULARIES for one in by_file_name.values())
    exempt = (*(manifest.exempt if manifest else ()), *(loaded.exempt if loaded else ()))
    return Known(
        flagged=flagged,
        listed=options.features,
        allow=allow,
        max_lengths=options.max_lengths,
        special_flags={n: id_ for n, id_ in (("pad", options.pad_id), ("eos", options.eos_id)) if id_ is not None},
        task=options.task,
        checkpoint=checkpoint,
        declared=declared,
        required=required,
        exempt=frozenset((*real_valued_features(dataset.name), *exempt)),
        recorded_special={name: one.special for name, one in recorded.items() if one.special},
        of_store=of_store,
        by_file_name=by_file_name,
        tokenizers={path: tokenizer_of(vocabulary) for path, vocabulary in read.items() if vocabulary},
        is_t2t_problem=bool(options.problem or (manifest.is_t2t if manifest else has_own_vocabulary)),
    )


def _by_file_name(dataset: Dataset, name: Optional[str], vocabularies: Vocabularies, has_size: bool) -> Feature:
    match = find_vocabulary(dataset.name, name or "input_ids", dataset.folder.other_names)
    paths = tuple(beside(dataset.folder.path, file) for file in match.files or match.offers)
    if not match.is_bytes and len(match.files) != 1:
        return Feature(offers=paths, no_size=NoSize.TIED_VOCABULARIES if match.files else NoSize.NOTHING_SAYS)
    path = BYTES if match.is_bytes else paths[0]
    if has_size:  # Then it only decodes, and need not be readable.
        return Feature(vocabulary=path, origin=Origin(Source.FILE_NAME, storage.basename(path)))
    return of_vocabulary(vocabularies.read(path), path, Source.FILE_NAME)


def _of_store(dataset: Dataset, vocabularies: Vocabularies, has_size: bool) -> Optional[Feature]:
    stated = next((shard.vocabulary for shard in dataset.shards if shard.vocabulary), None)
    if stated is None:
        return None
    if stated.size:
        return Feature(size=stated.size, origin=Origin(Source.STORE, storage.basename(stated.path)))
    return Feature(vocabulary=stated.path) if has_size else of_vocabulary(vocabularies.read(stated.path), stated.path)
