"""A whole record as the tokens that the page draws."""

from itertools import groupby
from typing import Iterator, NamedTuple

from t2t_guard.auditor.results.report import LEARNED, PADDING, DecodedText, WholeText

_MOST_BYTES = 4  # Of one character, each of which may be a token.
_BROKEN = "\ufffd"


class Token(NamedTuple):
    text: str
    style: str
    title: str = ""
    label: str = ""  # What is predicted here, if it is not the token itself.

    @property
    def ends_line(self) -> bool:
        return self.text.endswith("\n")


def tokens_of(text: DecodedText) -> Iterator[Token]:
    whole, start = text._whole, 0
    if whole is None:
        yield Token(text.text, "")
        return
    for mark, run in groupby(whole.marks):
        stop = start + len(list(run))
        if mark == PADDING:
            yield from _padding(whole, start, stop)
        else:
            yield from _text(
                whole, start, stop, "learned" if mark == LEARNED else "ignored" * (text.learned is not None)
            )
        start = stop
    if whole.is_cut:
        yield Token(f" ... only the first {len(whole.ids):,} ids were read", "padding")


def _padding(whole: WholeText, start: int, stop: int) -> Iterator[Token]:
    for id_, run in groupby(whole.ids[start:stop]):
        count, name = len(list(run)), whole.vocabulary.decode([id_]) if id_ >= 0 else str(id_)
        yield Token(name + f" x{count:,}" * (count > 1), "padding", f"id {id_}")


def _text(whole: WholeText, start: int, stop: int, style: str) -> Iterator[Token]:
    """Tokens that share one character's bytes are drawn as one."""
    ids, vocabulary = whole.ids, whole.vocabulary
    special = vocabulary.special.all if vocabulary.special else frozenset()
    while start < stop:
        end = start + 1
        while end < min(stop, start + _MOST_BYTES) and vocabulary.decode(ids[start:end]).endswith(_BROKEN):
            end += 1
        title = f"id {', '.join(map(str, ids[start:end]))}, at {start}"
        if ids[start] not in vocabulary.tokens:
            yield Token(f" {ids[start]}", "bad", title)
        else:
            kind = f"{style} special" if ids[start] in special else style
            yield Token(_spelling(whole, start, end), kind, title, _label(whole, start))
        start = end


def _spelling(whole: WholeText, start: int, stop: int) -> str:
    """With the space before it, which many tokenizers write only between two tokens."""
    decode, previous = whole.vocabulary.decode, whole.ids[max(start - _MOST_BYTES, 0) : start]
    before, together = decode(previous), decode([*previous, *whole.ids[start:stop]])
    return together[len(before) :] if together.startswith(before) else decode(whole.ids[start:stop])


def _label(whole: WholeText, place: int) -> str:
    if not whole.labels or whole.marks[place] != LEARNED:
        return ""
    label = whole.labels[place]
    return str(label) if whole.are_classes else "" if label == whole.ids[place] else whole.vocabulary.decode([label])
