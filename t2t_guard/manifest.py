"""The manifest: what was known of a dataset when it was written, or last found clean. See docs/formats.md."""

import hashlib
import json
from typing import Any, Collection, Dict, Mapping, NamedTuple, Optional, Tuple

FORMAT_VERSION = 1
OWN_FOLDER = ".t2t_guard"  # Holds our files among Arrow, Parquet and JSON files, which loaders gather by pattern.
_PREFIX, _SUFFIX = "manifest.", ".json"


class ManifestFeature(NamedTuple):
    vocab_size: int
    allow: Tuple[int, ...] = ()
    vocab_file: Optional[str] = None  # None for class labels and bytes.
    special: Optional[Dict[str, Optional[int]]] = None  # Those of pad, eos, bos and unknown that are known.
    max_length: Optional[int] = None
    is_word_table: bool = False  # The size was given for all features, not for this one.


class Manifest(NamedTuple):
    """File names are relative to the shards' folder; features are named as the records store them."""

    problem: str  # The shards' prefix: Problem.dataset_filename().
    features: Dict[str, ManifestFeature]
    vocabularies: Dict[str, str]  # File name to vocabulary_hash().
    shards: Dict[str, int]  # File name to record count.
    exempt: Tuple[str, ...] = ()  # Stored numeric features that the problem says are not ids.
    allow: Mapping[str, Tuple[int, ...]] = {}  # For id features without a size.
    is_t2t: bool = True

    def to_bytes(self) -> bytes:
        document = {
            "format_version": FORMAT_VERSION,
            "problem": self.problem,
            "features": {name: feature._asdict() for name, feature in self.features.items()},
            "exempt": list(self.exempt),
            "allow": dict(self.allow),
            "tensor2tensor": self.is_t2t,
            "vocabularies": {name: {"sha256": digest} for name, digest in self.vocabularies.items()},
            "shards": {name: {"records": records} for name, records in self.shards.items()},
        }
        return (json.dumps(document, indent=1, sort_keys=True) + "\n").encode()


def manifest_name(problem: str) -> str:
    """Training reads `<problem>-train*`, so the name must not begin with the problem's."""
    return _PREFIX + problem + _SUFFIX


def manifest_among(names: Collection[str], dataset: str) -> Optional[str]:
    """`names` are those in the shards' folder, and those in OWN_FOLDER with it before them."""
    return next(filter(names.__contains__, [f"{OWN_FOLDER}/{manifest_name(dataset)}", manifest_name(dataset)]), None)


def dataset_of_manifest(name: str) -> Optional[str]:
    name = name.rpartition("/")[2]
    return name[len(_PREFIX) : -len(_SUFFIX)] if name.startswith(_PREFIX) and name.endswith(_SUFFIX) else None


def vocabulary_hash(content: bytes) -> str:
    """Ignores what the encoders ignore, so that a checkout with CRLF is the same vocabulary."""
    *lines, last = content.replace(b"\r", b"").split(b"\n")
    tokens = (line.rstrip(b" \t") + b"\n" for line in ([*lines, last] if last else lines))
    return hashlib.sha256(b"".join(tokens)).hexdigest()


def parse_manifest(content: bytes) -> Manifest:
    """Raises ValueError, with the cause, for anything but a manifest that this release can read."""
    try:
        document = json.loads(content)  # From bytes, json detects a BOM and UTF-16.
        version = _typed(document["format_version"], int, "format_version")
        if version > FORMAT_VERSION:
            raise ValueError(f"format version {version} needs a newer t2t_guard")
        return Manifest(
            problem=_typed(document["problem"], str, "problem"),
            features={name: _feature(entry) for name, entry in document["features"].items()},
            vocabularies={name: _typed(v["sha256"], str, "sha256") for name, v in document["vocabularies"].items()},
            shards={name: _typed(v["records"], int, "records") for name, v in document["shards"].items()},
            exempt=tuple(_typed(name, str, "exempt") for name in document["exempt"]),
            allow={name: _integers(values, "allow") for name, values in document.get("allow", {}).items()},
            is_t2t=_typed(document.get("tensor2tensor", True), bool, "tensor2tensor"),
        )
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"not valid JSON: {error}") from None
    except KeyError as error:
        raise ValueError(f"the key {error} is missing") from None
    except (TypeError, AttributeError):
        raise ValueError("its JSON is not laid out as a manifest") from None


def _feature(entry: Dict[str, Any]) -> ManifestFeature:
    (vocab_size,), vocab_file = _integers([entry["vocab_size"]], "vocab_size", 1), entry["vocab_file"]
    special, max_length = entry.get("special"), entry.get("max_length")
    if special is not None:
        special = {name: special[name] for name in ("pad", "eos", "bos", "unknown") if name in special}
        _integers([id_ for id_ in special.values() if id_ is not None], "special", 0)
    return ManifestFeature(
        vocab_size,
        _integers(entry["allow"], "allow"),
        None if vocab_file is None else _typed(vocab_file, str, "vocab_file"),
        special,
        None if max_length is None else _integers([max_length], "max_length", 1)[0],
        _typed(entry.get("is_word_table", False), bool, "is_word_table"),
    )


def _integers(values: Any, key: str, minimum: int = -(2**63)) -> Tuple[int, ...]:
    numbers = tuple(_typed(value, int, key) for value in values)
    if any(not minimum <= number < 2**63 for number in numbers):
        raise ValueError(f"a value of {key} is out of range")
    return numbers


def _typed(value: Any, expected: type, key: str) -> Any:
    if type(value) is not expected:
        raise ValueError(f"expected {expected.__name__} in {key}, found {value!r}")
    return value
