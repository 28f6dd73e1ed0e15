"""Turns flags, from a command line or a file, into a Request."""

import argparse
import dataclasses
import os
import re
from typing import Any, Dict, Iterator, List, NoReturn, Sequence, Tuple

from t2t_guard import __version__, storage
from t2t_guard.auditor.request import GROUPS, OUTPUT, WHAT, Request
from t2t_guard.errors import AuditError

_FLAGS = [field for field in dataclasses.fields(Request) if field.metadata]
_MAX_FLAGFILE_BYTES = 2**24
_FLAG_THEN_VALUE = re.compile(r"(--[\w-]+)\s+(.*)")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise AuditError(f"{message}; see t2t-audit --help")


def parse_flags(argv: Sequence[str]) -> Tuple[Request, Any]:
    """The request, and the value of --show."""
    args, unknown = _parser().parse_known_intermixed_args(list(with_flagfiles(argv)))
    given = {field.name: getattr(args, field.name) for field in _FLAGS if getattr(args, field.name) is not None}
    return Request([*(args.data_dir or ()), *args.paths], runner_args=unknown, **given), args.show


def with_flagfile_read(request: Request) -> Request:
    """For `audit(flagfile=...)`. A keyword that is given outranks the file."""
    if not request.flagfile:
        return request
    paths = request.flagfile if isinstance(request.flagfile, (list, tuple)) else [request.flagfile]
    filed, _ = parse_flags([f"--flagfile={path}" for path in paths])
    defaults = vars(Request([]))
    if request.is_in_memory:
        del defaults["data_dir"]  # An array cannot be compared with it.
    given: Dict[str, Any] = {
        n: value for n, value in vars(request).items() if n not in defaults or value != defaults[n]
    }
    return dataclasses.replace(filed, **given)


def with_flagfiles(argv: Sequence[str], open_files: Tuple[str, ...] = ()) -> Iterator[str]:
    """Puts the flags of each --flagfile in its place."""
    arguments = iter(argv)
    for argument in arguments:
        name, has_value, path = argument.partition("=")
        if name != "--flagfile":
            yield argument
            continue
        path = os.path.expanduser(path if has_value else next(arguments, ""))
        if not path or path in open_files:
            raise AuditError(f"the flagfile {path} names itself" if path else "--flagfile needs a path")
        yield from with_flagfiles(_read_flagfile(path), (*open_files, path))


def _read_flagfile(path: str) -> List[str]:
    try:
        content = storage.read_bytes(path, _MAX_FLAGFILE_BYTES)
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        cause = storage.describe(error) if isinstance(error, OSError) else "it is not UTF-8 text"
        raise AuditError(f"cannot read the flagfile {path}: {cause}") from None
    lines = (line.strip() for line in text.splitlines())
    return [
        _FLAG_THEN_VALUE.sub(r"\1=\2", line) if _FLAG_THEN_VALUE.fullmatch(line) else line
        for line in lines
        if line and not line.startswith(("#", "//"))
    ]


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="t2t-audit",
        usage="t2t-audit (--data_dir DIR | PATH ...) [flags]",
        description="Finds -1 padding leaks, other bad token ids and damage in TFRecord files and other token stores.",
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
