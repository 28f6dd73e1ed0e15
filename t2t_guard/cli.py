"""`t2t-audit`. Only this module exits."""

import argparse
import os
import sys
from typing import Any, List, NoReturn, Optional, Sequence

from t2t_guard import __version__
from t2t_guard.errors import AuditError
from t2t_guard.formatting import printable

_COULD_NOT_RUN, _INTERRUPTED = 2, 130
_RULE_FLAGS = ("problem", "t2t_usr_dir", "load_problem", "vocab_size", "vocab_file", "features", "allow")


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
    group: Any = None

    def flag(name: str, metavar: Optional[str], help_: str, **settings: Any) -> None:
        settings.update({"metavar": metavar} if metavar else {"action": "store_true"})
        group.add_argument(f"--{name}", help=help_, **settings)
        if "_" in name:
            group.add_argument(f"--{name.replace('_', '-')}", dest=name, help=argparse.SUPPRESS, **settings)

    group = parser.add_argument_group("what to audit")
    group.add_argument("paths", nargs="*", metavar="PATH", help="files, globs, directories or URLs")
    flag("data_dir", "DIR", "a directory or URL, searched with its subfolders", action="append")
    flag("problem", "NAME", "only this problem's shards")
    group = parser.add_argument_group("bounds (by default from a manifest, or a vocabulary found by name)")
    flag("vocab_size", "[FEATURE=]N", "ids must be below N; repeatable", action="append")
    flag("vocab_file", "[FEATURE=]PATH", "a vocabulary, tokenizer or model config; repeatable", action="append")
    flag("features", "A,B", "exactly these are the id features")
    flag("allow", "FEATURE=VALUE", "a deliberate value, such as targets=-1; repeatable", action="append")
    flag("load_problem", None, "ask the registered --problem; imports tensor2tensor")
    flag("t2t_usr_dir", "DIR", "the same, for a problem defined in DIR")
    group = parser.add_argument_group("output")
    flag("json", "PATH", "write the report as JSON; with -, to standard output")
    flag("html", "PATH", "write the report as one page, with histograms")
    flag("show", "FILE:RECORD", "print one record, decoded, with its bad ids marked")
    flag("max_findings", "N", "how many findings are listed (default 100; 0 for all)")
    flag("strict", None, "warnings count as errors")
    group = parser.add_argument_group("repair")
    flag("repair_dir", "DIR", "write a mended copy here, and audit that; the originals are not touched")
    flag(
        "repair_mode",
        "MODE",
        "pad: leaked padding becomes 0 (default); strip: it is removed; drop: mend nothing",
    )
    flag("unknown_id", "N", "map other bad ids to N, in place of dropping their records")
    flag("force", None, "repair even if over a tenth of the records are dropped")
    group = parser.add_argument_group("where it runs")
    flag("workers", "N", "threads (default: all cores)")
    flag("runner", "NAME", "an Apache Beam runner; Beam's options follow as --option=value")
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
    if unknown and not args.runner:
        raise AuditError(f"unknown flag {unknown[0]}; see t2t-audit --help")
    rules = {name: getattr(args, name) for name in _RULE_FLAGS}
    if args.show is not None:
        if args.json or args.html or args.repair_dir or args.runner:
            raise AuditError("--show prints one record, and takes no --json, --html, --repair_dir or --runner")
        from t2t_guard.auditor.output.show import show_record

        return show_record(args.show, paths, rules, sys.stdout)

    from t2t_guard.api import audit
    from t2t_guard.auditor.output import terminal
    from t2t_guard.auditor.output.files import as_json
    from t2t_guard.auditor.results.report import EXIT_CODES

    passed_on = ("workers", "strict", "html", "repair_dir", "repair_mode", "unknown_id", "force", "runner")
    with terminal.progress_bar(sys.stderr) as on_progress:
        report = audit(
            paths,
            max_findings=100 if args.max_findings is None else args.max_findings,
            json=None if args.json == "-" else args.json,
            runner_args=unknown,
            _on_progress=on_progress,
            **rules,
            **{name: getattr(args, name) for name in passed_on},
        )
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
