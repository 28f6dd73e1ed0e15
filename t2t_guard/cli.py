"""`t2t-audit`. Only this module exits."""

import dataclasses
import errno
import os
import sys
import traceback
from contextlib import suppress
from typing import Callable, List, Optional, Sequence

from t2t_guard.auditor.flags import parse_flags, with_flagfiles
from t2t_guard.errors import AuditError
from t2t_guard.formatting import printable
from t2t_guard.redaction import without_secrets

_COULD_NOT_RUN, _INTERRUPTED = 2, 130


def main(argv: Optional[Sequence[str]] = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # It was closed before Python started.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        if hasattr(getattr(sys, name), "reconfigure"):
            getattr(sys, name).reconfigure(errors="backslashreplace")
    try:
        return _run(argv)
    except (AuditError, OSError) as error:
        cause = str(error)
    except MemoryError:
        cause = "out of memory; try --workers 1"
    except KeyboardInterrupt:
        _complain("interrupted")
        os._exit(_INTERRUPTED)  # Without waiting for libraries' threads.
    except Exception as error:  # Python would exit with 1, which means that the data is faulty.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"internal error, {type(error).__name__}: {error} ({os.path.basename(frame.filename)}:{frame.lineno})"
    _complain(f"error: {printable(without_secrets(cause))}")
    with suppress(Exception):
        _remove_earlier_reports(argv)
    return _COULD_NOT_RUN


def _run(argv: List[str]) -> int:
    request, place = parse_flags(argv)
    if request.runner_args and not request.runner:
        raise AuditError(f"unknown flag {request.runner_args[0]}; see t2t-audit --help")

    from t2t_guard.api import load_problem
    from t2t_guard.auditor.output import terminal
    from t2t_guard.auditor.output.files import as_json
    from t2t_guard.auditor.results.report import EXIT_CODES
    from t2t_guard.auditor.stages import run_audit

    if place is not None:
        if request.json or request.html or request.repair_dir or request.runner or request.write_manifest:
            raise AuditError(
                "--show prints one record, and takes no --json, --html, --repair_dir, --runner or --write_manifest"
            )
        from t2t_guard.auditor.output.show import show_record

        status, write = show_record(place, request, load_problem)
        _write_out(lambda: write(sys.stdout))
        return EXIT_CODES[status]
    is_json_only = request.json == "-"
    with terminal.progress_bar(sys.stderr) as on_progress:
        report = run_audit(
            dataclasses.replace(request, json=None) if is_json_only else request, load_problem, on_progress
        )
    if is_json_only:
        _write_out(lambda: print(as_json(report), end=""))
    else:
        # Flags arrive as text, so the default is the only number.
        lists_all = isinstance(request.max_findings, str) and not (request.json or request.html)
        _write_out(lambda: terminal.print_report(report, sys.stdout, len(report.findings) if lists_all else None))
    return EXIT_CODES[report.status]


def _write_out(write: Callable[[], None]) -> None:
    """If nobody is listening, as under `| head`, the verdict still stands."""
    try:
        write()
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno not in (errno.EPIPE, errno.EBADF):
            raise AuditError(f"cannot write to standard output: {error.strerror}") from None


def _complain(text: str) -> None:
    try:
        print(f"t2t-audit: {text}", file=sys.stderr, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def _remove_earlier_reports(argv: List[str]) -> None:
    """The flags may be what failed, so this reads them loosely."""
    from t2t_guard.auditor.output.files import remove_earlier_report

    with suppress(AuditError):
        argv = list(with_flagfiles(argv))
    for argument, following in zip(argv, [*argv[1:], ""]):
        name, has_value, value = argument.partition("=")
        if name in ("--json", "--html"):
            remove_earlier_report(value if has_value else following)
