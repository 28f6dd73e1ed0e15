"""Keeps credentials out of messages."""

import re

# In git:// and github:// URLs, the same shape names a revision.
_PASSWORD = re.compile(r"(?<!git)(?<!github)(://[^/:@\s]*:)[^/\s]+(?=@)")
# AWS secret keys may hold a slash, which no other password in a URL can.
_AWS_SECRET = re.compile(r"(s3[an]?://[^/:@\s]+:)[^@\s]+(?=@)")
# On the web, a token often stands in the place of the user's name.
_WEB_LOGIN = re.compile(r"(\b(?:https?|(?:web)?davs?)://)[^/?#\s]+(?=@)", re.I)
_SIGNATURE = re.compile(
    r"""([?&](?:[\w.-]*(?:signature|token|secret|password|credential)|sig|(?:api[_-]?)?key)=)[^&\s'"]+""",
    re.I,
)


def without_secrets(text: str) -> str:
    """Masks the passwords, tokens and signatures of any URLs in `text`."""
    for secret in (_AWS_SECRET, _PASSWORD, _WEB_LOGIN, _SIGNATURE):
        text = secret.sub(r"\1***", text)
    return text
