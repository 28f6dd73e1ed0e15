"""Reads and writes manifests through TensorFlow, which reaches the same stores as tensor2tensor."""

import contextlib
import os
import uuid
from typing import Any, Dict, Iterator, Optional

import tensorflow.compat.v1 as tf

from t2t_guard.manifest import Manifest, ManifestFeature, manifest_name, parse_manifest, vocabulary_hash
from t2t_guard.rules import EOS_ID, PAD_ID, IdRule
from t2t_guard.t2t import messages
from t2t_guard.t2t.bounds import StoredRules


def describe(name: str, data_dir: str, rules: Dict[str, IdRule], paths: Dict[str, str], special: Any) -> Manifest:
    """A manifest without shards. `paths` gives the vocabulary of each feature that has one, and `special` its ids."""
    files = {feature: relative(path, data_dir) for feature, path in paths.items()}
    features = {
        feature: ManifestFeature(rule.vocab_size, rule.allow, files.get(feature), special if feature in files else None)
        for feature, rule in rules.items()
    }
    return Manifest(name, features, {files[key]: vocabulary_hash(content(path)) for key, path in paths.items()}, {})


def write_after_generation(data_dir: str, dataset: str, stored: StoredRules, counts: Dict[str, int]) -> None:
    """Tasks that run side by side each add their shards."""
    manifest = describe(dataset, data_dir, stored.rules, stored.vocab_files, {"pad": PAD_ID, "eos": EOS_ID})
    path = os.path.join(data_dir, manifest_name(dataset))
    with _locked(data_dir):
        earlier = read(path) or manifest
        present = set(tf.io.gfile.listdir(data_dir))
        kept = {name: n for name, n in earlier.shards.items() if name not in counts and name in present}
        if kept and earlier.vocabularies != manifest.vocabularies:
            # A new manifest would erase the only evidence that the older shards are stale.
            messages.warn(
                f"{min(kept)!r} was written with another vocabulary than this run's shards, so "
                f"{manifest_name(dataset)} stays as it was. Delete all the shards and generate again."
            )
            return
        replace(path, manifest._replace(shards={**kept, **counts}, exempt=stored.exempt))


def replace(path: str, manifest: Manifest) -> None:
    scratch = os.path.join(os.path.dirname(path), f".{uuid.uuid4().hex}.tmp")
    with tf.io.gfile.GFile(scratch, "wb") as stream:
        stream.write(manifest.to_bytes())
    tf.io.gfile.rename(scratch, path, overwrite=True)


def read(path: str) -> Optional[Manifest]:
    try:
        return parse_manifest(content(path))
    except tf.errors.NotFoundError:
        return None
    except (tf.errors.OpError, ValueError) as error:
        messages.warn_once(f"cannot read {path}, so no vocabulary is compared with it: {error}")
        return None


def content(path: str) -> bytes:
    with tf.io.gfile.GFile(path, "rb") as stream:
        return stream.read()


def relative(path: str, data_dir: str) -> str:
    if "://" in path and not path.startswith(data_dir.rstrip("/") + "/"):
        return path
    return os.path.relpath(path, data_dir).replace(os.sep, "/")


@contextlib.contextmanager
def _locked(folder: str) -> Iterator[None]:
    """Without locks (Windows, object stores), a race can leave a shard out, but never a wrong one in."""
    with contextlib.ExitStack() as unlock:
        with contextlib.suppress(ImportError, OSError):
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            unlock.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
