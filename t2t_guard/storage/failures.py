"""Retries what may pass, and turns whatever a driver raises into a one-line OSError."""

import errno
import os
import random
import time
from typing import Callable, TypeVar

from t2t_guard.redaction import without_secrets

T = TypeVar("T")

ATTEMPTS = 3
FIRST_PAUSE_SECONDS = 0.5
# Most drivers retry too. One that has tried for this long is not asked again.
_PATIENCE_SECONDS = 60
_MAX_MESSAGE = 300
SENT_COMPRESSED = (
    "the server sends it with a Content-Encoding, so it cannot be read in ranges; "
    "serve it without that header, or audit a local copy"
)
_NO_REPOSITORY = "the hub shows no such repository; if it is private, set HF_TOKEN or run `hf auth login`"
_BY_ERRNO = {
    FileNotFoundError: errno.ENOENT,
    NotADirectoryError: errno.ENOTDIR,
    IsADirectoryError: errno.EISDIR,
}


class Permanent(OSError):
    """Trying again would not help."""


def with_retries(action: Callable[[], T]) -> T:
    began, attempt = time.monotonic(), 1
    while True:
        try:
            return action()
        except MemoryError:
            raise
        except Exception as error:
            failure = _as_os_error(error)
            if isinstance(failure, (Permanent, PermissionError, *_BY_ERRNO)):
                raise failure from None
            if attempt == ATTEMPTS or time.monotonic() - began > _PATIENCE_SECONDS:
                tries = f" (tried {attempt} times)" if attempt > 1 else ""
                raise OSError(errno.EIO, f"{failure.strerror}{tries}") from None
        # Jitter keeps the workers of a cluster from all coming back at once.
        time.sleep(FIRST_PAUSE_SECONDS * 3 ** (attempt - 1) * random.SystemRandom().uniform(0.5, 1.5))
        attempt += 1


def _as_os_error(error: Exception) -> OSError:
    names = {kind.__name__ for each in (error, error.__cause__) for kind in type(each).__mro__}
    if "RepositoryNotFoundError" in names and "GatedRepoError" not in names:
        return Permanent(errno.ENOENT, _NO_REPOSITORY)
    for kind, number in _BY_ERRNO.items():
        if isinstance(error, kind):
            return OSError(number, os.strerror(number))
    message = getattr(error, "strerror", None) or str(error) or type(error).__name__
    message = " ".join(without_secrets(str(message)).split())[:_MAX_MESSAGE]
    if isinstance(error, Permanent):
        return Permanent(error.errno, message)
    if _is_refusal(error):
        return PermissionError(errno.EACCES, f"access denied ({message.rstrip('.')}); check the credentials")
    if "ContentEncodingError" in names:  # aiohttp, given a range of a compressed body.
        return Permanent(errno.EIO, SENT_COMPRESSED)
    return OSError(errno.EIO, message)


def _is_refusal(error: Exception) -> bool:
    holders = (error, getattr(error, "response", None))
    statuses = [getattr(holder, name, None) for holder in holders for name in ("status", "status_code")]
    statuses.append(vars(error).get("code"))
    return (
        isinstance(error, PermissionError)
        or str(error).startswith("Forbidden")  # gcsfs raises a plain OSError.
        or any(status in (401, 403) for status in statuses)
        or any(word in type(error).__name__ for word in ("Credential", "Authentication"))
    )
