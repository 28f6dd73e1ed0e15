"""Sets three sizes side by side: the data's largest id, the vocabulary, and the model's table."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Dict, Iterator, List, NamedTuple, Optional, Tuple

from t2t_guard import storage
from t2t_guard.auditor.plan.planner import MAX_COMPANION_BYTES, DatasetPlan
from t2t_guard.auditor.plan.sources import Vocabularies
from t2t_guard.auditor.results.kinds import WARNING, Fault
from t2t_guard.auditor.results.report import Unchecked
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.auditor.verdict.shards import changed_vocabularies
from t2t_guard.auditor.verdict.unchecked import features_with_ids, why_no_table
from t2t_guard.auditor.verdict.wording import Located, Remark
from t2t_guard.formatting import flag, listed
from t2t_guard.manifest import vocabulary_hash
from t2t_guard.schema import roles
from t2t_guard.schema.feature import Feature, Source
from t2t_guard.vocab import Vocabulary

if TYPE_CHECKING:  # An audit without a checkpoint should not pay for importing its readers.
    from t2t_guard.checkpoints import Table
    from t2t_guard.checkpoints.t2t_run import T2TRun
    from t2t_guard.schema.tables import Checkpoint

_CAUSE = "wrong_checkpoint"
_MOST_RENAMED_SHARE = 0.1  # People rename unused tokens.


class _Sizes(NamedTuple):
    """Of the features that share a table and a vocabulary."""

    features: Tuple[str, ...]
    largest_id: int
    bound: int
    table: Table
    vocab_size: Optional[int]
    vocab_source: Optional[str]

    def __str__(self) -> str:
        vocabulary = f"; {self.vocab_source} gives {self.vocab_size:,} ids" if self.vocab_size else ""
        return (
            f"The largest id in {listed(self.features)} is {self.largest_id:,}{vocabulary}; "
            f"the table has {self.table.rows:,} rows ({self.table.name})."
        )


def check_tables(result: DatasetResult, vocabularies: Vocabularies) -> Iterator[Remark]:
    checkpoint = result.plan.known.checkpoint
    if checkpoint is None:
        return
    yield from _unchecked_against(checkpoint, result)
    if result.plan.options.checkpoint is None:  # A --vocab_file is not compared with itself.
        return
    for sizes, fault in _comparisons(checkpoint, result, vocabularies):
        if fault:
            name = max(sizes.features, key=lambda name: result.features[name].high)
            holding = ((shard.path, scan.tally.features.get(name)) for shard, scan in result.scans)
            path = next(path for path, stats in holding if stats and stats.ids and stats.high >= sizes.largest_id)
            yield Located.at(result.plan, path, fault, name)
        elif sizes.vocab_size and sizes.vocab_size < sizes.table.rows and not sizes.table.is_output_layer:
            yield f"{sizes} Spare rows are normal, but make sure that this is the model's own vocabulary."
    unlimited = [name for name, one in features_with_ids(result) if one.role == roles.TOKEN and not one.length_origin]
    if unlimited and not checkpoint.model.takes_any_length:
        yield (
            f"No longest length was found in {checkpoint.model.source}, so the length of {listed(unlimited)} "
            "was not checked. If the model has one, pass --max_length N"
        )


def _unchecked_against(checkpoint: Checkpoint, result: DatasetResult) -> Iterator[Unchecked]:
    from t2t_guard.checkpoints.positions import MAX_UNUSED_ROWS

    label = result.plan.dataset.label
    for name, bound in features_with_ids(result):
        is_words = bound.role == roles.role_of(name) == roles.TOKEN
        if is_words and bound.size and not bound.table and name not in result.plan.options.features_with_bounds:
            why, remedy = why_no_table(checkpoint, bound)
            reason = f"{name} in {label} was checked against {bound.source} only: {why}"
            yield Unchecked(feature=name, reason=reason, flag=remedy)
        positions, rule = checkpoint.positions_for(name, bound.role, bound.table), result.plan.rule_for(name)
        is_from_table = rule and rule.max_length and bound.length_is_error and not bound.length_is_from(Source.FLAG)
        is_in_doubt, longest = is_from_table and positions and not positions.is_exact, result.features[name].max_length
        if is_in_doubt and positions and 0 <= positions.max_length - longest < MAX_UNUSED_ROWS:
            reason = (
                f"{name} in {label} has up to {longest:,} ids, and {positions.name} has {positions.max_length:,} rows; "
                f"some models leave {MAX_UNUSED_ROWS} of those unused, and only its model_type would tell"
            )
            yield Unchecked(feature=name, reason=reason, flag=flag("max_length", f"{name}=N"))


def _comparisons(
    checkpoint: Checkpoint, result: DatasetResult, vocabularies: Vocabularies
) -> Iterator[Tuple[_Sizes, Optional[Fault]]]:
    groups: Dict[Tuple[Table, Optional[int], Optional[str]], List[str]] = defaultdict(list)
    for name, bound in features_with_ids(result):
        if bound.table and not (bound.holds_classes and bound.table.holds_words):
            groups[(bound.table, *_vocabulary_size(result, bound, vocabularies))].append(name)
    for key, names in groups.items():
        bound = result.plan.schema.ids[names[0]]
        sizes = _Sizes(tuple(names), _largest_id(result, names), bound.size or 0, *key)
        if checkpoint.model.t2t:
            fault = _t2t_fault(sizes, checkpoint.model.t2t, result.plan, bound.vocabulary)
        else:
            beside = vocabularies.try_to_read(checkpoint.tokenizer_for(names[0], bound.role, bound.table))
            fault = _size_fault(sizes) or _other_tokenizer(sizes, vocabularies.try_to_read(bound.vocabulary), beside)
        yield sizes, fault


def _largest_id(result: DatasetResult, names: List[str]) -> int:
    """An allowed id past the table, such as a model's image token, hides the largest of the others."""
    highs = ((result.features[name].high, result.plan.schema.ids[name].allow) for name in names)
    return max((high for high, allowed in highs if high not in allowed), default=0)


def _vocabulary_size(
    result: DatasetResult, bound: Feature, vocabularies: Vocabularies
) -> Tuple[Optional[int], Optional[str]]:
    """What a flag, the Problem or the manifest gives; but the file's own size if it has changed since the manifest."""
    vocabulary = vocabularies.try_to_read(bound.vocabulary)
    if vocabulary and vocabulary.doubt:
        return None, None
    if vocabulary and vocabulary.can_decode and (bound.size_without_model is None or changed_vocabularies(result.plan)):
        return vocabulary.size, vocabulary.source
    return bound.size_without_model or (None, None)


def _size_fault(sizes: _Sizes) -> Optional[Fault]:
    rows, vocab_size = sizes.table.rows, sizes.vocab_size
    if vocab_size is None:
        return None
    fix = f"Give the table {vocab_size:,} rows"
    fix += ", as resize_token_embeddings does, or use the model's own tokenizer." if sizes.table.holds_words else "."
    if vocab_size > rows and sizes.largest_id >= rows:
        return Fault("table_mismatch", f"{sizes} {fix}", _CAUSE)
    if vocab_size > rows and sizes.table.holds_words and not sizes.table.is_output_layer:
        risk = "No stored id is past the table, but a collator or new text may add one."
        return Fault("table_mismatch", f"{sizes} {risk} {fix}", severity=WARNING)
    return _unwritten_id(sizes)


def _unwritten_id(sizes: _Sizes) -> Optional[Fault]:
    is_within_bound = sizes.largest_id < sizes.bound
    if sizes.vocab_size and sizes.vocab_size <= sizes.largest_id and is_within_bound:
        return Fault("vocab_mismatch", f"{sizes} The table takes that id, but this vocabulary cannot have written it.")
    return None


def _other_tokenizer(sizes: _Sizes, used: Optional[Vocabulary], beside: Optional[Vocabulary]) -> Optional[Fault]:
    if not used or not beside or used is beside:
        return None
    shared = used.tokens.keys() & beside.tokens.keys()
    differing = sorted(id_ for id_ in shared if used.tokens[id_] != beside.tokens[id_])
    if len(differing) <= _MOST_RENAMED_SHARE * len(shared):
        return None
    id_ = differing[len(differing) // 2]
    message = (
        f"{sizes} But {len(differing):,} ids are other tokens in the {beside.source} beside the weights: {id_} is "
        f"{beside.tokens[id_]!r:.40} there, and {used.tokens[id_]!r:.40} here. Use the model's tokenizer."
    )
    return Fault("table_mismatch", message, severity=WARNING)


def _t2t_fault(sizes: _Sizes, run: T2TRun, plan: DatasetPlan, vocabulary: Optional[str]) -> Optional[Fault]:
    """The table's size is part of its name, so no other size restores, larger or smaller."""
    from t2t_guard.checkpoints.t2t_run import VOCABULARY_RECORD, keeps_its_ids

    recorded = run.recorded(sizes.features[0])
    digest = run.record.vocabularies.get(recorded.vocab_file or "") if run.record and recorded else None
    try:
        content = storage.read_bytes(vocabulary, MAX_COMPANION_BYTES) if vocabulary and digest else None
    except OSError:  # A missing vocabulary has its own note.
        content = None
    if content is not None and vocabulary_hash(content) == digest:  # Any other rows are the problem's own additions.
        return _unwritten_id(sizes)
    if sizes.vocab_size and not run.can_restore(sizes.vocab_size, sizes.table.rows):
        why = "tensor2tensor restores a table of that size only."
    elif content is not None and recorded and digest and not keeps_its_ids(content, digest, recorded.vocab_size):
        why = f"But {VOCABULARY_RECORD} shows that the model was trained with other words for these ids."
    else:
        return _unwritten_id(sizes)
    what = "classes" if sizes.table.holds_classes else "vocabulary"
    fix = f"Use the {what} that it was trained with, or train in a new output_dir."
    if run.problem and not plan.options.problem and not run.problem.startswith(plan.dataset.name):
        fix += f" It was trained on {run.problem:.100}; --problem limits the audit to one problem's data."
    return Fault("table_mismatch", f"{sizes} {why} {fix}", _CAUSE)
