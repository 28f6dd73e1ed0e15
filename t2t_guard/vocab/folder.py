"""The folder of a tokenizer or a model. Files are asked for by name, since not every store can be listed."""

from contextlib import suppress
from typing import Dict, List, Optional, Sequence

from t2t_guard import storage
from t2t_guard.storage.entry import Kind
from t2t_guard.vocab.json_formats import Document
from t2t_guard.vocab.single_file import as_audit_error, read_document, read_file
from t2t_guard.vocab.text import FormatError
from t2t_guard.vocab.vocabulary import Vocabulary


class Folder:
    def __init__(self, path: str) -> None:
        self.path = path
        self.denied: List[str] = []  # The names that the store refused to look up.
        self._present: Dict[str, bool] = {}
        self._documents: Dict[str, Document] = {}

    def join(self, name: str) -> str:
        return storage.join(self.path, name)

    def has(self, name: str) -> bool:
        if name not in self._present:
            with as_audit_error(self.join(name)):
                try:
                    self._present[name] = storage.look_up(self.join(name)).kind is Kind.FILE
                except (FileNotFoundError, NotADirectoryError):
                    self._present[name] = False
                except PermissionError:  # S3's answer for an absent key, to those who may not list the bucket.
                    self._present[name] = storage.is_file(self.join(name))  # Raises if a listing shows the file.
                    self.denied.append(name)
        return self._present[name]

    def document(self, name: str) -> Document:
        """The JSON in that file; empty if there is no such file."""
        if name not in self._documents and self.has(name):
            self._documents[name] = read_document(self.join(name))
        return self._documents.get(name, {})

    def documents_read(self) -> List[str]:
        return list(map(self.join, self._documents))

    def first_readable(self, names: Sequence[str]) -> Optional[Vocabulary]:
        """For files that cannot change the size, so that an unreadable one is skipped."""
        for name in filter(self.has, names):
            with suppress(OSError, FormatError):
                return read_file(self.join(name))
        return None
