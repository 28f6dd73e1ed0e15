"""Lets a model and a tokenizer in memory stand in for their saved folders."""

from dataclasses import replace
from typing import Any, Mapping, Optional

from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.request import Request, is_path
from t2t_guard.checkpoints import blank_frozen_rows, model_of
from t2t_guard.errors import AuditError
from t2t_guard.schema.tables import Checkpoint
from t2t_guard.vocab import vocabulary_of


def with_live_objects(request: Request, vocabularies: Vocabularies) -> Request:
    """Adds them to `vocabularies`, under keys that take the place of paths."""
    for live, saved in (("tokenizer", "vocab_file"), ("model", "checkpoint")):
        given = getattr(request, live)
        if given is not None and getattr(request, saved) is not None:
            raise AuditError(f"pass {live} or {saved}, not both")
        if is_path(given):
            moved: Any = {live: None, saved: given}
            request = replace(request, **moved)
        elif given is not None and (request.runner or (request.write_manifest and live == "tokenizer")):
            raise AuditError(f"a {'runner' if request.runner else 'manifest'} needs a saved {live}: pass {saved}")
    if request.is_trainer:
        request = _with_those_of_trainer(request, request.data_dir)
    tokenizer, key = request.tokenizer, None
    if isinstance(tokenizer, Mapping):
        keys = {name: _added(vocabularies, one, f"<tokenizer of {name}>") for name, one in tokenizer.items()}
        request = replace(request, vocab_file=keys)
    elif tokenizer is not None:
        key = _added(vocabularies, tokenizer, "<tokenizer>")
    if request.model is not None:
        model = model_of(request.model)._replace(folder=key or "", blank_rows=blank_frozen_rows(request.model))
        vocabularies.live_model, request = model, replace(request, checkpoint="<model>")
        if Checkpoint(model, {}).has_word_table:  # Its tables give the bounds, as when the two are saved together.
            return request
    return request if key is None else replace(request, vocab_file=key)


def _added(vocabularies: Vocabularies, tokenizer: Any, key: str) -> Any:
    if is_path(tokenizer):
        return tokenizer
    vocabularies.add(key, vocabulary_of(tokenizer))
    return key


def _with_those_of_trainer(request: Request, trainer: Any) -> Request:
    if request.model is None and request.checkpoint is None:
        request = replace(request, model=trainer.model)
    if request.tokenizer is None and request.vocab_file is None:
        request = replace(request, tokenizer=_tokenizer_of(trainer))
    return request


def _tokenizer_of(trainer: Any) -> Optional[Any]:
    """Its own may be one for images or sound."""
    own = vars(trainer)
    for one in (own.get("processing_class"), own.get("tokenizer"), getattr(trainer.data_collator, "tokenizer", None)):
        if hasattr(one, "get_vocab") or hasattr(one, "tokenizer"):
            return one
    return None
