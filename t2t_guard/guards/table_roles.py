"""What a table is for, going by its name, and so what to do about a bad id in it."""

import re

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
    """The next step for an id past the end of the table."""
    if role == POSITION:
        return "The sequence is longer than the model can take: truncate it."
    if role == TOKEN_TYPE:
        return "The model knows fewer segments than the input has: check token_type_ids."
    return "Enlarge the table, or encode with the vocabulary that it was built for."


NEGATIVE_ID_ADVICE = "No table has negative rows: pad with a real id, and keep -100 for labels."
RESIZE_ADVICE = "If tokens were added to the tokenizer, call model.resize_token_embeddings(len(tokenizer))."
