"""The one list of options. Each is a keyword of `audit()`, and most are flags of `t2t-audit`."""

import os
from dataclasses import dataclass, field
from typing import Any, Iterable, Mapping, Optional, Sequence, Union

from t2t_guard.tasks import TASKS

Path = Union[str, "os.PathLike[str]"]
_Size = Union[int, str, Mapping[str, int]]
_File = Union[Path, Mapping[str, Path]]
_Table = Union[str, Mapping[str, str]]
_Allowed = Union[str, Mapping[str, Union[int, Iterable[int]]]]
WHAT, BOUNDS, OUTPUT, REPAIR, WHERE = GROUPS = ("what to audit", "bounds", "output", "repair", "where it runs")


def _flag(group: str, metavar: Optional[str], help_: str, default: Any = None, repeats: bool = False) -> Any:
    """A flag without a metavar is a switch."""
    how = {"metavar": metavar, "action": "append" if repeats else "store"} if metavar else {"action": "store_true"}
    metadata = {"group": group, "help": help_ + "; repeatable" * repeats, "how": how}
    return field(default=default if metavar else False, metadata=metadata)


@dataclass(frozen=True)
class Request:
    """As the user gave it. options.py checks it."""

    data_dir: Any  # Paths, or data in memory.
    problem: Optional[str] = _flag(WHAT, "NAME", "only this problem's shards")
    exclude: Union[str, Sequence[str], None] = _flag(WHAT, "GLOB", "leave out these files or folders", repeats=True)
    dtype: Optional[str] = _flag(WHAT, "NAME", "the type of ids in files that do not record it, such as uint16")
    flagfile: Union[Path, Sequence[Path], None] = _flag(WHAT, "FILE", "more flags, one a line", repeats=True)
    vocab_size: Union[_Size, Sequence[_Size], None] = _flag(BOUNDS, "[FEATURE=]N", "ids must be below N", repeats=True)
    vocab_file: Union[_File, Sequence[_File], None] = _flag(
        BOUNDS, "[FEATURE=]PATH", "a vocabulary, tokenizer, model config or their folder", repeats=True
    )
    checkpoint: Optional[Path] = _flag(BOUNDS, "PATH", "take the bounds from a model's tables")
    table: Union[_Table, Sequence[_Table], None] = _flag(
        BOUNDS, "FEATURE=NAME", "which of its tables a feature indexes", repeats=True
    )
    task: Optional[str] = _flag(BOUNDS, "NAME", f"what the data is for: {', '.join(TASKS)}")
    max_length: Union[_Size, Sequence[_Size], None] = _flag(BOUNDS, "[FEATURE=]N", "the longest sequence", repeats=True)
    pad_id: Optional[int] = _flag(BOUNDS, "N", "the pad id (default: the tokenizer's, or 0)")
    eos_id: Optional[int] = _flag(BOUNDS, "N", "the id that ends a sequence (default: the tokenizer's, or 1)")
    features: Union[str, Sequence[str], None] = _flag(BOUNDS, "A,B", "exactly these are the id features")
    allow: Union[_Allowed, Sequence[_Allowed], None] = _flag(
        BOUNDS, "FEATURE=VALUE", "a deliberate value, such as targets=-1", repeats=True
    )
    load_problem: bool = _flag(BOUNDS, None, "ask the registered --problem; imports tensor2tensor")
    t2t_usr_dir: Optional[Path] = _flag(BOUNDS, "DIR", "the same, for a problem defined in DIR")
    json: Optional[Path] = _flag(OUTPUT, "PATH", "write the report as JSON; with -, to standard output")
    html: Optional[Path] = _flag(OUTPUT, "PATH", "write the report as one page, with histograms")
    max_findings: int = _flag(OUTPUT, "N", "how many findings are listed (default 100; 0 for all)", 100)
    strict: bool = _flag(OUTPUT, None, "warnings count as errors")
    ignore: Union[str, Sequence[str], None] = _flag(
        OUTPUT, "KIND", "hide a kind of warning or of inferred error", repeats=True
    )
    write_manifest: bool = _flag(OUTPUT, None, "if the data is clean, record its bounds and counts beside it")
    repair_dir: Optional[Path] = _flag(REPAIR, "DIR", "write a repaired copy here, and audit that")
    repair_mode: Optional[str] = _flag(
        REPAIR,
        "MODE",
        "pad: leaked padding becomes the pad id (default); strip: it is removed; "
        "unknown: every bad id becomes --unknown_id; drop: bad records are left out",
    )
    unknown_id: Optional[int] = _flag(REPAIR, "N", "map other bad ids to N, in place of dropping their records")
    force: bool = _flag(REPAIR, None, "repair even if over a tenth of a split is lost, or the ids look foreign")
    workers: Optional[int] = _flag(WHERE, "N", "threads (default: all cores)")
    runner: Optional[str] = _flag(WHERE, "NAME", "an Apache Beam runner; Beam's options follow as --option=value")
    runner_args: Sequence[str] = ()
    tokenizer: Any = None
    model: Any = None
    batched: Optional[bool] = None
    max_records: Optional[int] = None

    @property
    def is_in_memory(self) -> bool:
        source = self.data_dir
        if isinstance(source, (list, tuple, set, frozenset)):
            return bool(source) and not is_path(next(iter(source)))
        return not (is_path(source) or source is None or isinstance(source, (int, float)))

    @property
    def is_trainer(self) -> bool:
        return hasattr(self.data_dir, "data_collator") and hasattr(self.data_dir, "train_dataset")


def is_path(value: Any) -> bool:
    return isinstance(value, (str, bytes, os.PathLike))
