"""Checks what the user asked for, whether it came as flags or as keyword arguments."""

import operator
import os
from typing import Any, Callable, Dict, Iterator, Mapping, NamedTuple, Optional, Set, Tuple, TypeVar

from t2t_guard import storage
from t2t_guard.auditor.request import Request
from t2t_guard.auditor.results.kinds import IGNORABLE, KINDS
from t2t_guard.errors import AuditError
from t2t_guard.rules import INT64_MAX
from t2t_guard.tasks import TASKS

REPAIR_MODES = ("pad", "strip", "unknown", "drop")
DTYPES = tuple(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("u", ""))

T = TypeVar("T")
Scope = Optional[str]  # A feature, or None for all id features.


class RepairOptions(NamedTuple):
    folder: str
    mode: str
    unknown_id: Optional[int]
    force: bool


class Options(NamedTuple):
    paths: Tuple[str, ...]
    problem: Optional[str]
    t2t_usr_dir: Optional[str]
    load_problem: bool
    exclude: Tuple[str, ...]
    dtype: Optional[str]
    checkpoint: Optional[str]
    tables: Dict[str, str]
    task: Optional[str]
    max_lengths: Dict[Scope, int]
    pad_id: Optional[int]
    eos_id: Optional[int]
    ignore: Tuple[str, ...]
    write_manifest: bool
    vocab_sizes: Dict[Scope, int]
    vocab_files: Dict[Scope, str]
    features: Optional[Tuple[str, ...]]
    allow: Dict[str, Tuple[int, ...]]
    max_findings: int  # INT64_MAX for all.
    workers: int
    strict: bool
    json: Optional[str]
    html: Optional[str]
    repair: Optional[RepairOptions]

    @property
    def features_with_bounds(self) -> Set[str]:
        return {scope for scope in (*self.vocab_sizes, *self.vocab_files, *self.tables) if scope is not None}


def make_options(asked: Request) -> Options:
    if (asked.t2t_usr_dir or asked.load_problem) and not asked.problem:
        raise AuditError("--t2t_usr_dir and --load_problem need --problem NAME")
    options = Options(
        paths=() if asked.is_in_memory else tuple(as_path(path, "data_dir") for path in _each(asked.data_dir)),
        problem=asked.problem,
        t2t_usr_dir=as_path(asked.t2t_usr_dir, "t2t_usr_dir") if asked.t2t_usr_dir else None,
        load_problem=bool(asked.load_problem or asked.t2t_usr_dir),
        exclude=tuple(as_path(pattern, "exclude") for pattern in _each(asked.exclude)),
        dtype=None
        if asked.dtype is None
        else _one_of(getattr(asked.dtype, "__name__", str(asked.dtype)), DTYPES, "dtype"),
        checkpoint=None if asked.checkpoint is None else as_path(asked.checkpoint, "checkpoint"),
        tables=_tables(asked.table),
        task=None if asked.task is None else _one_of(asked.task, TASKS, "task"),
        max_lengths=_by_scope(asked.max_length, "max_length", lambda value: as_integer(value, "max_length", 1)),
        pad_id=None if asked.pad_id is None else as_integer(asked.pad_id, "pad_id", 0),
        eos_id=None if asked.eos_id is None else as_integer(asked.eos_id, "eos_id", 0),
        ignore=tuple(_ignorable(kind) for kinds in _each(asked.ignore) for kind in str(kinds).split(",")),
        write_manifest=bool(asked.write_manifest),
        vocab_sizes=_by_scope(asked.vocab_size, "vocab_size", lambda value: as_integer(value, "vocab_size", 1)),
        vocab_files=_by_scope(asked.vocab_file, "vocab_file", lambda value: as_path(value, "vocab_file")),
        features=None if asked.features is None else _feature_list(asked.features),
        allow=_allowed_values(asked.allow),
        max_findings=as_integer(asked.max_findings, "max_findings", 0) or INT64_MAX,
        workers=_core_count() if asked.workers is None else as_integer(asked.workers, "workers", 1),
        strict=bool(asked.strict),
        json=None if asked.json is None else as_path(asked.json, "json"),
        html=None if asked.html is None else as_path(asked.html, "html"),
        repair=_repair_options(asked),
    )
    if not options.paths and not asked.is_in_memory:
        raise AuditError("nothing to audit: pass --data_dir DIR, or files")
    if options.paths and (asked.batched is not None or asked.max_records is not None):
        raise AuditError("batched and max_records are for data in memory, not for files")
    left_out = options.features and sorted(options.features_with_bounds - set(options.features))
    if left_out:
        raise AuditError(f"a bound is given for {left_out[0]}, which --features leaves out")
    if options.tables and not options.checkpoint:
        raise AuditError("--table needs --checkpoint")
    if asked.runner and options.repair:
        raise AuditError("a repair runs on this machine: pass --repair_dir or --runner, not both")
    if asked.runner_args and not asked.runner:
        raise AuditError(f"unknown flag {asked.runner_args[0]}; see t2t-audit --help")
    return options


def _repair_options(asked: Request) -> Optional[RepairOptions]:
    mode = asked.repair_mode
    if asked.repair_dir is None:
        if mode is not None or asked.unknown_id is not None or asked.force:
            raise AuditError("--repair_mode, --unknown_id and --force need --repair_dir")
        return None
    mode = _one_of("pad" if mode is None else mode, REPAIR_MODES, "repair_mode")
    if mode == "drop" and asked.unknown_id is not None:
        raise AuditError("--repair_mode drop changes no id, so it takes no --unknown_id")
    unknown_id = None if asked.unknown_id is None else as_integer(asked.unknown_id, "unknown_id", 0)
    return RepairOptions(as_path(asked.repair_dir, "repair_dir"), mode, unknown_id, bool(asked.force))


def _one_of(value: str, choices: Tuple[str, ...], name: str) -> str:
    if value not in choices:
        raise AuditError(f"--{name} is one of {', '.join(choices)}, not {value!r}")
    return value


def _ignorable(kind: str) -> str:
    if kind in KINDS and kind not in IGNORABLE:
        raise AuditError(f"{kind} is an error, and --ignore hides only warnings and the errors that are inferred")
    return _one_of(kind, IGNORABLE, "ignore")


def _tables(tables: Any) -> Dict[str, str]:
    by_scope = _by_scope(tables, "table", str)
    if None in by_scope:
        raise AuditError(f"--table takes FEATURE=NAME, such as input_ids=wte.weight, not {by_scope[None]!r}")
    return {str(feature): name for feature, name in by_scope.items()}


def as_path(value: Any, name: str) -> str:
    if not isinstance(value, (str, bytes, os.PathLike)) or not os.fspath(value) or "\0" in os.fsdecode(value):
        raise AuditError(f"--{name} takes a path, not {value!r}")
    return os.path.expanduser(os.fsdecode(value))


def as_integer(value: Any, name: str, minimum: int = -INT64_MAX - 1) -> int:
    try:
        number = int(value) if isinstance(value, str) else operator.index(value)
    except (TypeError, ValueError):
        number = None
    if number is None or isinstance(value, bool):
        raise AuditError(f"--{name} takes a whole number, not {value!r}")
    if not minimum <= number <= INT64_MAX:
        raise AuditError(f"--{name} must be at least {minimum} and fit in 64 bits, not {number}")
    return number


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _each(value: Any) -> Tuple[Any, ...]:
    if isinstance(value, (list, tuple, set, frozenset, range)):
        return tuple(value)
    return () if value is None else (value,)


def _scoped(values: Any, name: str) -> Iterator[Tuple[Scope, Any]]:
    """From a value, `"FEATURE=VALUE"`, a dict by feature, or a list of those."""
    for value in _each(values):
        if isinstance(value, Mapping):
            yield from ((_feature(key, name), item) for key, item in value.items())
        elif isinstance(value, str) and "=" in value and not _is_whole_path(value, name):
            feature, _, item = value.partition("=") if name == "vocab_file" else value.rpartition("=")
            yield _feature(feature, name), item
        else:
            yield None, value


def _is_whole_path(value: str, name: str) -> bool:
    return name == "vocab_file" and (storage.is_url(value) or os.path.exists(os.path.expanduser(value)))


def _feature(feature: Any, name: str) -> str:
    if not isinstance(feature, str) or not feature:
        raise AuditError(f"--{name} needs a feature's name, not {feature!r}")
    return feature


def _by_scope(values: Any, name: str, convert: Callable[[Any], T]) -> Dict[Scope, T]:
    by_scope: Dict[Scope, T] = {}
    for scope, text in _scoped(values, name):
        value = convert(text)
        if by_scope.setdefault(scope, value) != value:
            target = "all features" if scope is None else scope
            raise AuditError(f"--{name} is given twice for {target}: {by_scope[scope]} and {value}")
    return by_scope


def _feature_list(features: Any) -> Tuple[str, ...]:
    names = [name.strip() for name in features.split(",")] if isinstance(features, str) else _each(features)
    if not names:
        raise AuditError("--features needs at least one name")
    return tuple(dict.fromkeys(_feature(name, "features") for name in names))


def _allowed_values(allow: Any) -> Dict[str, Tuple[int, ...]]:
    allowed: Dict[str, Tuple[int, ...]] = {}
    for feature, values in _scoped(allow, "allow"):
        if feature is None:
            raise AuditError(f"--allow takes FEATURE=VALUE, such as targets=-1, not {values!r}")
        allowed[feature] = (*allowed.get(feature, ()), *(as_integer(v, "allow") for v in _each(values)))
    return allowed
