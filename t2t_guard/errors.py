"""The exceptions that users can catch."""

from t2t_guard.redaction import without_secrets


class BadIdError(IndexError):
    """An id lies outside its table.

    It takes its message as its only argument, so it pickles, and PyTorch can rebuild it when it
    crosses from a DataLoader worker to the main process.
    """


class AuditError(Exception):
    """The audit could not run. The message names the cause in one line."""

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))
