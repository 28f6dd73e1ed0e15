"""Turns users' names into text that is safe to print or paste."""

import shlex
import unicodedata
from functools import lru_cache
from typing import Sequence


def printable(text: str) -> str:
    """Escapes what a terminal would obey or hide: control and format characters, and undecodable bytes."""
    return text if text.isprintable() else "".join(map(_visible, text))


def _visible(character: str) -> str:
    if character.isprintable() or unicodedata.category(character) == "Zs":
        return character
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) - 0xDC00:02x}"
    return ascii(character)[1:-1]


def flag(name: str, value: str) -> str:
    """A flag as it is typed in a shell."""
    return f"--{name}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


@lru_cache(maxsize=256)  # So every shard's tally shares its names, too.
def feature_name(stored: bytes) -> str:
    return stored.decode("utf-8", "backslashreplace")


def is_utf8(stored: bytes) -> bool:
    return stored.decode("utf-8", "ignore").encode() == stored


def stored_name(feature: str) -> bytes:
    return feature.encode("utf-8", "surrogateescape")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], limit: int = 6) -> str:
    """`a, b and c`; past the limit, `a, b and 7 more`."""
    shown = list(names) if len(names) <= limit else [*names[: limit - 1], f"{len(names) - limit + 1:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def share(part: int, whole: int) -> str:
    """`27 of 5,000 records (0.54%)`. Never rounds a part to all or to none."""
    percent = 100 * part / max(whole, 1)
    shown = f"{percent:.0f}%" if percent >= 10 else f"{percent:.2g}%"
    if percent < 0.01:
        shown = "under 0.01%"
    elif 99 < percent < 100:
        shown = "over 99%"
    return f"{part:,} of {plural(whole, 'record')} ({shown})"
