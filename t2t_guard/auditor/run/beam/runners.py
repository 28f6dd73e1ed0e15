"""Turns `--runner NAME` and the flags after it into Beam's runner and options."""

import argparse
import difflib
from typing import Any, List, NoReturn, Sequence

from apache_beam.options.pipeline_options import PipelineOptions, PortableOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.runner import create_runner

from t2t_guard.errors import AuditError

_IN_PROCESS = ("FnApiRunner", "BundleBasedDirectRunner", "PrismRunner")


def make_runner(name: str) -> Any:
    try:
        runner = create_runner(name)
    except (ValueError, AttributeError):
        raise AuditError(
            f"Beam has no runner named {name}; try DirectRunner, DataflowRunner, FlinkRunner or SparkRunner"
        ) from None
    except ImportError as error:
        raise AuditError(f"cannot load the runner {name}: {error}") from None
    # DirectRunner first tries to download and start Prism. This is the runner that it falls back on.
    return FnApiRunner() if type(runner).__name__ == "SwitchingDirectRunner" else runner


def make_pipeline_options(flags: Sequence[str]) -> Any:
    """Beam ignores flags that it does not know, and a misspelt --vocab_size would be one of them."""
    if isinstance(flags, str):
        raise AuditError(f"runner_args takes a list of flags, not {flags!r}")
    parsers: List[Any] = []
    PipelineOptions([]).get_all_options(add_extra_args_fn=parsers.append)
    parser = parsers[0]
    parser.error, parser.allow_abbrev = _refuse, False
    _, unknown = parser.parse_known_args(list(flags))
    if unknown:
        raise AuditError(_unknown_flag(unknown[0].partition("=")[0], parser))
    return PipelineOptions(list(flags))


def workers_are_local(runner: Any, options: Any) -> bool:
    environment = options.view_as(PortableOptions).environment_type
    return environment == "LOOPBACK" or (environment is None and type(runner).__name__ in _IN_PROCESS)


def _refuse(message: str) -> NoReturn:
    raise AuditError(f"{message}; Beam's options are written --option=value")


def _unknown_flag(name: str, parser: argparse.ArgumentParser) -> str:
    known = [spelling for action in parser._actions for spelling in action.option_strings]
    near = difflib.get_close_matches(name, known, 1, cutoff=0.85)
    advice = f"did you mean {near[0]}?" if near else "see t2t-audit --help"
    return f"unknown flag {name}: neither t2t-audit nor Beam has it; {advice}"
