"""What a feature's name says about its part in the loss."""

from typing import Optional

from t2t_guard.schema import roles
from t2t_guard.schema.feature import Feature
from t2t_guard.schema.resolve import Schema
from t2t_guard.vocab import SpecialIds

# Lingvo's `target_id` is the decoder's input, and has no EOS.
_TARGETS = ("targets", "target", "target_label", "target_labels", "decoder_target_tokens", "labels")
_DOCUMENTS = ("input_ids", "tokens", "token_ids", "text", "ids")  # Not prompts, or an encoder's inputs.
_OF_ANSWERS = {"label", "target", "score", "class", "classe", "answer", "reward", "start"}


def stated_special(feature: Feature) -> Optional[SpecialIds]:
    """Without the ids that were only assumed. None if nothing states any."""
    if len(feature.assumed) == 2:
        return None
    return feature.special._replace(**dict.fromkeys(feature.assumed))  # type: ignore[arg-type]


def may_be_text(feature: Feature) -> bool:
    is_words = feature.role in (roles.TOKEN, roles.LABEL) and not feature.holds_classes
    return is_words and "masked" not in roles.words_of(feature.name)


def is_decoder_input(name: str) -> bool:
    """A copy of the targets, moved one place to the right."""
    return "decoder" in roles.words_of(name) and not roles.is_predicted(name)


def is_target(name: str) -> bool:
    return _last_part(name) in _TARGETS


def is_document(name: str) -> bool:
    return _last_part(name) in _DOCUMENTS


def may_be_an_answer(name: str) -> bool:
    """Of a feature that holds no ids: a score, say, or a class as text."""
    return any(word.rstrip("s") in _OF_ANSWERS for word in roles.words_of(name))


def padding_mask_of(schema: Schema, name: str) -> Optional[str]:
    """The feature that is 0 where this one is padding. `X_position` is also 0 at the first token, so it is not."""
    masks = (one for one in schema.others.values() if one.role == roles.MASK and one.partner == name)
    return next((mask.name for mask in masks if not roles.is_position_ids(mask.name)), None)


def masked_positions(schema: Schema) -> Optional[str]:
    """The feature that lists the places which a masked LM must predict."""
    return next((name for name in schema.ids if roles.parse(name).usual == roles.POSITIONS_IN_RECORD), None)


def _last_part(name: str) -> str:
    return roles.parse(name).plain or name
