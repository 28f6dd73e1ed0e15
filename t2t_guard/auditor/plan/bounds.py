"""Where each feature's bound, special ids and longest length come from."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Dict, NamedTuple, Optional, Tuple

from t2t_guard import storage
from t2t_guard.auditor.options import Options, Scope
from t2t_guard.auditor.plan.discovery import Dataset
from t2t_guard.auditor.plan.model import FED_WHOLE, Checkpoint
from t2t_guard.errors import AuditError
from t2t_guard.formatting import flag
from t2t_guard.manifest import Manifest, ManifestFeature, manifest_name
from t2t_guard.rules import EOS_ID, IGNORE_INDEX, PAD_ID
from t2t_guard.schema import roles
from t2t_guard.schema.tables import bound_of, candidates
from t2t_guard.vocab import (
    SpecialIds,
    Vocabulary,
    byte_vocabulary,
    find_vocabulary,
    read_vocabulary,
    real_valued_features,
)

if TYPE_CHECKING:  # An audit without a checkpoint should not pay for importing its readers.
    from t2t_guard.checkpoints import Table

BYTES = ""  # In place of a path: tensor2tensor's character-level vocabulary, which has no file.
_MATCHED_BY_NAME, _ANY_OTHER = ("inputs", "targets", "context"), "input_ids"
_T2T_IDS = SpecialIds(PAD_ID, EOS_ID, all=frozenset([PAD_ID, EOS_ID]))


class Bound(NamedTuple):
    """All that an id feature is held to."""

    size: Optional[int] = None
    source: Optional[str] = None
    allow: Tuple[int, ...] = ()
    vocabulary: Optional[str] = None  # The path that decodes its ids.
    by_name: bool = False  # The vocabulary was matched by its file's name alone.
    note: Optional[str] = None
    gap: str = "no upper bound is known"  # Why there is no size,
    offer: Optional[str] = None  # and a vocabulary that might give one,
    remedy: Optional[str] = None  # or another flag that would.
    role: str = roles.TOKEN
    is_word_table: bool = False  # The size was given for all features, not for this one.
    holds_classes: bool = False
    special: SpecialIds = _T2T_IDS
    assumed: Tuple[str, ...] = ("pad", "eos")  # Those of `special` that nothing has stated.
    max_length: Optional[int] = None
    length_source: Optional[str] = None
    length_is_error: bool = True
    table: Optional[Table] = None  # The model's table that it indexes, even if a flag gives the size.
    size_without_model: Optional[Tuple[int, Optional[str]]] = None  # With its source.

    @property
    def has_own_size(self) -> bool:
        return self.size is not None and not (self.is_word_table and self.holds_classes)

    def flag_for_size(self, feature: str) -> str:
        by_file = self.offer and self.role == roles.TOKEN and flag("vocab_file", f"{feature}={self.offer}")
        return self.remedy or by_file or flag("vocab_size", f"{feature}=N")


class Vocabularies:
    """Reads each vocabulary once, and holds the checkpoint, which all datasets share too."""

    def __init__(self) -> None:
        self.checkpoint: Optional[Checkpoint] = None
        self._by_path: Dict[str, Vocabulary] = {}

    def read(self, path: str) -> Vocabulary:
        if path not in self._by_path:
            self._by_path[path] = byte_vocabulary() if path == BYTES else read_vocabulary(path)
        return self._by_path[path]

    def try_to_read(self, path: Optional[str]) -> Optional[Vocabulary]:
        """For a vocabulary that gave no bound, and so need not end the audit."""
        try:
            return None if path is None else self.read(path)
        except AuditError:
            return None

    def for_decoding(self, bound: Optional[Bound]) -> Optional[Vocabulary]:
        vocabulary = self.try_to_read(bound.vocabulary) if bound and not bound.holds_classes else None
        return vocabulary if vocabulary and vocabulary.can_decode else None


def beside(folder: str, name: str) -> str:
    """Where a manifest's file is. Its name may be a path or a URL."""
    return name if storage.is_url(name) or os.path.isabs(name) else storage.join(folder, name)


class BoundSources:
    """Reads all that could give a bound in one dataset. After that it answers for any feature, and pickles."""

    def __init__(
        self, dataset: Dataset, options: Options, loaded: Any, manifest: Optional[Manifest], vocabularies: Vocabularies
    ) -> None:
        """`loaded` is a t2t.load.LoadedProblem, or None."""
        self._options, self._folder = options, dataset.folder.path
        self.checkpoint = vocabularies.checkpoint
        self._flagged = self._from_flags(vocabularies)
        self._declared: Dict[str, Bound] = {}
        self._recorded = manifest.features if manifest else {}
        self._allowed = manifest.allow if manifest else {}
        for name, feature in self._recorded.items():
            self._declared[name] = self._from_manifest(feature, manifest_name(dataset.name))
        for name, rule in loaded.rules.items() if loaded else ():
            self._declared[name] = Bound(rule.vocab_size, rule.source, rule.allow, loaded.vocab_files.get(name))
        self._by_name = {name: self._from_name(dataset, name, vocabularies) for name in (*_MATCHED_BY_NAME, _ANY_OTHER)}
        self._of_store = self._from_store(dataset, vocabularies)
        has_own_vocabulary = any(bound.by_name or "equally" in bound.gap for bound in self._by_name.values())
        self.is_t2t_problem = bool(options.problem or (manifest.is_t2t if manifest else has_own_vocabulary))
        self.declared = set(self._declared) - set(loaded.may_be_computed if loaded else ())
        self.named = {*(options.features or self._declared), *options.features_with_bounds}
        self.exempt = {
            *real_valued_features(dataset.name),
            *(manifest.exempt if manifest else ()),
            *(loaded.exempt if loaded else ()),
        }
        known = (*self._flagged.values(), *self._declared.values(), *self._by_name.values(), self._of_store)
        paths = {
            *(bound.vocabulary for bound in known if bound),
            self.checkpoint.tokenizer if self.checkpoint else None,
        }
        read = {path: vocabularies.try_to_read(path) for path in paths}
        self._special = {path: vocabulary.special for path, vocabulary in read.items() if vocabulary}

    @property
    def has_word_table(self) -> bool:
        has_table = self.checkpoint is not None and self.checkpoint.has_word_table
        return None in self._flagged or self._of_store is not None or has_table

    def bound(self, feature: str, role: str, is_scalar: bool) -> Bound:
        """`is_scalar` says that no record holds more than one id in it."""
        declared, known = self._declared.get(feature), self._known(feature, role, is_scalar)
        is_listed = feature in (self._options.features or ())
        takes_words = is_listed or role == roles.TOKEN or feature in ("labels", "targets")
        takes_words |= role == roles.LABEL and feature != "label" and not is_scalar
        for_all = (
            self._flagged.get(None) if takes_words and not (declared and role == roles.LABEL and is_scalar) else None
        )
        bound = self._flagged.get(feature) or (for_all and for_all._replace(is_word_table=True)) or known
        by_default = (IGNORE_INDEX,) if role == roles.LABEL and feature != "targets" else ()
        allow = {*(declared.allow if declared else by_default), *self._allowed.get(feature, ())}
        bound = bound._replace(
            allow=tuple(sorted({*allow, *self._options.allow.get(feature, ())})),
            vocabulary=(known.vocabulary if bound.vocabulary is None else bound.vocabulary)
            if role in (roles.TOKEN, roles.LABEL)
            else None,
            role=role,
        )
        if self.checkpoint:
            bound = self._with_model(self.checkpoint, feature, bound)
        return self._with_length(feature, self._with_special(feature, bound))

    def _known(self, feature: str, role: str, is_scalar: bool) -> Bound:
        """What holds without a flag."""
        if feature in self._declared:
            return self._declared[feature]
        bound = self._by_name.get(feature, self._by_name[_ANY_OTHER])
        if bound.by_name and is_scalar and feature == "targets":
            return Bound(gap="it always holds one id, like a class label, so the vocabulary is probably not its bound")
        if role == roles.TOKEN:
            return bound if bound.size else self._of_store or bound
        return Bound(offer=bound.offer) if feature == "labels" else Bound()

    def _with_model(self, checkpoint: Checkpoint, feature: str, bound: Bound) -> Bound:
        """The table outranks all but a flag. A flag for all features speaks only of words."""
        table, role = checkpoint.table_for(feature, bound.role, bound.size), bound.role
        if table and table.holds_words and feature not in checkpoint.named and self._is_not_words(feature, role):
            return bound
        tokenizer = checkpoint.tokenizer_for(feature, role, table)
        if bound.vocabulary is None and tokenizer in self._special:
            bound = bound._replace(vocabulary=tokenizer)
        if table is None:
            if bound.size or not (
                role == roles.TOKEN or feature in ("labels", "targets") or candidates(checkpoint.model, feature, role)
            ):
                return bound
            return bound._replace(
                gap=checkpoint.why_no_table(feature, role), remedy=checkpoint.flag_for_table(feature, role)
            )
        positions = checkpoint.positions_for(feature, role, table)
        if positions:
            source = f"{positions.name} in {checkpoint.model.source}"
            bound = bound._replace(
                max_length=positions.max_length, length_source=source, length_is_error=feature in FED_WHOLE
            )
        is_for_all = bound.is_word_table and None in self._flagged and feature not in self._flagged
        if not table.holds_words and (is_for_all or bound.by_name) and feature not in checkpoint.named:
            bound = bound._replace(size=None, vocabulary=None)  # That was the size of the words.
        bound = bound._replace(table=table, size_without_model=(bound.size, bound.source) if bound.size else None)
        if feature in self._flagged or (is_for_all and bound.size and feature not in checkpoint.named):
            return bound
        size, source = bound_of(checkpoint.model, feature, table, bound.size)
        is_word_table = role == roles.LABEL and table.holds_words
        return bound._replace(size=size, source=source, by_name=False, note=None, is_word_table=is_word_table)

    def _is_not_words(self, feature: str, role: str) -> bool:
        """Classes for a model that has no classifier yet, or ids of some other thing, with a size of their own."""
        own = self._flagged.get(feature) or self._declared.get(feature)
        is_usual = role == roles.TOKEN and roles.role_of(feature) == roles.TOKEN
        is_from_file = own is not None and own.vocabulary is not None and own.source != "--vocab_size"
        return own is not None and not (is_usual or is_from_file or own.is_word_table)

    def _with_special(self, feature: str, bound: Bound) -> Bound:
        recorded = self._recorded[feature].special if feature in self._recorded else None
        special = self._special.get(bound.vocabulary)
        stated = {**({} if special is None else special._asdict()), **(recorded or {})}
        stated.pop("all", None)
        if self.is_t2t_problem:  # tensor2tensor takes 0 and 1, whatever words are there.
            stated.update({name: id_ for name, id_ in (("pad", PAD_ID), ("eos", EOS_ID)) if stated.get(name) is None})
        flagged = (("pad", self._options.pad_id), ("eos", self._options.eos_id))
        stated.update({name: id_ for name, id_ in flagged if id_ is not None})
        every = frozenset(id_ for id_ in (*stated.values(), *(special.all if special else ())) if id_ is not None)
        assumed = tuple(name for name in ("pad", "eos") if name not in stated)
        return bound._replace(special=_T2T_IDS._replace(all=every, **stated), assumed=assumed)

    def _with_length(self, feature: str, bound: Bound) -> Bound:
        lengths = self._options.max_lengths
        length = lengths.get(feature, lengths.get(None) if bound.role == roles.TOKEN else None)
        if length:
            return bound._replace(max_length=length, length_source="--max_length", length_is_error=True)
        declared = self._declared.get(feature)
        if declared and declared.max_length and not bound.max_length:
            return bound._replace(max_length=declared.max_length, length_source=declared.source)
        return bound

    def _from_flags(self, vocabularies: Vocabularies) -> Dict[Scope, Bound]:
        sizes, files = self._options.vocab_sizes, self._options.vocab_files
        flagged = {scope: _from_file(path, vocabularies) for scope, path in files.items()}
        for scope, size in sizes.items():
            flagged[scope] = Bound(size, "--vocab_size", vocabulary=files.get(scope, files.get(None)))
        return flagged

    def _from_manifest(self, feature: ManifestFeature, source: str) -> Bound:
        path = feature.vocab_file and beside(self._folder, feature.vocab_file)
        bound = Bound(feature.vocab_size, source, feature.allow, path, is_word_table=feature.is_word_table)
        return bound._replace(max_length=feature.max_length)

    def _from_name(self, dataset: Dataset, feature: str, vocabularies: Vocabularies) -> Bound:
        match = find_vocabulary(dataset.name, feature, dataset.folder.other_names)
        if match.is_bytes or len(match.files) == 1:
            path = BYTES if match.is_bytes else beside(self._folder, match.files[0])
            if feature in self._declared or self._flagged.keys() & {feature, None}:
                return Bound(vocabulary=path, by_name=True)
            return _from_file(path, vocabularies)._replace(by_name=True)
        bound = Bound(offer=next((beside(self._folder, name) for name in (*match.files, *match.offers)), None))
        return bound._replace(gap=f"{bound.gap}: {' and '.join(match.files)} match equally") if match.files else bound

    def _from_store(self, dataset: Dataset, vocabularies: Vocabularies) -> Optional[Bound]:
        stated = next((shard.vocabulary for shard in dataset.shards if shard.vocabulary), None)
        if stated is None:
            return None
        if stated.size:
            return Bound(stated.size, storage.basename(stated.path))
        return Bound(vocabulary=stated.path) if None in self._flagged else _from_file(stated.path, vocabularies)


def _from_file(path: str, vocabularies: Vocabularies) -> Bound:
    vocabulary = vocabularies.read(path)
    return Bound(vocabulary.size, vocabulary.source, vocabulary=path, note=vocabulary.note)
