"""`t2t-guard`: runs a stock tensor2tensor command with every registered problem guarded."""

import contextlib
import importlib
import re
import sys
from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

from t2t_guard import __version__
from t2t_guard.errors import AuditError, BadIdError
from t2t_guard.formatting import plural, printable
from t2t_guard.rules import PREFIX, IdRule, describe_bad_id, guards_enabled, is_bad
from t2t_guard.storage import basename
from t2t_guard.t2t import compat
from t2t_guard.t2t.mixin import guard_instance
from t2t_guard.t2t.patching import intercepted
from t2t_guard.t2t.state import name_of, state_of, subtasks

_TOOLS = {
    "datagen": "tensor2tensor.bin.t2t_datagen",
    "trainer": "tensor2tensor.bin.t2t_trainer",
    "decoder": "tensor2tensor.bin.t2t_decoder",
    "exporter": "tensor2tensor.serving.export",
}
_USAGE = f"""usage: t2t-guard {"|".join(_TOOLS)} [the flags of t2t-datagen, t2t-trainer, ...]

Runs the stock tool with its problem guarded. If a guard stops it, the data is audited for the
shard and record. Exit status: the tool's own; 1 if a guard stopped it; 2 if it could not start."""
_STOPPED, _COULD_NOT_START = 1, 2
_LISTED_RECORDS = 5


def main(argv: Optional[Sequence[str]] = None) -> int:
    tool, *flags = (sys.argv[1:] if argv is None else argv) or [""]
    if tool in ("-h", "--help", "--version"):
        print(f"t2t-guard {__version__}" if tool == "--version" else _USAGE)
        return 0
    if tool not in _TOOLS:
        _say(f"t2t-guard: there is no tool {tool!r}.\n{_USAGE}" if tool else _USAGE)
        return _COULD_NOT_START
    try:
        compat.prepare_t2t()
        if not compat.models_can_run():
            raise ImportError("tensor2tensor's commands need TensorFlow 1.15 to 2.15, with its Estimator")
        stock_main = importlib.import_module(_TOOLS[tool]).main
    except ImportError as error:
        _say(f"t2t-guard: cannot start t2t-{tool}: {error}. See docs/tensor2tensor.md for the tested stacks.")
        return _COULD_NOT_START
    return _run(stock_main, [f"t2t-{tool}", *flags])


def _run(stock_main: Callable[..., Any], argv: List[str]) -> int:
    import tensorflow.compat.v1 as tf

    from t2t_guard.t2t import messages
    from t2t_guard.t2t.dataset_name import MissingDataError
    from t2t_guard.t2t.vocabulary_check import WrongVocabularyError

    problems: List[Any] = []
    tf.logging.set_verbosity(tf.logging.INFO)
    try:
        with _guarding_every_problem(problems):
            tf.app.run(stock_main, argv)  # Ends in sys.exit.
    except (BadIdError, MissingDataError, WrongVocabularyError, tf.errors.OpError) as error:
        message = _guard_message(str(error))
        if message is None:
            raise
        _say(f"\n{message}")
        if messages.FIND_THE_RECORDS in message and problems:
            split = re.search(messages.READING_SPLIT.format(r"(\w+)"), message)
            _list_bad_records(problems[0], split[1] if split else None)
        return _STOPPED
    return 0


def _guarding_every_problem(problems: List[Any]) -> contextlib.ExitStack:
    from tensor2tensor.utils import registry

    def guarded_problem(create: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        problem = guard_instance(create(*args, **kwargs))
        if not problems:  # Decoding makes another for every line that it logs.
            problems.append(problem)
        return problem

    patches = contextlib.ExitStack()
    if guards_enabled():
        patches.enter_context(intercepted(registry, "problem", guarded_problem, all_threads=True))
        decoding = sys.modules.get("tensor2tensor.utils.decoding")
        if decoding:
            for name in ("_decode_input_tensor_to_features_dict", "_interactive_input_tensor_to_features_dict"):
                patches.enter_context(intercepted(decoding, name, _check_decoder_inputs))
    return patches


def _check_decoder_inputs(to_features: Callable[..., Any], example: Any, hparams: Any, *args: Any) -> Any:
    """Covers the ids that pass no encoder: the prompt's `it=label`, and `multiproblem_task_id`."""
    from t2t_guard.t2t import bounds, pipelines

    rules = bounds.rules_in_force(hparams.problem)
    rule = rules.get("inputs" if "inputs" in hparams.problem_hparams.modality else "targets")
    advice = "It came from the decoder's input or its flags."
    return pipelines.check_features(to_features(example, hparams, *args), {"inputs": rule} if rule else {}, advice)


def _guard_message(text: str) -> Optional[str]:
    """Our line, out of the pages that TensorFlow wraps around it."""
    found = re.search(rf"assertion failed: \[({PREFIX}.*)\]$|({PREFIX}.*)$", text, re.MULTILINE)
    return found and (found[1] or found[2])


def _list_bad_records(problem: Any, split: Optional[str] = None) -> None:
    """Those of `split` come first."""
    from t2t_guard.t2t import bounds
    from t2t_guard.t2t.shard_audit import audit_shards

    lines: List[Tuple[bool, str]] = []
    count, all_checked = 0, True
    for task in subtasks(problem) or [problem]:
        state_of(task).learn(state_of(problem).model_hparams, state_of(problem).data_dir)
        rules, split_prefix = bounds.stored_rules(task).rules, f"{task.dataset_filename()}-{split}"
        try:
            report = audit_shards(task, rules)
        except AuditError as error:
            _say(f"{PREFIX}the audit of problem {name_of(task)} could not run: {error}")
            return
        count += report.bad_records
        for gap in report.unchecked[:1]:
            all_checked = False
            _say(printable(f"{PREFIX}the audit was incomplete: {gap.file or gap.feature}: {gap.reason}."))
        # The report lists only so many findings, and other splits may have taken them all.
        first = [file.path for file in report.files if file.bad_records and split_prefix in basename(file.path)][:1]
        if first and not any(finding.file == first[0] for finding in report.findings):
            report = audit_shards(task, rules, first)
        lines += [
            (split_prefix not in basename(finding.file), _describe(finding, rules))
            for finding in report.findings
            if finding.severity == "error" and finding.record is not None
        ]
    if not lines:
        so = ", so the bad id comes from preprocessing" if all_checked else ""
        _say(f"{PREFIX}the audit found no bad record{so}.")
        return
    _say(f"{PREFIX}the audit found {plural(count, 'bad record')}, starting with:")
    for _, line in sorted(lines, key=lambda line: line[0])[:_LISTED_RECORDS]:
        _say(printable(line))


def _describe(finding: Any, rules: Dict[str, IdRule]) -> str:
    """The finding's own message would cite --vocab_size, which is only how the audit was given the bound."""
    rule, message = rules.get(finding.feature), finding.message
    if rule and None not in (finding.position, finding.value) and is_bad(finding.value, rule):
        message = describe_bad_id(finding.feature, [finding.position], finding.value, rule)
    return f"  {finding.file} record {finding.record}: {message}"


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    sys.exit(main())
