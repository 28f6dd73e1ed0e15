"""From a file's bytes to its text, or to the reason why it cannot be a vocabulary."""

import re

from t2t_guard.storage import git_lfs

_ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_WEB_PAGE = re.compile(r"\s*<(!doctype\s|html[\s>]|\?xml\s)", re.IGNORECASE)


class FormatError(ValueError):
    """The content is not a usable vocabulary. The message is a clause that follows the file's name."""


def decode_text(content: bytes) -> str:
    if content.startswith(_ARCHIVES):
        raise FormatError("it is compressed; unpack it first")
    if git_lfs.is_pointer(content):
        raise FormatError(git_lfs.CAUSE)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FormatError(f"line {line:,} is not UTF-8, which tokenizers need; if it is text, save it so") from None
    # A corpus with NULs leaves tokens that hold a few. Zeros at the end are a download's unfilled part.
    if text.count("\0", 0, 64) > 3 or text.endswith("\0\0"):
        raise FormatError("it holds NUL bytes, so it is binary, damaged, or not UTF-8")
    if not text or text.isspace():
        raise FormatError("it is empty")
    if _WEB_PAGE.match(text):
        raise FormatError("it is a web page; download the raw file")
    return text
