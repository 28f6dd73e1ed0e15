"""`audit()`."""

import functools
import inspect
from typing import TYPE_CHECKING, Any, Callable, Optional

from t2t_guard.auditor.report import Report
from t2t_guard.auditor.request import Request
from t2t_guard.auditor.stages import run_audit

if TYPE_CHECKING:
    from typing import ParamSpec

    P = ParamSpec("P")


def _takes_fields_of(make: "Callable[P, Request]") -> "Callable[[Callable[[Request], Report]], Callable[P, Report]]":
    """So that `help()`, editors and type checkers see every keyword."""

    def decorate(function: Callable[[Request], Report]) -> Any:
        @functools.wraps(function)
        def with_keywords(data_dir: Any, **keywords: Any) -> Report:
            return function(Request(data_dir, **keywords))

        first, *others = inspect.signature(make).parameters.values()
        keywords = (other.replace(kind=other.KEYWORD_ONLY) for other in others)
        vars(with_keywords)["__signature__"] = inspect.Signature([first, *keywords], return_annotation=Report)
        return with_keywords

    return decorate


@_takes_fields_of(Request)
def audit(request: Request) -> Report:
    """Reads every record, and reports bad ids and damage. The keywords are the flags of `t2t-audit`.

        audit("~/t2t_data")
        audit(["a.tfrecord", "b-*"], vocab_size={"inputs": 31488}, allow={"inputs": -1})
        audit(trainer).raise_for_status()
        audit(dataset, tokenizer=tokenizer, model=model)

    Args:
        data_dir: A directory, file, glob or URL, or a list of them. Or data in memory: a dataset, table, loader,
            iterable or trainer.
        vocab_size, vocab_file: One value for all id features, a dict by feature, or a list of both.
        features: The id features, in place of the usual names.
        allow: A deliberate value, or several, by feature.
        runner_args: Beam's own options, as on a command line.
        tokenizer, model: Live objects, in place of `vocab_file` and `checkpoint`.
        batched: Whether each element of data in memory is a batch. By default the source and the shapes tell.
        max_records: Audit only this many of each split in memory; 0 for all. By default a source with no length
            stops at 100,000, and is then `incomplete`.

    Returns:
        The report; after a repair, that of the repaired copy. Bad data is a status, not an exception.

    Raises:
        AuditError: The audit could not run.
    """
    return run_audit(request, load_problem)


def load_problem(name: str, data_dir: str, usr_dir: Optional[str]) -> Any:
    from t2t_guard.t2t import load  # Only when asked for: a plain audit must start quickly.

    return load.load_problem(name, data_dir, usr_dir)
