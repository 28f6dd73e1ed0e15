"""`t2t-audit`. Only this module exits."""

import argparse
import dataclasses
import os
import sys
from typing import Any, List, NoReturn, Optional, Sequence

from t2t_guard import __version__
from t2t_guard.auditor.request import GROUPS, OUTPUT, WHAT, Request
from t2t_guard.errors import AuditError
from t2t_guard.formatting import printable

_COULD_NOT_RUN, _INTERRUPTED = 2, 130
_FLAGS = [field for field in dataclasses.fields(Request) if field.metadata]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise AuditError(f"{message}; see t2t-audit --help")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="t2t-audit",
        usage="t2t-audit (--data_dir DIR | PATH ...) [flags]",
        description="Finds -1 padding leaks, other bad token ids and damaged records in TFRecord files.",
        epilog="Exit status: 0 clean, 1 faulty, 2 could not run, 3 not all was checked.",
        allow_abbrev=False,
    )
    groups = {title: parser.add_argument_group(title) for title in GROUPS}

    def add(name: str, group: str, help: str, how: Any) -> None:
        groups[group].add_argument(f"--{name}", help=help, default=None, **how)
        if "_" in name:
            groups[group].add_argument(f"--{name.replace('_', '-')}", dest=name, help=argparse.SUPPRESS, **how)

    groups[WHAT].add_argument("paths", nargs="*", metavar="PATH", help="files, globs, directories or URLs")
    add("data_dir", WHAT, "a directory or URL, searched with its subfolders", {"metavar": "DIR", "action": "append"})
    for field in _FLAGS:
        add(field.name, **field.metadata)
    add("show", OUTPUT, "print one record, decoded, with its bad ids marked", {"metavar": "FILE:RECORD"})
    parser.add_argument("--version", action="version", version=f"t2t-audit {__version__}")
    return parser


def main(argv: Optional[Sequence[str]] = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        return _run(argv)
    except AuditError as error:
        cause = str(error)
    except MemoryError:
        cause = "out of memory; try --workers 1"
    except OSError as error:
        cause = str(error)
    except KeyboardInterrupt:
        print("t2t-audit: interrupted", file=sys.stderr, flush=True)
        os._exit(_INTERRUPTED)  # Without waiting for libraries' threads.
    print(f"t2t-audit: error: {printable(cause)}", file=sys.stderr)
    return _COULD_NOT_RUN


def _run(argv: Optional[Sequence[str]]) -> int:
    args, unknown = _parser().parse_known_intermixed_args(argv)
    paths: List[str] = [*(args.data_dir or ()), *args.paths]
    given = {field.name: getattr(args, field.name) for field in _FLAGS if getattr(args, field.name) is not None}
    request = Request(paths, runner_args=unknown, **{**given, "json": None if args.json == "-" else args.json})
    if unknown and not args.runner:
        raise AuditError(f"unknown flag {unknown[0]}; see t2t-audit --help")

    from t2t_guard.api import load_problem
    from t2t_guard.auditor.output import terminal
    from t2t_guard.auditor.output.files import as_json
    from t2t_guard.auditor.results.report import EXIT_CODES
    from t2t_guard.auditor.stages import run_audit

    if args.show is not None:
        if args.json or args.html or args.repair_dir or args.runner:
            raise AuditError("--show prints one record, and takes no --json, --html, --repair_dir or --runner")
        from t2t_guard.auditor.output.show import show_record

        return EXIT_CODES[show_record(args.show, paths, request, load_problem, sys.stdout)]
    with terminal.progress_bar(sys.stderr) as on_progress:
        report = run_audit(request, load_problem, on_progress)
    try:
        if args.json == "-":
            sys.stdout.write(as_json(report))
        else:
            list_all = args.max_findings is not None and args.json is None and args.html is None
            terminal.print_report(report, sys.stdout, len(report.findings) if list_all else None)
        sys.stdout.flush()
    except BrokenPipeError:  # As under `| head`. The verdict still stands.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return EXIT_CODES[report.status]
