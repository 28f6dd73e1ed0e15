"""What is known of a dataset before any record is read, and what that makes of each feature.

A flag outranks the model, then come the Problem, the manifest, the store's own metadata, and a vocabulary's name.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Dict, FrozenSet, Mapping, NamedTuple, Optional, Tuple

from t2t_guard.manifest import ManifestFeature
from t2t_guard.rules import EOS_ID, IGNORE_INDEX, PAD_ID
from t2t_guard.schema import roles
from t2t_guard.schema.feature import T2T_IDS, Feature, NoSize, Origin, Source
from t2t_guard.vocab import SpecialIds, Vocabulary

if TYPE_CHECKING:
    from t2t_guard.schema.tables import Checkpoint


class Tokenizer(NamedTuple):
    """What the schema needs of a vocabulary."""

    token_count: Optional[int] = None
    special: Optional[SpecialIds] = None
    target: Optional[Feature] = None  # A translation model's second vocabulary.


class Known(NamedTuple):
    """Each source states a Feature of its own, with only what it knows. The key None stands for all features."""

    flagged: Mapping[Optional[str], Feature] = {}
    listed: Optional[Tuple[str, ...]] = None  # Exactly these hold ids.
    allow: Mapping[str, Tuple[int, ...]] = {}
    max_lengths: Mapping[Optional[str], int] = {}
    special_flags: Mapping[str, int] = {}
    task: Optional[str] = None
    checkpoint: Optional[Checkpoint] = None
    declared: Mapping[str, Feature] = {}  # By the Problem, the manifest or the store.
    required: FrozenSet[str] = frozenset()  # Those of them that training data must have.
    exempt: FrozenSet[str] = frozenset()  # They say that these hold no ids.
    recorded_special: Mapping[str, Mapping[str, Optional[int]]] = {}
    of_store: Optional[Feature] = None
    by_file_name: Mapping[Optional[str], Feature] = {None: Feature()}
    tokenizers: Mapping[Optional[str], Tokenizer] = {}  # Each vocabulary that could be read, by its key.
    is_t2t_problem: bool = False

    @property
    def named(self) -> FrozenSet[str]:
        """The features that hold ids whatever their names."""
        tables = self.checkpoint.named if self.checkpoint else ()
        return frozenset(filter(None, (*(self.listed or self.declared), *self.flagged, *tables)))

    @property
    def has_word_table(self) -> bool:
        has_table = self.checkpoint is not None and self.checkpoint.has_word_table
        return None in self.flagged or self.of_store is not None or has_table

    def feature(self, name: str, role: str, is_scalar: bool) -> Feature:
        """`is_scalar` says that no record holds more than one id in it."""
        declared, unflagged = self.declared.get(name), self._unflagged(name, role, is_scalar)
        needs_size = role == roles.TOKEN or name in (self.listed or ()) or roles.is_main_label(name)
        may_be_words = needs_size or (role == roles.LABEL and not is_scalar and not roles.is_one_class(name))
        is_declared_class = declared and role == roles.LABEL and (is_scalar or declared.holds_classes)
        for_all = self.flagged.get(None) if may_be_words and not is_declared_class else None
        feature = self.flagged.get(name) or (for_all and for_all._replace(is_word_table=True)) or unflagged
        may_be_ignored = roles.is_answer_position(name) or role == roles.role_of(name) == roles.LABEL
        usual = (IGNORE_INDEX,) if may_be_ignored else ()
        vocabulary = unflagged.vocabulary if feature.vocabulary is None else feature.vocabulary
        feature = feature._replace(
            name=name,
            role=role,
            needs_size=needs_size,
            allow=tuple(sorted({*(declared.allow if declared else usual), *self.allow.get(name, ())})),
            vocabulary=vocabulary if role in (roles.TOKEN, roles.LABEL) else None,
        )
        feature = self._with_second_language(feature)
        if self.checkpoint:
            feature = self._with_model(self.checkpoint, feature)
        return self._with_length(self._with_special(feature))

    def _unflagged(self, name: str, role: str, is_scalar: bool) -> Feature:
        if name in self.declared:
            return self.declared[name]
        matched = self.by_file_name.get(name, self.by_file_name[None])
        if matched.size_is_from(Source.FILE_NAME) and role == roles.LABEL:
            return Feature(no_size=NoSize.LIKE_CLASSES)
        if role == roles.TOKEN:
            return matched if matched.size else self.of_store or matched
        return Feature(offers=matched.offers)

    def _with_second_language(self, feature: Feature) -> Feature:
        target = self.tokenizers.get(feature.vocabulary, Tokenizer()).target
        if target is None or not roles.is_target_side(feature.name):
            return feature
        if feature.size_is_from(Source.VOCABULARY):
            feature = feature._replace(size=target.size, origin=target.origin, doubt=target.doubt)
        return feature._replace(vocabulary=target.vocabulary)

    def _with_model(self, checkpoint: Checkpoint, feature: Feature) -> Feature:
        """The table outranks all but a flag. A flag for all features speaks only of words."""
        name, role, is_named = feature.name, feature.role, feature.name in checkpoint.named
        table = checkpoint.table_for(name, role, feature.size)
        if table and table.holds_words and not is_named and self._is_not_words(feature):
            return feature
        tokenizer = checkpoint.tokenizer_for(name, role, table)
        if feature.vocabulary is None and tokenizer in self.tokenizers:
            feature = self._with_second_language(feature._replace(vocabulary=tokenizer))
        if role == roles.TOKEN and not roles.is_predicted(name) and table and table.holds_words:
            model = checkpoint.model
            outside = [id_ for id_ in model.named_ids if not 0 <= id_ < table.rows and id_ not in feature.allow]
            unproven = () if model.swaps_placeholders else tuple(id_ for id_ in outside if id_ >= 0)
            feature = feature._replace(allow=tuple(sorted({*feature.allow, *outside})), unproven=unproven)
        if table is None:
            may_have_one = role == roles.TOKEN or roles.is_main_label(name) or checkpoint.candidates(name, role)
            return feature._replace(no_size=NoSize.NO_TABLE) if may_have_one and not feature.size else feature
        positions = checkpoint.positions_for(name, role, table)
        if positions:
            origin = Origin(Source.MODEL, f"{positions.name} in {checkpoint.model.source}")
            feature = feature._replace(
                max_length=positions.max_length, length_origin=origin, length_is_error=not positions.is_soft
            )
        is_for_all = feature.is_word_table and None in self.flagged and name not in self.flagged
        if not table.holds_words and (is_for_all or feature.size_is_from(Source.FILE_NAME)) and not is_named:
            feature = feature._replace(size=None, vocabulary=None)  # That was the size of the words.
        before = (feature.size, feature.source) if feature.size else None
        feature = feature._replace(table=table, size_without_model=before, holds_classes=table.holds_classes)
        if name in self.flagged or (is_for_all and feature.size and not is_named):
            return feature
        size, origin = checkpoint.size_of(name, table, feature.size)
        is_word_table = role == roles.LABEL and table.holds_words
        return feature._replace(size=size, origin=origin, doubt=None, is_word_table=is_word_table)

    def _is_not_words(self, feature: Feature) -> bool:
        """Classes for a model that has no classifier yet, or ids of some other thing, with a size of their own."""
        own = self.flagged.get(feature.name) or self.declared.get(feature.name)
        is_usual = feature.role == roles.role_of(feature.name) == roles.TOKEN
        is_from_file = own is not None and own.vocabulary is not None and not own.size_is_from(Source.FLAG)
        return own is not None and not (is_usual or is_from_file or own.is_word_table)

    def _with_special(self, feature: Feature) -> Feature:
        token_count, special, _ = self.tokenizers.get(feature.vocabulary, Tokenizer())
        if special is None and self.checkpoint and feature.table and feature.table.holds_words:
            special = self.checkpoint.model.special
        stated = {**(special._asdict() if special else {}), **self.recorded_special.get(feature.name, {})}
        stated.pop("all", None)
        if self.is_t2t_problem:  # tensor2tensor takes 0 and 1, whatever words are there.
            stated.update({name: id_ for name, id_ in (("pad", PAD_ID), ("eos", EOS_ID)) if stated.get(name) is None})
        stated.update(self.special_flags)
        every = frozenset(id_ for id_ in (*stated.values(), *(special.all if special else ())) if id_ is not None)
        assumed = tuple(name for name in ("pad", "eos") if name not in stated)
        return feature._replace(special=T2T_IDS._replace(all=every, **stated), assumed=assumed, token_count=token_count)

    def _with_length(self, feature: Feature) -> Feature:
        length = self.max_lengths.get(feature.name, self.max_lengths.get(None) if feature.role == roles.TOKEN else None)
        if length:
            origin = Origin(Source.FLAG, "--max_length")
            return feature._replace(max_length=length, length_origin=origin, length_is_error=True)
        declared = self.declared.get(feature.name)
        if declared and declared.max_length and not feature.max_length:
            return feature._replace(max_length=declared.max_length, length_origin=declared.origin)
        return feature


def of_vocabulary(vocabulary: Vocabulary, key: str, source: Source = Source.VOCABULARY) -> Feature:
    size = vocabulary.doubt.start if vocabulary.doubt else vocabulary.size
    return Feature(size=size, origin=Origin(source, vocabulary.source), doubt=vocabulary.doubt, vocabulary=key)


def tokenizer_of(vocabulary: Vocabulary) -> Tokenizer:
    target = of_vocabulary(vocabulary.target, target_key(vocabulary.target)) if vocabulary.target else None
    is_whole = vocabulary.can_decode and not vocabulary.doubt
    return Tokenizer(vocabulary.size if is_whole else None, vocabulary.special, target)


def target_key(target: Vocabulary) -> str:
    return target.files[0] if target.files else target.source


def of_classes(name: str, count: int) -> Feature:
    """A store's own list of classes. It writes -1 for "no class", which only a label's loss cannot take."""
    allow = (IGNORE_INDEX,) if roles.role_of(name) else (IGNORE_INDEX, -1)
    return Feature(size=count, origin=Origin(Source.STORE, "its ClassLabel"), allow=allow, holds_classes=True)


def of_manifest(features: Mapping[str, ManifestFeature], file_name: str) -> Dict[str, Feature]:
    return {
        name: Feature(
            size=one.vocab_size,
            origin=Origin(Source.MANIFEST, file_name),
            allow=one.allow,
            vocabulary=one.vocab_file,
            is_word_table=one.is_word_table,
            max_length=one.max_length,
        )
        for name, one in features.items()
    }
