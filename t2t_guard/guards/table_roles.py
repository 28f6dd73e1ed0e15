"""What a table is for, going by its name, and so what to do about a bad id in it."""

import re
from typing import Optional

from t2t_guard.causes import is_just_past

WORD = "word table"
POSITION = "position table"
TOKEN_TYPE = "token-type table"
UNKNOWN = "table"

_NAMES = (
    (TOKEN_TYPE, r"token type|segments?|seg|tte"),
    (POSITION, r"positions?|positional|pos|wpe"),
    (WORD, r"words?|tokens?|tok|wte|vocab|shared"),
)


def role_of(*names: str) -> str:
    """Judges by the first name that tells, such as `position_embeddings` or `LearnedPositionalEmbedding`."""
    for name in names:
        words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
        for role, pattern in _NAMES:
            if re.search(rf"\b({pattern})\b", words):
                return role
    return UNKNOWN


def describe_table(role: str, rows: int) -> str:
    return f"the {role} has {rows} row{'' if rows == 1 else 's'}"


def advice_for(role: str) -> str:
    """The next step for an id past the end of the table, where it is not known how far."""
    if role == POSITION:
        return "The sequence is longer than the model can take: truncate it."
    if role == TOKEN_TYPE:
        return "The model knows fewer segments than the input has: check token_type_ids."
    return "Encode with the vocabulary that the table was built for. If that has grown, enlarge the table."


def advice_past_the_end(role: str, rows: int, highest: int, resizable: bool) -> str:
    """`resizable` says whether the model has `resize_token_embeddings`."""
    needed = f"These ids need {highest + 1} rows."
    if role in (POSITION, TOKEN_TYPE):
        return f"{needed} {advice_for(role)}"
    if is_just_past(highest, rows):
        enlarge = "Enlarge the table, or encode with the vocabulary that it was built for."
        return f"{needed} {RESIZE_ADVICE if resizable else enlarge}"
    return (
        f"The ids reach {highest}, far past the end. Probably another vocabulary wrote them, or they were numbered "
        f"twice, and a larger table would only hide that. {RESIZE_ADVICE if resizable else advice_for(role)}"
    )


def describe_lost_rows(rows: int, built_rows: int, tied_to: Optional[str]) -> str:
    start = f"The table was built with {built_rows} rows, but its weight"
    if tied_to is None:
        return f"{start} was replaced by one of {rows}. Load or assign the weight that goes with these ids."
    return f"{start} is tied to that of {tied_to}, which has {rows}. Give both one vocabulary, or do not tie them."


NEGATIVE_ID_ADVICE = "No table has negative rows: pad with a real id, and keep -100 for labels."
RESIZE_ADVICE = "If tokens were added to the tokenizer, call model.resize_token_embeddings(len(tokenizer))."
