"""False alarms and misses of the checks for ids that are in range and still wrong. See docs/wrong-ids.md."""

import contextlib
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path
from random import Random
from typing import Dict, Iterator, List, Sequence, Tuple

from benchmarks.evaluation import cost, real_files, writers
from benchmarks.evaluation.datasets import Dataset, kinds_found, write_records
from benchmarks.evaluation.odd_shards import odd_shard_trials
from benchmarks.evaluation.recipes.run import meet_targets, run_recipes
from benchmarks.evaluation.shapes import SHAPES
from benchmarks.evaluation.texts import load_texts
from benchmarks.evaluation.writers import Writer
from benchmarks.timing import python_of
from t2t_guard import audit
from t2t_guard.vocab import read_vocabulary
from tests.support.bare_bpe import as_tiktoken, with_merges, without_merges

# The signs and thresholds were chosen by what these vocabularies make of ids. The others are held out.
TUNED_ON = ("gpt2", "roberta", "t5", "bert-uncased", "bert-cased", "bert-multilingual", "wmt")
KINDS = {
    *("length_mismatch", "nothing_to_learn", "empty_sequence", "mixed_lengths", "vocab_mismatch", "missing_eos"),
    *("masked_eos", "repeated_bos", "inner_padding", "unknown_flood", "reserved_ids_are_words", "wrong_width"),
    *("misaligned_labels", "loss_on_padding", "truncated_targets", "missing_bos", "identical_pair"),
}
_PARAGRAPHS = 120
_READ_WRONGLY = ("documents", "windows")  # With special ids, and with none.
_UNCOVERED = 0.05  # With more unknown tokens than this, a tokenizer cannot write good data from a text.
_TARGET = 0.95


def main() -> int:
    texts = load_texts()
    with tempfile.TemporaryDirectory() as name, contextlib.closing(writers.Subwords(python_of("tf222"))) as subwords:
        root = Path(name)
        by_name, rebuilt = _make_writers(root, texts, subwords)
        datasets = [dataset for writer in by_name.values() for dataset in _write(root / "data", writer, texts)]
        trials = [
            *run_recipes(by_name, texts, root / "recipes"),
            *odd_shard_trials(by_name, texts["prose"], root / "odd"),
        ]
        results = [
            meet_targets(trials, TUNED_ON),
            _false_alarms(by_name, datasets),
            _false_alarms_on_real_files(by_name),
            _wrong_pairs(by_name, datasets),
            _bare_files(by_name, datasets, root),
            _rebuilt(rebuilt, datasets),
            cost.is_within_limits(by_name, datasets, root),
        ]
    return int(not all(results))


def _make_writers(
    root: Path, texts: Dict[str, List[str]], subwords: writers.Subwords
) -> Tuple[Dict[str, Writer], Dict[str, Writer]]:
    """With the second version of each that is built here, from 10% more text."""
    corpus = [paragraph for paragraphs in texts.values() for paragraph in paragraphs]
    Random(0).shuffle(corpus)
    made = [writers.published(name, root) for name in writers.PUBLISHED]
    if real_files.WMT_VOCABULARY.exists():
        made.append(subwords.writer("wmt", real_files.WMT_VOCABULARY))
    made += [writers.built(name, corpus[: len(corpus) * 10 // 11], root / name, subwords) for name in writers.BUILT]
    rebuilt = {name: writers.built(name, corpus, root / f"{name}-again", subwords) for name in writers.BUILT}
    return {writer.name: writer for writer in made}, rebuilt


def _write(root: Path, writer: Writer, texts: Dict[str, List[str]]) -> Iterator[Dataset]:
    for text, every in texts.items():
        paragraphs = Random(1).sample(every, _PARAGRAPHS)
        ids = [id_ for paragraph in paragraphs for id_ in writer.encode(paragraph)]
        for shape, make in SHAPES.items():
            records = make(writer, paragraphs, Random(2))
            if records:
                path = write_records(root / writer.name / text / shape, records)
                highest = max(max(values, default=0) for record in records for values in record.values())
                yield Dataset(writer.name, text, shape, path, highest, ids.count(writer.unknown) / len(ids))


def _false_alarms(by_name: Dict[str, Writer], datasets: Sequence[Dataset]) -> bool:
    found = {}
    for writer in by_name.values():
        found.update(kinds_found([dataset for dataset in datasets if dataset.writer == writer.name], writer.path))
    good = {dataset: kinds for dataset, kinds in found.items() if dataset.unknown_share <= _UNCOVERED}
    alarms = {dataset: kinds for dataset, kinds in good.items() if kinds}
    print(f"\nGood sets: {len(alarms)} of {len(good):,} have a finding, with {len(by_name)} tokenizers")
    for dataset, kinds in alarms.items():
        print(f"  {dataset.writer}, {dataset.text}, {dataset.shape}: {', '.join(sorted(kinds))}")
    uncovered = [dataset for dataset in found if dataset not in good]
    counts = Counter(kind for dataset in uncovered for kind in found[dataset])
    print(f"Sets of text that their tokenizer does not cover: {len(uncovered)}; findings: {dict(counts)}")
    for writer, text, share in sorted({(each.writer, each.text, each.unknown_share) for each in uncovered}):
        print(f"  {writer}, {text}: {share:.0%} unknown")
    return not alarms


def _false_alarms_on_real_files(by_name: Dict[str, Writer]) -> bool:
    reports = {path: audit(str(path), **bound) for path, bound in real_files.good_files(by_name)}
    alarms = {path: KINDS & set(report.counts) for path, report in reports.items() if KINDS & set(report.counts)}
    unread = [path for path, report in reports.items() if not report.records]
    print(f"\nGood real files: {len(alarms)} of {len(reports) - len(unread)} have a finding")
    for path, kinds in alarms.items():
        print(f"  {path.relative_to(real_files.SHARED)}: {', '.join(sorted(kinds))}")
    for path in unread:
        print(f"  {path.relative_to(real_files.SHARED)}: not read")
    return not alarms


def _wrong_pairs(by_name: Dict[str, Writer], datasets: Sequence[Dataset]) -> bool:
    print("\nWrong pairs whose ids stay in range, by the vocabulary that reads them")
    found, errors, pairs = Counter(), Counter(), Counter()
    for reader in by_name.values():
        others = [each for each in datasets if each.writer != reader.name and each.shape in _READ_WRONGLY]
        missed, count, as_error = _missed(others, reader)
        group = "tuned on" if reader.name in TUNED_ON else "held out"
        found[group] += count - len(missed)
        errors[group] += as_error
        pairs[group] += count
        print(f"  {reader.name:24}{reader.family:15}{group:10}{count - len(missed):4} of {count:3}  {_list(missed)}")
    for group, count in pairs.items():
        share = f"{found[group]:,} of {count:,} ({found[group] / count:.1%})"
        print(f"Found, {group}: {share}; as an error: {errors[group]:,}")
    return found["held out"] >= _TARGET * pairs["held out"]


def _bare_files(by_name: Dict[str, Writer], datasets: Sequence[Dataset], root: Path) -> bool:
    print("\nRead from a vocab.json with or without its merges, or from tiktoken's ranks")
    has_alarms = False
    forms = {"roberta": with_merges, "gpt2": as_tiktoken, **dict.fromkeys(("smollm2", "whisper"), without_merges)}
    for name, write in forms.items():
        (root / f"{name}-bare").mkdir()
        path = write(by_name[name].path, root / f"{name}-bare")
        for settings in by_name[name].path.parent.glob("*token*_*.json") if write is not as_tiktoken else ():
            shutil.copy(settings, Path(path).parent)
        reader = by_name[name]._replace(path=Path(path), size=read_vocabulary(path).size)
        own = kinds_found([each for each in datasets if each.writer == name], reader.path)
        alarms = [dataset for dataset, kinds in own.items() if kinds]
        others = [each for each in datasets if each.writer != name and each.shape in _READ_WRONGLY]
        missed, count, as_error = _missed(others, reader)
        found = f"{count - len(missed)} of {count} wrong sets found, {as_error} as an error"
        print(f"  {name:24}{len(alarms)} of {len(own)} good sets have a finding; {found}")
        has_alarms |= bool(alarms)
    return not has_alarms


def _rebuilt(rebuilt: Dict[str, Writer], datasets: Sequence[Dataset]) -> bool:
    print("\nRead with the same vocabulary, rebuilt from 10% more text")
    is_found = True
    for name, reader in rebuilt.items():
        missed, count, as_error = _missed(
            [each for each in datasets if each.writer == name and each.shape in _READ_WRONGLY], reader
        )
        print(f"  {name:24}{count - len(missed):4} of {count:3}, {as_error} as an error  {_list(missed)}")
        is_found &= not missed
    return is_found


def _missed(datasets: Sequence[Dataset], reader: Writer) -> Tuple[List[Dataset], int, int]:
    """With the number of those that stay in range, and of those that get an error."""
    in_range = [dataset for dataset in datasets if dataset.highest < reader.size]
    found = kinds_found(in_range, reader.path) if in_range else {}
    errors = sum(kinds.get("vocab_mismatch") == "error" for kinds in found.values())
    return [dataset for dataset, kinds in found.items() if "vocab_mismatch" not in kinds], len(in_range), errors


def _list(missed: Sequence[Dataset]) -> str:
    names = ", ".join(f"{dataset.writer}'s {dataset.text} {dataset.shape}" for dataset in missed)
    return names and f"missed: {names}"


if __name__ == "__main__":
    sys.exit(main())
