"""What a name hints at, where it gives no role. A hint alone never makes data harmless."""

import re
from typing import Optional, Tuple

from t2t_guard.schema import roles

_ANNOTATION = re.compile(
    r"(^|[^a-z])(starts?|ends?|offsets?|spans?|tags|labels?|y|idxs?|index|indexes|indices|positions?|lens?|lengths?"
    r"|sizes|counts?|shape|b?box(es)?|masks?|scores?|heads?|perm|order|boundaries"
    r"|(doc|document|sample|example|row|record|shard)[_-]?ids?)$",
    re.I,
)
_USUAL_NAME = re.compile(
    "(?<![a-z])({})(?![a-z])".format("|".join(sorted(sum(roles.DEFAULT_NAMES.values(), ()), key=len, reverse=True))),
    re.I,
)


def is_annotation(name: str) -> bool:
    """Such as `offsets`, `ner_tags` or `doc_ids`: numbers about a text, and not its ids."""
    return _ANNOTATION.search(name) is not None


def promises_ids(name: str) -> bool:
    """`input_ids` does, whatever it holds. `inputs` may be words or sound."""
    return roles.role_of(name) == roles.TOKEN and name.endswith("_ids")


def promises_ids_or_words(name: str) -> bool:
    return roles.role_of(name) == roles.TOKEN and name.endswith(("_ids", "tokens"))


def feature_within(text: str) -> Tuple[Optional[str], str]:
    """The feature that a file is named for, and the rest: `wiki_labels_03` gives `labels` and `wiki__03`."""
    found = list(_USUAL_NAME.finditer(text))
    if not found or is_annotation(text[found[-1].end() :].rstrip("0123456789-_.")):  # As in `input_ids_lengths`.
        return None, text
    return found[-1][0].lower(), text[: found[-1].start()] + text[found[-1].end() :]
