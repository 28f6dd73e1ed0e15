"""Checks the samples of one run of generation, under the problem's policy."""

import itertools
import numbers
from typing import Any, Callable, Dict, Iterable, Iterator, NamedTuple, Optional

import numpy as np
import tensorflow.compat.v1 as tf
from tensor2tensor.data_generators import generator_utils
from tensor2tensor.data_generators import problem as problem_lib

from t2t_guard.errors import BadIdError
from t2t_guard.guards.tensorflow.policy import ALWAYS_LOGGED, SMALLEST_SAMPLE
from t2t_guard.rules import PREFIX, describe_bad_id
from t2t_guard.t2t import bounds, messages
from t2t_guard.t2t.samples import Origin, SourceTracker, first_bad, quote
from t2t_guard.t2t.state import fresh_copy, name_of

Sample = Dict[str, Any]


class BadId(NamedTuple):
    feature: str
    text: str
    vocab_size: int = 0
    highest: int = -1  # Of the feature's ids in that sample.


class SampleChecker:
    def __init__(self, problem: Any, stored: bounds.StoredRules) -> None:
        self._problem, self._rules = problem, stored.rules
        self._preprocess: Optional[Callable[[Sample], bool]] = None
        self.last_bad: Optional[BadId] = None

    def find_bad_id(self, sample: Sample) -> Optional[BadId]:
        for feature, rule in self._rules.items():
            ids = sample.get(feature, ())
            if isinstance(ids, map):  # tensor2tensor takes these, and looking would use one up.
                ids = sample[feature] = list(ids)
            if len(ids) and not isinstance(ids[0], numbers.Integral):
                return BadId(feature, f"{feature}[0] = {quote(ids[0])} is not an integer ({rule.source}).")
            position = first_bad(ids, rule)
            if position is not None:
                if self._preprocessing_fixes(sample):
                    messages.warn_once(
                        f"problem {name_of(self._problem)} writes ids outside [0, {rule.vocab_size}) to "
                        f"{feature}, which its preprocess_example fixes. t2t-audit reads the records as "
                        f"they are, and will report them unless given --allow {feature}=VALUE."
                    )
                    return None
                text = describe_bad_id(feature, [position], ids[position], rule)
                self.last_bad = BadId(feature, text, rule.vocab_size, int(max(ids)))
                return self.last_bad
        return None

    def filter(self, samples: Iterable[Sample], source: SourceTracker, split: str) -> Iterator[Sample]:
        """Yields the good samples. Raises BadIdError on a bad one, or under "drop" on too many."""
        seen = dropped = 0
        last = ""
        for seen, sample in enumerate(samples, 1):
            origin = source.origin_of(sample)
            bad = self.find_bad_id(sample)
            if bad is None:
                yield sample
                continue
            last = f"{bad.text} {self._locate(bad.feature, sample, seen - 1, origin, split)}"
            if self._problem.on_bad_id == "raise":
                raise BadIdError(f"{PREFIX}{last}")
            dropped += 1
            self._check_share(dropped, seen, max(seen, SMALLEST_SAMPLE), last)
            if dropped <= ALWAYS_LOGGED or dropped & (dropped - 1) == 0:
                messages.warn(f"dropped {dropped} of {seen} samples so far. The last: {last}")
        if dropped:
            self._check_share(dropped, seen, seen, last)
            messages.warn(f"dropped {dropped} of {seen} samples for {split}.")

    def _check_share(self, dropped: int, seen: int, sample_size: int, last: str) -> None:
        share = self._problem.max_drop_share
        if dropped / sample_size > share:
            raise BadIdError(
                f"{PREFIX}dropped {dropped} of {seen} samples, more than max_drop_share={share:g} allows. "
                f"The last: {last}"
            )

    def _locate(self, feature: str, sample: Sample, number: int, origin: Optional[Origin], split: str) -> str:
        where = f"It is in sample {origin.number if origin else number} (from 0) of the source for {split}"
        if origin:
            texts = {k: v for k, v in origin.text.items() if isinstance(v, (str, bytes, list))}
            text = origin.text[feature] if isinstance(origin.text.get(feature), str) else texts
            return f"{where}, whose text is {quote(text)}." if text else f"{where}."
        decoded = self._decode(feature, sample[feature])
        return f"{where}, whose valid ids decode to {quote(decoded)}." if decoded else f"{where}."

    def _decode(self, feature: str, ids: Any) -> str:
        encoder = bounds.problem_hparams(fresh_copy(self._problem, forward=True)).vocabulary.get(feature)
        try:
            return encoder.decode([int(i) for i in ids if 0 <= i < self._rules[feature].vocab_size])
        except Exception:  # A failure to decode must not hide the bad id.
            return ""

    def _preprocessing_fixes(self, sample: Sample) -> bool:
        """Whether the model would see only good ids."""
        if not bounds.has_own_preprocessing(self._problem):
            return False
        try:
            self._preprocess = self._preprocess or self._build_preprocessing()
            return self._preprocess(sample)
        except Exception:  # It may need the hparams of one model. Then the sample counts as bad.
            return False

    def _build_preprocessing(self) -> Callable[[Sample], bool]:
        problem = fresh_copy(self._problem, forward=True)
        hparams = bounds.model_hparams(problem)
        problem.get_hparams(hparams)
        rules = bounds.rules_in_force(problem)
        graph = tf.Graph()
        with graph.as_default():
            record = tf.placeholder(tf.string, [])
            decoded = tf.data.Dataset.from_tensors(record).map(problem.decode_example)
            examples = problem.preprocess(decoded, problem_lib.DatasetSplit.TRAIN, hparams, interleave=False)
            iterator = tf.data.make_initializable_iterator(examples)
            features = {name: ids for name, ids in iterator.get_next().items() if name in rules}
        session = tf.Session(graph=graph, config=tf.ConfigProto(device_count={"GPU": 0}))

        def yields_only_good_ids(sample: Sample) -> bool:
            session.run(iterator.initializer, {record: generator_utils.to_example(sample).SerializeToString()})
            for count in itertools.count():
                try:
                    example = session.run(features)
                except tf.errors.OutOfRangeError:
                    return count > 0
                if any(first_bad(np.ravel(ids).tolist(), rules[k]) is not None for k, ids in example.items()):
                    break
            return False

        return yields_only_good_ids if features else lambda _: False
