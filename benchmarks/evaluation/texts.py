"""Paragraphs of prose, code and other languages, from what is installed."""

import gettext
import importlib.util
import pydoc_data.topics
import sysconfig
from pathlib import Path
from typing import Dict, Iterable, List

_LANGUAGES = {"German": "de", "Russian": "ru", "Chinese": "zh_Hans", "Japanese": "ja"}
_CODE_PACKAGES = ("asyncio", "email", "logging", "xml/dom")


def load_texts() -> Dict[str, List[str]]:
    return {"prose": _prose(), "code": _code(), **{name: _translations(code) for name, code in _LANGUAGES.items()}}


def _prose() -> List[str]:
    """Python's language reference."""
    blocks = (block for _, topic in sorted(pydoc_data.topics.topics.items()) for block in topic.split("\n\n"))
    return _distinct(" ".join(block.split()) for block in blocks if block[:1].isalpha() and len(block) > 100)


def _code() -> List[str]:
    library = Path(sysconfig.get_path("stdlib"))
    sources = (path.read_text("utf-8") for name in _CODE_PACKAGES for path in sorted((library / name).glob("*.py")))
    return _distinct(block for source in sources for block in source.split("\n\n") if 100 < len(block) < 800)


def _translations(language: str) -> List[str]:
    """Django's messages, three to a paragraph."""
    django = Path(importlib.util.find_spec("django").origin).parent
    messages = []
    for path in sorted(django.glob(f"**/locale/{language}/LC_MESSAGES/*.mo")):
        with path.open("rb") as stream:
            messages += [text for key, text in gettext.GNUTranslations(stream)._catalog.items() if key]
    messages = _distinct(messages)
    return [" ".join(messages[start : start + 3]) for start in range(0, len(messages), 3)]


def _distinct(texts: Iterable[str]) -> List[str]:
    return list(dict.fromkeys(texts))
