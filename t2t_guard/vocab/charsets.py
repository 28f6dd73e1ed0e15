"""From a file's bytes to its text, or to the reason why it cannot be a vocabulary."""

import codecs
import re

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_ENCODING_OF_MARK = (
    (codecs.BOM_UTF32_LE, "UTF-32"),
    (codecs.BOM_UTF32_BE, "UTF-32"),
    (codecs.BOM_UTF16_LE, "UTF-16"),
    (codecs.BOM_UTF16_BE, "UTF-16"),
)
_ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_WEB_PAGE = re.compile(r"\s*<(!doctype\s|html[\s>]|\?xml\s)", re.IGNORECASE)


class FormatError(ValueError):
    """The content is not a usable vocabulary. The message is a clause that follows the file's name."""


def decode_text(content: bytes) -> str:
    if content.startswith(_ARCHIVES):
        raise FormatError("it is compressed; unpack it first")
    encoding = next((name for mark, name in _ENCODING_OF_MARK if content.startswith(mark)), "UTF-8")
    try:
        text = content.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        if encoding == "UTF-8":
            _reject_binary(content[:4096].decode("latin-1"))
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise FormatError(f"line {line:,} is not valid {encoding}; save the file as UTF-8") from None
    _reject_binary(text)
    if not text or text.isspace():
        raise FormatError("it is empty")
    if text.startswith("version https://git-lfs"):
        raise FormatError("it is a git-lfs pointer; fetch the file with `git lfs pull`")
    if _WEB_PAGE.match(text):
        raise FormatError("it is a web page; download the raw file")
    return text


def _reject_binary(text: str) -> None:
    # A corpus with NULs leaves tokens that hold a few. Zeros at the end are a download's unfilled part.
    if text.count("\0", 0, 64) > 3 or text.endswith("\0\0"):
        raise FormatError("it holds NUL bytes, so it is binary, damaged, or UTF-16 without a byte order mark")
