"""The hook on `generate_data`: refuse a bad sample before it is written, and write the manifest."""

import contextlib
import inspect
import itertools
import os
import re
from typing import Any, Callable, Dict, Iterable, Iterator, List, Optional, Set, Tuple

import tensorflow.compat.v1 as tf
from tensor2tensor.data_generators import generator_utils

from t2t_guard.errors import BadIdError
from t2t_guard.rules import PREFIX, IdRule
from t2t_guard.t2t import bounds, dataset_name, manifest_files, messages, shard_audit
from t2t_guard.t2t.patching import intercepted
from t2t_guard.t2t.sample_checker import Sample, SampleChecker
from t2t_guard.t2t.samples import SourceTracker
from t2t_guard.t2t.state import name_of, state_of, subtasks

_UNSHUFFLED = generator_utils.UNSHUFFLED_SUFFIX
_INCOMPLETE = ".incomplete"
_NUMBERED = re.compile(r"-\d{5}-of-\d{5}")


def around_generate_data(problem: Any, generate_data: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    arguments = {**dict(zip(("data_dir", "tmp_dir", "task_id"), args)), **kwargs}
    state = state_of(problem)
    state.data_dir = os.fspath(arguments["data_dir"])
    if subtasks(problem):  # Each is guarded, and has its own shards and manifest.
        return generate_data(*args, **kwargs)
    task_id = arguments.get("task_id")
    is_task = task_id is not None and task_id >= 0
    run = _Run(problem, state.data_dir, is_one_task_of_many=is_task)
    state.source = SourceTracker()
    try:
        with intercepted(generator_utils, "generate_files", run.write):
            result = generate_data(*args, **kwargs)
        run.finish()
    except BadIdError as error:
        _remove({*run.started, *run.written()})  # A rerun would take a finished split as done.
        unit = "task" if is_task else "run"
        raise BadIdError(f"{error} This {unit}'s shards were removed. {run.advice()}") from None
    finally:
        state.source = None
        _remove(path + _INCOMPLETE for path in run.started)  # Training's glob may match them.
    return result


def around_generate_samples(problem: Any, generate_samples: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    samples, source = generate_samples(*args, **kwargs), state_of(problem).source
    return source.watch(samples) if source else samples


class _Run:
    """Shards go by their final path throughout, whatever suffix they have while being written."""

    def __init__(self, problem: Any, data_dir: str, is_one_task_of_many: bool) -> None:
        self._problem, self._data_dir, self._is_one_task_of_many = problem, data_dir, is_one_task_of_many
        self._shard_name = re.compile(rf"{re.escape(problem.dataset_filename())}-(train|dev|test)")
        self._before = self._listing()
        self.started: Set[str] = set()
        self._checked: Dict[str, Dict[str, IdRule]] = {}  # By which rules. The vocabulary may change later.
        self._skipped: List[str] = []
        self._checker: Optional[SampleChecker] = None

    def finish(self) -> None:
        written = self.written()
        if self._skipped:
            messages.warn(
                f"tensor2tensor skipped generation because {self._skipped[0]!r} exists. The existing shards "
                f"were not checked, and may predate the vocabulary. Check them with: "
                f"{messages.audit_command(self._problem)}"
            )
        elif not written:
            messages.warn(f"problem {name_of(self._problem)} wrote no shards of its own, so none were checked.")
        if not written:
            return
        stored = self._rules()
        checker = self._new_checker(stored)
        counts = {
            os.path.basename(path): _count(path) if self._checked.get(path) == stored.rules else _recheck(path, checker)
            for path in written
        }
        if bounds.has_own_preprocessing(self._problem):
            stored = _without_computed_features(stored, written)
        manifest_files.write_after_generation(self._data_dir, self._problem.dataset_filename(), stored, counts)
        shard_audit.log_warnings(self._problem, written)

    def advice(self) -> str:
        """After a bad id. The user of a built-in problem cannot edit its generator."""
        bad = self._checker.last_bad if self._checker else None
        if bad is None or not dataset_name.has_stock_generator(self._problem):
            return "Fix the generator and run again."
        start = "The generator is tensor2tensor's own, so train on a subclass that has TokenGuardMixin and"
        if bad.highest < bad.vocab_size:
            return f'{start} leaves such samples out: on_bad_id = "drop"'
        return (
            f"{start} a larger table: def hparams(self, defaults, model_hparams): "
            f"super().hparams(defaults, model_hparams); defaults.vocab_size[{bad.feature!r}] = {bad.highest + 1}"
        )

    def write(self, generate_files: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(generate_files).bind(*args, **kwargs)
        paths = list(call.arguments["output_filenames"])
        if not paths or not self._shard_name.match(os.path.basename(_final(paths[0]))):
            return generate_files(*args, **kwargs)  # Another problem's shards, under other bounds.
        existing = generator_utils.outputs_exist(paths)
        if existing:
            self._skipped.append(os.path.basename(existing))
            return generate_files(*args, **kwargs)
        self.started.update(paths)
        samples = (sample for sample in call.arguments["generator"] if sample is not None)
        wanted = itertools.islice(samples, call.arguments.get("max_cases") or None)
        call.arguments["generator"] = self._checked_samples(wanted, paths)
        return generate_files(*call.args, **call.kwargs)

    def _checked_samples(self, samples: Iterator[Sample], paths: List[str]) -> Iterable[Sample]:
        first = list(itertools.islice(samples, 1))  # Asking for it is what builds the vocabulary.
        samples = itertools.chain(first, samples)
        try:
            stored = bounds.stored_rules(self._problem)
        except Exception:  # The vocabulary may be written last. `finish` asks again, and reads these back.
            yield from samples
            return
        splits = sorted({self._shard_name.findall(os.path.basename(_final(path)))[0] for path in paths})
        label = os.path.basename(_final(paths[0])) if self._is_one_task_of_many else " and ".join(splits[::-1])
        yield from self._new_checker(stored).filter(samples, state_of(self._problem).source, label)
        self._checked.update(dict.fromkeys(map(self._in_data_dir, paths), stored.rules))

    def _rules(self) -> bounds.StoredRules:
        try:
            return bounds.stored_rules(self._problem)
        except Exception as error:
            raise ValueError(
                f"{PREFIX}the shards of problem {name_of(self._problem)} were written but not checked, because "
                f"get_hparams() fails with the default hparams, so its bounds are unknown: {error!r}"
            ) from error

    def _new_checker(self, stored: bounds.StoredRules) -> SampleChecker:
        if stored.rules:
            messages.log_bounds(stored.rules)
        elif bounds.rules_in_force(self._problem):
            messages.warn_once(f"problem {name_of(self._problem)} stores no ids, so generation checks none.")
        else:
            messages.report_nothing_to_guard(self._problem, "no feature holds ids")
        self._checker = SampleChecker(self._problem, stored)
        return self._checker

    def written(self) -> List[str]:
        """The finished shards of this run. Some problems write theirs without `generate_files`."""
        changed = {path for path, stamp in self._listing().items() if self._before.get(path) != stamp}
        ours = {self._in_data_dir(path) for path in self.started}
        if not self._is_one_task_of_many:  # Else the others are writing to the same folder.
            ours.update(path for path in changed if _NUMBERED.search(os.path.basename(path)))
        return sorted(changed & ours)

    def _listing(self) -> Dict[str, Tuple[int, int]]:
        names = tf.io.gfile.listdir(self._data_dir) if tf.io.gfile.isdir(self._data_dir) else []
        shards = (name for name in names if self._shard_name.match(name) and not name.endswith(_INCOMPLETE))
        stamps = {path: _stamp(path) for path in map(self._in_data_dir, shards)}
        return {path: stamp for path, stamp in stamps.items() if stamp}

    def _in_data_dir(self, path: str) -> str:
        return os.path.join(self._data_dir, os.path.basename(_final(path)))


def _final(path: str) -> str:
    return path.replace(_UNSHUFFLED, "")


def _remove(paths: Iterable[str]) -> None:
    for path in paths:
        if tf.io.gfile.exists(path):
            tf.io.gfile.remove(path)


def _stamp(path: str) -> Optional[Tuple[int, int]]:
    """A file's size and time, which TensorFlow rounds to seconds. None for a folder, or if it has gone."""
    with contextlib.suppress(tf.errors.NotFoundError):
        stat = tf.io.gfile.stat(path)
        if not stat.is_directory:
            return stat.length, os.stat(path).st_mtime_ns if os.path.exists(path) else stat.mtime_nsec
    return None


def _count(path: str) -> int:
    """Read from the file, because packing changes the count after the samples were seen."""
    return sum(1 for _ in tf.io.tf_record_iterator(path))


def _without_computed_features(stored: bounds.StoredRules, paths: List[str]) -> bounds.StoredRules:
    """The auditor would report a feature of the manifest that is never stored as missing."""
    firsts = [record for path in paths for record in itertools.islice(tf.io.tf_record_iterator(path), 1)]
    present = {name for record in firsts for name in tf.train.Example.FromString(record).features.feature}
    if not present:
        return stored
    return stored._replace(
        rules={name: rule for name, rule in stored.rules.items() if name in present},
        vocab_files={name: path for name, path in stored.vocab_files.items() if name in present},
    )


def _recheck(path: str, checker: SampleChecker) -> int:
    count = 0
    for count, record in enumerate(tf.io.tf_record_iterator(path), 1):
        features = tf.train.Example.FromString(record).features.feature
        kinds = {name: feature.WhichOneof("kind") for name, feature in features.items()}
        bad = checker.find_bad_id({k: list(getattr(features[k], kind).value) for k, kind in kinds.items() if kind})
        if bad:
            raise BadIdError(f"{PREFIX}{bad.text} It is in record {count - 1} of {os.path.basename(path)}.")
    return count
