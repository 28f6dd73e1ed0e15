"""One shard that was tokenized in another way than the rest."""

from pathlib import Path
from random import Random
from typing import Callable, Dict, Iterator, List

from benchmarks.evaluation.datasets import write_records
from benchmarks.evaluation.recipes.judge import GOOD, Trial
from benchmarks.evaluation.writers import Ids, Writer
from t2t_guard import audit

_RECORDS, _ODD_ONE = 10, 5
_KINDS = {
    "a shard with no EOS": "missing_eos",
    "a shard with no BOS": "missing_bos",
    "a foreign shard": "vocab_mismatch",
}


def odd_shard_trials(writers: Dict[str, Writer], texts: List[str], root: Path) -> Iterator[Trial]:
    by_size = sorted(writers.values(), key=lambda writer: writer.size)
    for writer, smaller in zip(by_size, [None, *by_size]):
        bos, eos = [] if writer.bos is None else [writer.bos], [writer.eos]
        frames = {GOOD: (bos, writer, eos), "a shard with no EOS": (bos, writer, [])}
        frames.update({"a shard with no BOS": ([], writer, eos)} if bos else {})
        frames.update({"a foreign shard": (bos, smaller, eos)} if smaller else {})
        for name, frame in frames.items():
            _write(root / writer.name / name, texts, _encoder(*frames[GOOD]), _encoder(*frame))
        report = audit([str(root / writer.name / name) for name in frames], vocab_file=str(writer.path))
        for name in frames:
            found = [one for one in report.findings if Path(one.file).parent.name == name]
            places = [(one.kind, Path(one.file).name) for one in found]
            is_right = not places if name == GOOD else (_KINDS[name], _shard_name(_ODD_ONE)) in places
            yield Trial("64 shards", writer.name, name, is_right, [f"{one.kind}: {one.message}" for one in found])


def _encoder(bos: Ids, writer: Writer, eos: Ids) -> Callable[[str], Ids]:
    return lambda text: [*bos, *writer.encode(text), *eos]


def _shard_name(shard: int) -> str:
    return f"train-{shard:05}-of-00064.tfrecord"


def _write(folder: Path, texts: List[str], usual: Callable[[str], Ids], odd: Callable[[str], Ids]) -> None:
    for shard in range(64):
        encode = odd if shard == _ODD_ONE else usual
        records = [dict.fromkeys(("input_ids", "labels"), encode(t)) for t in Random(shard).sample(texts, _RECORDS)]
        write_records(folder, records, _shard_name(shard))
