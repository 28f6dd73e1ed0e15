"""What a repaired data_dir needs beside its shards, so that it works wherever the source did."""

import os
from typing import Dict, Iterator, List, Optional, Sequence, Set

from t2t_guard import storage
from t2t_guard.auditor.formats import file_names
from t2t_guard.auditor.output.manifests import home_among, location_from, manifest_for
from t2t_guard.auditor.plan.planner import MAX_COMPANION_BYTES, Plan
from t2t_guard.auditor.plan.sources import Vocabularies, beside
from t2t_guard.auditor.repair.counts import STORES_COUNTS, updated
from t2t_guard.auditor.repair.destination import Rewritten
from t2t_guard.auditor.repair.log import RepairLog
from t2t_guard.auditor.repair.staging import Staging
from t2t_guard.auditor.results.files import PassedOver, Why
from t2t_guard.auditor.run.tasks import DatasetResult
from t2t_guard.formatting import listed
from t2t_guard.manifest import OWN_FOLDER, manifest_name
from t2t_guard.schema.feature import Source
from t2t_guard.vocab import find_vocabulary

# They say which tokens a Hugging Face vocabulary beside them lacks.
_TOKENIZER_FILES = ("added_tokens.json", "merges.txt", "special_tokens_map.json", "tokenizer_config.json")
_NOT_COPIED = (Why.EXCLUDED, Why.OTHER_PROBLEM, Why.NOT_SEARCHED, Why.CACHE, Why.WEIGHTS, Why.TRAINING_LOG)


class Companions:
    """Call `write` once the shards have their names."""

    def __init__(self, plan: Plan, rewritten: Sequence[Rewritten], staging: Staging, log: RepairLog) -> None:
        self._plan, self._staging, self._log = plan, staging, log
        self._written: Dict[int, List[Rewritten]] = {}
        for shard in (shard for shard in rewritten if shard.job.is_kept):
            self._written.setdefault(shard.job.dataset, []).append(shard)
        self._changed = {shard.job.name for shard in rewritten if shard.is_changed}
        self._rewritten = rewritten
        self._replaced: Set[str] = set()  # Manifests, by the name that they may have had.
        self._left_out: List[str] = []

    def write(self, results: Sequence[DatasetResult], vocabularies: Vocabularies) -> Iterator[str]:
        """Yields a note if anything was left out."""
        for index, result in enumerate(results):
            self._write_manifest(result, self._written.get(index, []), vocabularies)
        self._copy_other_files()
        for result in results:
            self._copy_vocabularies(result, vocabularies)
        for alias, target in self._plan.found.aliases:
            if not self._staging.link(alias.rstrip("/"), target):
                self._left_out.append(alias)
        if self._left_out:
            yield f"The copy leaves out {listed(sorted(set(self._left_out)))}. The log says why."

    def _copy_other_files(self) -> None:
        """One that may hold tokens is copied too, so that the copy is no cleaner than what was checked."""
        label_of = {folder.path.rstrip("/"): folder.label for folder in self._plan.found.folders}
        files: Dict[str, Optional[PassedOver]] = {str(gap.file): None for gap in self._plan.found.unchecked}
        files.update({file.path: file for file in self._plan.found.passed_over})
        for path, passed_over in files.items():
            name = label_of.get(storage.dirname(path).rstrip("/"), "") + storage.basename(path)
            is_own = storage.basename(path) in (file_names.REPAIR_LOG, OWN_FOLDER) or name in self._replaced
            is_bookkeeping = is_own or name + "/" in dict(self._plan.found.aliases)
            if self._staging.exists(name) or is_bookkeeping or not (passed_over or storage.is_file(path)):
                continue
            why_not = passed_over and self._why_not_copied(passed_over, name)
            if why_not:
                self._left_out.append(name)
                self._log.add("leave_out", name, reason=why_not)
            elif storage.basename(path) in STORES_COUNTS:
                with self._staging.create(name) as stream:
                    stream.write(updated(name, storage.read_bytes(path, MAX_COMPANION_BYTES), self._rewritten))
            else:
                self._staging.copy(path, name)

    def _why_not_copied(self, file: PassedOver, name: str) -> Optional[str]:
        if file._why in _NOT_COPIED or not storage.is_file(file.path):
            return file.reason
        if file._why is not Why.METADATA and storage.look_up(file.path).size > MAX_COMPANION_BYTES:
            return f"{file.reason}; over {MAX_COMPANION_BYTES >> 20} MiB"
        folder = name[: -len(storage.basename(file.path))]
        is_stale = file._why is Why.CHECKSUM and any(one.startswith(folder) for one in self._changed)
        return "a checksum or an index of shards that changed" if is_stale else None

    def _copy_vocabularies(self, result: DatasetResult, vocabularies: Vocabularies) -> None:
        """Those given by flag; and for picked files all that lie beside them, since only a problem knows its own."""
        folder = result.plan.dataset.folder
        paths = []
        if not folder.is_whole:
            wanted = {*find_vocabulary("", "", folder.other_names).offers, *_TOKENIZER_FILES} & folder.other_names
            paths = [storage.join(folder.path, name) for name in sorted(wanted)]
        for vocabulary in map(
            vocabularies.try_to_read, sorted({b.vocabulary or "" for b in result.plan.schema.ids.values()})
        ):
            paths += vocabulary.files if vocabulary else ()
        features = result.plan.schema.ids.values()
        # These are found only where they lie.
        in_place = {one.vocabulary for one in features if one.size_is_from(Source.FILE_NAME)}
        in_place |= {shard.vocabulary.path for shard, _ in result.scans if shard.vocabulary}
        home = home_among(shard for shard, _ in result.scans)
        for path in paths:
            name = folder.label + home * (path not in in_place) + storage.basename(path)
            if not (self._staging.has_copy_of(path) or self._staging.exists(name)):
                self._staging.copy(path, name)
            elif not self._staging.has_copy_of(path):
                self._left_out.append(path)
                self._log.add("leave_out", name, reason=f"{path} has the name of another file")

    def _write_manifest(self, result: DatasetResult, written: List[Rewritten], vocabularies: Vocabularies) -> None:
        """Old vocabulary hashes stay, so that a repair cannot make stale data look fresh."""
        dataset, old = result.plan.dataset, result.plan.manifest
        label, by_name = dataset.folder.label, {storage.basename(shard.job.shard.path): shard for shard in written}
        counts = {name: shard.records_out for name, shard in by_name.items()}
        if old:
            manifest = old._replace(shards={name: counts[name] for name in old.shards if name in counts})
            for name, count in old.shards.items():
                found = by_name[name].records_in if name in by_name else 0
                if found != count and (name in by_name or dataset.folder.is_whole):
                    self._log.add("recount", label + name, listed=count, found=found)
        elif result.plan.is_t2t_problem and any(shard.job.shard.name.is_t2t for shard in written):
            manifest = manifest_for(result, vocabularies, with_flags=False)._replace(shards=counts)
        else:
            return
        moved = {name: self._place_vocabulary(dataset.folder.path, label, name) for name in manifest.vocabularies}
        manifest = manifest._replace(
            vocabularies={moved[name]: digest for name, digest in manifest.vocabularies.items()},
            features={
                n: f._replace(vocab_file=moved.get(f.vocab_file or "", f.vocab_file))
                for n, f in manifest.features.items()
            },
        )
        home = home_among(shard.job.shard for shard in written)
        self._replaced.add(label + manifest_name(dataset.name))
        with self._staging.create(label + home + manifest_name(dataset.name)) as stream:
            stream.write(manifest.to_bytes())

    def _place_vocabulary(self, folder: str, label: str, name: str) -> str:
        """Copies a manifest's vocabulary, or points to it if it lies outside. Returns its name in the new manifest."""
        path, inside = beside(folder, name), os.path.normpath(label + name).replace(os.sep, "/")
        if storage.is_url(name) or os.path.isabs(name) or inside.split("/")[0] == os.pardir:
            return location_from(os.path.join(self._staging.destination, label), path)
        if storage.is_file(path) and not self._staging.exists(inside):
            self._staging.copy(path, inside)
        return name
