"""Writes one small file, whole or not at all."""

import os
from contextlib import suppress

from t2t_guard.storage.urls import is_url


def replace_file(path: str, content: bytes) -> None:
    if is_url(path):
        from t2t_guard.storage.drivers import connect  # fsspec is slow to import.
        from t2t_guard.storage.failures import with_retries

        def upload() -> None:
            filesystem, inner_path = connect(path)
            try:
                filesystem.pipe_file(inner_path, content)
            except FileNotFoundError:  # Unlike an object store, it has real folders.
                filesystem.makedirs(inner_path.rpartition("/")[0], exist_ok=True)
                filesystem.pipe_file(inner_path, content)

        with_retries(upload)
        return
    unfinished = os.path.join(os.path.dirname(path), f".{os.path.basename(path)}.{os.getpid()}.tmp")
    try:
        with open(unfinished, "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(unfinished, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(unfinished)
