"""Decides which features of a dataset are ids, and where each one's bound comes from."""

from typing import Any, Dict, NamedTuple, Optional, Set, Tuple

from t2t_guard import storage
from t2t_guard.auditor.options import Options
from t2t_guard.auditor.plan.discovery import Dataset
from t2t_guard.errors import AuditError
from t2t_guard.formatting import flag
from t2t_guard.manifest import Manifest, manifest_name
from t2t_guard.rules import IGNORE_INDEX
from t2t_guard.vocab import Vocabulary, byte_vocabulary, find_vocabulary, read_vocabulary, real_valued_features

DEFAULT_ID_FEATURES = (
    *("inputs", "targets", "context"),
    *("input_ids", "decoder_input_ids", "masked_lm_ids", "labels", "tokens", "token_ids", "input_word_ids"),
    *("source_id", "target_id", "target_label", "source_ids", "target_ids", "target_labels"),
    *("encoder_input_tokens", "decoder_input_tokens", "decoder_target_tokens"),
)
BYTES = ""  # In place of a path: tensor2tensor's character-level vocabulary, which has no file.


class Bound(NamedTuple):
    size: Optional[int] = None
    source: Optional[str] = None
    allow: Tuple[int, ...] = ()
    vocabulary: Optional[str] = None  # The path that decodes its ids.
    by_name: bool = False  # The vocabulary was matched by its file's name alone.
    note: Optional[str] = None
    gap: Optional[str] = None  # Why there is no size,
    remedy: Optional[str] = None  # and the flag that gives one.


class Vocabularies:
    """Reads each vocabulary once."""

    def __init__(self) -> None:
        self._by_path: Dict[str, Vocabulary] = {}

    def read(self, path: str) -> Vocabulary:
        if path not in self._by_path:
            self._by_path[path] = byte_vocabulary() if path == BYTES else read_vocabulary(path)
        return self._by_path[path]

    def for_decoding(self, bound: Optional[Bound]) -> Optional[Vocabulary]:
        """None if it cannot be read. That does not end the audit, since the bound came from elsewhere."""
        if bound is None or bound.vocabulary is None:
            return None
        try:
            vocabulary = self.read(bound.vocabulary)
        except AuditError:
            return None
        return vocabulary if vocabulary.can_decode else None


class BoundFinder:
    def __init__(
        self,
        dataset: Dataset,
        options: Options,
        loaded: Any,
        manifest: Optional[Manifest],
        vocabularies: Vocabularies,
    ) -> None:
        """`loaded` is a t2t.load.LoadedProblem, or None."""
        self._dataset, self._options, self._vocabularies = dataset, options, vocabularies
        self._loaded, self._manifest = loaded, manifest

    def bounds(self) -> Dict[str, Bound]:
        return {feature: self._bound(feature) for feature in sorted(self._id_features())}

    def has_own_vocabulary(self) -> bool:
        match = find_vocabulary(self._dataset.name, "targets", self._dataset.folder.other_names)
        other = find_vocabulary(self._dataset.name, "inputs", self._dataset.folder.other_names)
        return bool(match.files or match.is_bytes or other.files)

    def _id_features(self) -> Set[str]:
        if self._options.features:
            return set(self._options.features)
        features = set(DEFAULT_ID_FEATURES) - set(real_valued_features(self._dataset.name))
        if self._manifest:
            features = (features | set(self._manifest.features)) - set(self._manifest.exempt)
        if self._loaded:
            features = (features | set(self._loaded.rules)) - set(self._loaded.exempt)
        return features | self._options.features_with_bounds

    def _bound(self, feature: str) -> Bound:
        declared = self._from_problem(feature) or self._from_manifest(feature)
        flagged = self._from_flags(feature)
        known = declared or self._from_name(feature, need_size=flagged is None)
        bound = flagged or known
        vocabulary = known.vocabulary if bound.vocabulary is None else bound.vocabulary
        by_default = (IGNORE_INDEX,) if feature == "labels" else ()
        allow = {*(declared.allow if declared else by_default), *self._options.allow.get(feature, ())}
        return bound._replace(allow=tuple(sorted(allow)), vocabulary=vocabulary)

    def _from_flags(self, feature: str) -> Optional[Bound]:
        sizes, files = self._options.vocab_sizes, self._options.vocab_files
        for scope in (feature, None):
            if scope in sizes:
                return Bound(sizes[scope], "--vocab_size", vocabulary=files.get(feature, files.get(None)))
            if scope in files:
                return self._from_file(files[scope])
        return None

    def _from_problem(self, feature: str) -> Optional[Bound]:
        if not self._loaded or feature not in self._loaded.rules:
            return None
        rule = self._loaded.rules[feature]
        return Bound(rule.vocab_size, rule.source, rule.allow, self._loaded.vocab_files.get(feature))

    def _from_manifest(self, feature: str) -> Optional[Bound]:
        if not self._manifest or feature not in self._manifest.features:
            return None
        size, allow, vocab_file = self._manifest.features[feature]
        return Bound(size, manifest_name(self._dataset.name), allow, vocab_file and self._beside(vocab_file))

    def _from_name(self, feature: str, need_size: bool) -> Bound:
        match = find_vocabulary(self._dataset.name, feature, self._dataset.folder.other_names)
        if match.is_bytes or len(match.files) == 1:
            path = BYTES if match.is_bytes else self._beside(match.files[0])
            return self._from_file(path)._replace(by_name=True) if need_size else Bound(vocabulary=path)
        if match.files:
            gap = f"no upper bound is known: {' and '.join(match.files)} match equally"
        else:
            gap = "no upper bound is known"
        candidates = (*match.files, *match.offers)
        if not candidates:
            return Bound(gap=gap, remedy=flag("vocab_size", f"{feature}=N"))
        return Bound(gap=gap, remedy=flag("vocab_file", f"{feature}={self._beside(candidates[0])}"))

    def _from_file(self, path: str) -> Bound:
        vocabulary = self._vocabularies.read(path)
        return Bound(vocabulary.size, vocabulary.source, vocabulary=path, note=vocabulary.note)

    def _beside(self, name: str) -> str:
        return storage.join(self._dataset.folder.path, name)
