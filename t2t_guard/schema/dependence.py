"""Which features move with a sequence of ids, point into it, or do not depend on it."""

import re
from typing import Collection

from t2t_guard.schema import roles

_POINTER_WORDS = {"position", "positions", "pos", "index", "indices", "idx", "span", "spans", "start", "end", "offset"}
_LOSS_WEIGHTS = re.compile(r"(loss|labels?|completion|assistant|targets?)_masks?$|(^|_)weights?$")


def may_point_into_ids(name: str, names: Collection[str]) -> bool:
    return bool(_POINTER_WORDS & set(name.split("_"))) and (
        lists_predictions(name) or not roles.partner_of(name, names)
    )


def lists_predictions(name: str) -> bool:
    return roles.points_into_record(name)


def holds_predictions(name: str) -> bool:
    return name.endswith("masked_lm_ids")


def feeds_decoder(name: str) -> bool:
    """Such ids may begin with the pad id."""
    return name.startswith("decoder_")


def weighs_loss(name: str) -> bool:
    return _LOSS_WEIGHTS.search(name) is not None


def counts_packed_positions(name: str) -> bool:
    return name.endswith("_position")
