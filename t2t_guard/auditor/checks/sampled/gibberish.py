"""Signs that decoded text is in no language. Another tokenizer's low ids land on a BERT's spare ids and alphabets."""

import re
import unicodedata
from collections import Counter
from random import Random
from typing import List, Optional

from t2t_guard.auditor.checks.sampled.sample import sampled_share
from t2t_guard.auditor.checks.sampled.word_splits import Text
from t2t_guard.vocab import Vocabulary

_SPARE = re.compile(r"[<\[]unused_?[0-9]+[>\]]")
# People use some spare ids as markers.
_MIN_SPARE_IDS, _MIN_SPARE_SHARE = 30, 0.15
_GLANCE = 500  # Ids. Such a share cannot hide from so many.
_STRETCH = 48
_MIN_SCRIPTS = 3
# Latin, Greek and symbols go with any text, and East Asian scripts with each other.
_SYMBOLS = ("MATHEMATICAL", "FULLWIDTH", "MODIFIER", "MICRO", "FEMININE", "MASCULINE", "DOUBLE-STRUCK")
_EAST_ASIAN = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "HALFWIDTH", "IDEOGRAPHIC", "BOPOMOFO")


def spare_ids(ids: List[int], counts: "Counter[int]", vocabulary: Vocabulary) -> Optional[str]:
    tokens = vocabulary.tokens
    if not any("unused" in tokens.get(id_, "") for id_ in Random(0).sample(ids, min(len(ids), _GLANCE))):
        return None
    special = vocabulary.special.all if vocabulary.special else ()
    text = {id_: count for id_, count in counts.items() if id_ >= 0 and id_ not in special}
    spare = [id_ for id_ in text if _SPARE.fullmatch(tokens.get(id_, ""))]
    count, total = sum(text[id_] for id_ in spare), sum(text.values())
    if len(spare) < _MIN_SPARE_IDS or count < _MIN_SPARE_SHARE * total:
        return None
    return f"{sampled_share(count, total, 'token')} are placeholders such as {tokens[spare[0]]}"


def mixed_scripts(texts: List[Text], vocabulary: Vocabulary) -> Optional[str]:
    stretches = [set(text.ids[-_STRETCH:]) for text in texts]
    tokens = {id_: vocabulary.tokens.get(id_, "") for id_ in set().union(*stretches)}
    script_of = {id_: _script(token) for id_, token in tokens.items() if not token.isascii()}
    if len(set(script_of.values()) - {""}) < _MIN_SCRIPTS:
        return None
    scripts = [{script_of.get(id_, "") for id_ in stretch} - {""} for stretch in stretches]
    mixed = [names for names in scripts if len(names) >= _MIN_SCRIPTS]
    if len(mixed) < 5 or 3 * len(mixed) < len(texts):
        return None
    names = ", ".join(sorted(mixed[0])[:_MIN_SCRIPTS])
    return f"{sampled_share(len(mixed), len(texts), 'record')} decode to a jumble of scripts ({names})"


def _script(token: str) -> str:
    letter = token[-1:]
    name = unicodedata.name(letter, "") if letter > "z" and letter.isalpha() else ""
    if not name or name.startswith(("LATIN", "GREEK", *_SYMBOLS)):
        return ""
    return "East Asian" if name.startswith(_EAST_ASIAN) else name.split()[0].title()
