"""Hooks on a Problem's encoders, which are all that decoding from a file, the prompt and scoring share."""

import copy
from typing import Any, Callable, Dict, Optional

import numpy as np
from tensor2tensor.data_generators import text_encoder

from t2t_guard.errors import BadIdError
from t2t_guard.rules import PREFIX, IdRule, describe_bad_id, guards_enabled
from t2t_guard.t2t import bounds, messages
from t2t_guard.t2t.patching import intercepted
from t2t_guard.t2t.samples import first_bad, quote
from t2t_guard.t2t.state import state_of


def around_feature_encoders(problem: Any, feature_encoders: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    state_of(problem).learn(None, next(iter([*args, *kwargs.values()]), None))
    subwords = intercepted(text_encoder.SubwordTextEncoder, "_load_from_file", _note_path)
    with subwords, intercepted(text_encoder.TokenTextEncoder, "_init_vocab_from_file", _note_path):
        encoders = feature_encoders(*args, **kwargs)
    if not guards_enabled():
        return encoders
    checked = dict(encoders)
    for feature, encoder in encoders.items():
        if not hasattr(encoder, "encode"):
            continue
        try:
            twin = copy.copy(encoder)  # Features may share an encoder, yet differ in their rule.
            twin.encode = _CheckedEncode(problem, checked, encoder)
            checked[feature] = twin
        except Exception as error:  # A native tokenizer may allow neither.
            messages.warn_once(f"text that is encoded for {feature} while decoding is not checked: {error!r}")
    return checked


def _note_path(load: Callable[..., Any], encoder: Any, filename: str) -> Any:
    """Encoders forget their file, and no naming convention holds for all problems."""
    setattr(encoder, bounds.VOCAB_PATH, filename)
    return load(encoder, filename)


class _CheckedEncode:
    def __init__(self, problem: Any, encoders: Dict[str, Any], encoder: Any) -> None:
        self._problem, self._encoders, self._encoder = problem, encoders, encoder
        self._rules: Optional[Dict[str, IdRule]] = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        ids = self._encoder.encode(*args, **kwargs)
        # Generation checks whole samples, and an encoder may be used to work out the bounds themselves.
        if not state_of(self._problem).running:
            self._check(ids, next(iter([*args, *kwargs.values()]), None))
        return ids

    def _check(self, ids: Any, text: Any) -> None:
        if self._rules is None:
            self._rules = bounds.rules_in_force(self._problem)
        # Looked up now, because `_rev` moves the encoders within their dict after they are made.
        for feature, rule in self._rules.items():
            if getattr(self._encoders.get(feature), "encode", None) is self:
                values = ids if isinstance(ids, list) else np.ravel(ids).tolist()
                position = first_bad(values, rule)
                if position is not None:
                    raise BadIdError(
                        f"{PREFIX}{describe_bad_id(feature, [position], values[position], rule)} "
                        f"It was encoded from {quote(text)}. Fix that text, or the problem's encoder."
                    )
