"""Reads and writes Arrow streams, as `datasets` saves them, and Arrow files (Feather)."""

from typing import Any, Callable, Dict, Iterator, List, Optional, Sequence, Tuple, Union

import pyarrow as pa

from t2t_guard import storage
from t2t_guard.auditor.formats import stated
from t2t_guard.auditor.formats.arrow import messages, tables
from t2t_guard.auditor.formats.arrow.decoder import Decoder
from t2t_guard.auditor.formats.arrow.large_batches import in_pieces, row_nodes
from t2t_guard.auditor.formats.arrow.library import WatchedStream
from t2t_guard.auditor.formats.arrow.lookalikes import Lookalikes, spanning
from t2t_guard.auditor.formats.arrow.messages import END_MARKER, FILE_MAGIC, Message
from t2t_guard.auditor.formats.arrow.writer import ArrowWriter
from t2t_guard.auditor.formats.base import Destination, Part
from t2t_guard.auditor.formats.columnar.faults import MAX_UNIT_BYTES, Damage, Unread, bad_index, corrupt, cut, trailing
from t2t_guard.auditor.formats.columnar.reader import (
    BATCH_BYTES,
    Batch,
    IsWanted,
    Reader,
    Window,
    Writer,
    WrongGuess,
    even_parts,
)
from t2t_guard.auditor.formats.columnar.scan import Columns
from t2t_guard.auditor.formats.columnar.skimming import SKIM_BYTES, ColumnScanner, Counted
from t2t_guard.auditor.results.spec import ScanSpec
from t2t_guard.formatting import plural
from t2t_guard.schema import roles

WHOLE_BATCH_BYTES = 16 * 2**20  # A larger batch is read in pieces.
_SAMPLED_ROWS = 64
_SMALL_BATCH_BYTES = 2**19
_ALIKE_BYTES = 24  # The headers of a stream's batches begin with the same ones.
_MAX_REMOTE_HOPS = 2000  # Finding each batch of a stream costs a request.


# Takes a message, and where its part stops. It may return one that stands for many.
_Skim = Callable[[Message, int], Message]


def _no_skim(message: Message, stop: int) -> Message:
    return message


class ArrowReader(Reader):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._watched: Any = WatchedStream(self.stream)
        self.stream.seek(0)
        head = self.stream.read(128)
        self.is_file = head.startswith(FILE_MAGIC)
        self._listed = messages.listed_in_footer(self.stream, self.size) if self.is_file else None
        start = len(head) - len(head[len(FILE_MAGIC) :].lstrip(b"\0")) if self.is_file else 0
        with self._watched.decoding(lambda why: corrupt(f"The schema cannot be read: {why}.", 0)):
            only_in_footer = self._listed is not None and not head.startswith(messages.CONTINUATION, start)
            if only_in_footer:
                self._schema_bytes = self._schema_in_footer().serialize().to_pybytes()
            else:
                message = messages.read_message(self.stream, start, self.size)
                if not message or message.kind != messages.SCHEMA:
                    raise pa.ArrowInvalid("The stream does not begin with one")
                self._schema_bytes = message.head
            self.schema = pa.ipc.read_schema(pa.py_buffer(self._schema_bytes))
            if self._listed is not None and not only_in_footer and not self.schema.equals(self._schema_in_footer()):
                raise corrupt("The file's footer, which readers go by, gives other columns or types than its start.")
            self.leaves = tables.leaves_of(self.schema)
        # A batch needs the dictionaries before it.
        self._has_places = not any(map(tables.holds_dictionary, self.schema.types))
        self._row_nodes = row_nodes(self.schema)
        self._first = start + len(self._schema_bytes)
        if self._listed is not None:
            messages.require_all_listed(self.stream, self._listed, None if only_in_footer else self._first)
        described = stated.columns_of_datasets(self.shard.details.metadata) if self.shard.details.metadata else None
        if described is not None and described != set(self.schema.names):
            raise bad_index("Its columns are not those that dataset_info.json describes.")
        self.classes = stated.classes_in_schema(self.schema.metadata)
        self.fields = [leaf.field for leaf in self.leaves]
        self.dtypes = {leaf.name: leaf.dtype for leaf in self.leaves if leaf.holds_integers}

    def _schema_in_footer(self) -> Any:
        with self._watched.decoding(lambda why: corrupt(f"The file's footer cannot be parsed: {why}.")):
            return pa.ipc.open_file(self._watched).schema

    def split(self, count: int) -> Sequence[Part]:
        """A file's parts are ranges of its footer's list, and a stream's are ranges of bytes."""
        if not self._has_places:
            return ()
        if self._listed is not None:
            return even_parts(len(self._listed), count)
        edges, hopper = [self._first], self._lookalikes(ColumnScanner.of(ScanSpec(())), ())

        def offer(start: int) -> None:
            if start * count >= self.size * len(edges):
                edges.append(start)

        def hop(message: Message, stop: int) -> Message:
            offer(message.start)
            guess = self._likely_start(message, -(-self.size * len(edges) // count))
            if guess:
                return message._replace(body_size=message.body_size + guess - message.end)
            counted = hopper.count(0, message, stop) if hopper else Counted()
            for start in counted.ends[:-1]:
                offer(start)
            return spanning(message, counted)

        for hops, (_, message) in enumerate(self._messages(None, hop)):
            if hops * self.size > _MAX_REMOTE_HOPS * message.end and storage.is_url(self.shard.path):
                return ()
        return list(zip(edges, [*edges[1:], self.size + 1]))

    def _likely_start(self, message: Message, edge: int) -> Optional[int]:
        """Of a batch past `edge`, where they are too small to step over quickly. The part before it must end there."""
        if message.kind != messages.RECORD_BATCH or message.body_size > _SMALL_BATCH_BYTES or message.end >= edge:
            return None
        self.stream.seek(edge)
        found = self.stream.read(2 * (message.end - message.start)).find(message.head[:_ALIKE_BYTES])
        return edge + found if found >= 0 else None

    def batches(self, part: Optional[Part], is_wanted: IsWanted) -> Iterator[Union[Batch, Damage]]:
        features = tables.Features(self.schema, is_wanted)
        decoder = Decoder(self._schema_bytes, Window(self._watched, self.on_read))
        for place, message in self._messages(part, self._skim(features)):
            if message.kind == messages.COUNTED:
                yield features.with_others(message.rows, {})._replace(place=None if self._listed is None else place)
                continue
            if message.kind == messages.DICTIONARY and self._has_places:
                yield corrupt("A dictionary lies here, but no column has one.", message.start)
                continue
            try:
                for batch in self._batches_in(message, decoder, features, may_cut=bool(is_wanted) or self.is_sampled):
                    yield batch._replace(place=place) if place is not None and self._has_places else batch
                    place = None
            except Damage as damage:
                if message.kind == messages.DICTIONARY:
                    raise
                yield damage
        with self._watched.decoding(lambda why: corrupt(f"The last dictionary cannot be decoded: {why}.")):
            decoder.take()

    def _lookalikes(self, scanner: Optional[ColumnScanner], leaves: Sequence[tables.Leaf]) -> Optional[Lookalikes]:
        is_usable = self._has_places and storage.descriptor_of(self.stream) is not None
        return Lookalikes(scanner, self.stream, self.size, self.schema, leaves) if scanner and is_usable else None

    def _skim(self, features: tables.Features) -> _Skim:
        skimmer = self.skimmer
        lookalikes = self._lookalikes(skimmer.scanner if skimmer else None, features.integers)
        if not (
            skimmer
            and lookalikes
            and features.are_all_integers
            and features.integers
            and skimmer.admits(features.names)
        ):
            return _no_skim
        ledger = skimmer.ledger

        def skim(message: Message, stop: int) -> Message:
            counted = lookalikes.count(ledger.records, message, min(stop, message.start + self.batch_bytes(SKIM_BYTES)))
            if counted.rows:
                if self._listed is None:
                    skimmer.mark(counted, message.start)
                self.on_read(counted.ends[-1] - message.start)
            return spanning(message, counted)

        return skim

    def _batches_in(
        self, message: Message, decoder: Decoder, features: tables.Features, may_cut: bool
    ) -> Iterator[Batch]:
        size = done = 0

        def damage(why: str) -> Damage:
            lost = message.rows - done if message.kind == messages.RECORD_BATCH and message.rows <= 8 * size else 0
            return corrupt(f"A batch of {plural(message.rows, 'row')} cannot be decoded: {why}.", message.start, lost)

        with self._watched.decoding(damage):
            size, pieces = messages.decoded_size(self._watched, message), None
            if size < 0:
                size = message.body_size
                raise pa.ArrowInvalid("A buffer claims more than its compression can hold")
            if max([message.rows, *(node[0] for node in message.nodes)]) > 8 * size + 2**20:
                raise Unread("has a batch that claims far more values than it has bytes")
            lengths = [node[0] for node, is_row in zip(message.nodes, self._row_nodes) if is_row]
            if message.kind == messages.RECORD_BATCH and lengths != [message.rows] * len(self.schema):
                raise pa.ArrowInvalid("Its columns do not all have that many")
            if messages.buffers_overlap(message):
                raise pa.ArrowInvalid("Its buffers overlap")
            if may_cut and message.kind == messages.RECORD_BATCH and size > self._whole_bytes():
                pieces = in_pieces(
                    self._watched, message, self.schema, features, self.batch_bytes(BATCH_BYTES), self.on_read
                )
            if pieces is None and size > MAX_UNIT_BYTES:
                raise Unread.over("a batch that must be read whole and is", MAX_UNIT_BYTES)
            self.compression = message.codec or self.compression
            for batch in map(features.batch, self._sliced(decoder.decode(message))) if pieces is None else pieces:
                yield batch
                done += batch.rows

    def _sliced(self, sources: List[Any]) -> Iterator[Any]:
        """A sample takes only the first rows, and those with nulls are slow to convert."""
        for source in sources:
            starts = range(0, source.num_rows, _SAMPLED_ROWS) if self.is_sampled else ()
            yield from (source.slice(start, _SAMPLED_ROWS) for start in starts) if starts else [source]

    def _whole_bytes(self) -> int:
        """A sample reads only its own rows, unless it needs more than their integers."""
        others = (leaf for leaf in self.leaves if not leaf.is_counted)
        needs_more = any(None in leaf.steps or roles.role_of(leaf.name) for leaf in others)
        return WHOLE_BATCH_BYTES if needs_more else self.batch_bytes(WHOLE_BATCH_BYTES)

    def record(self, batch: Batch, row: int, limit: Optional[int] = None) -> Dict[str, List[Any]]:
        return tables.record_of(batch, row, limit)

    def writer(self, destination: Destination) -> Writer:
        return ArrowWriter(self, destination)

    def _messages(self, part: Optional[Part], skim: _Skim) -> Iterator[Tuple[Optional[int], Message]]:
        """Each with its place."""
        if self._listed is not None:
            for place in range(len(self._listed))[slice(*part) if part else slice(None)]:
                start, head_size, body_size = self._listed[place]
                message = messages.read_message(self.stream, start, self.size)
                if not message or message.kind == messages.SCHEMA:
                    raise corrupt("The footer lists a batch where there is none.", start)
                if (len(message.head), message.body_size) != (head_size, body_size):
                    raise corrupt("The footer gives this batch another size than its own header does.", start)
                yield place, skim(message, start + 1)  # The next that is listed may lie anywhere.
            return
        position, stop = part or (self._first, self.size + 1)
        while position < stop:
            message = messages.read_message(self.stream, position, self.size)
            if not message:
                self._check_end(position + len(END_MARKER))
                return
            if message.kind == messages.SCHEMA:
                raise corrupt("A second schema begins here, so nothing later can be read.", position)
            message = skim(message, stop)
            yield position, message
            position = message.end
        if position > stop:
            raise WrongGuess

    def _check_end(self, end: int) -> None:
        if self.is_file:
            raise cut("The file has no footer, without which it cannot be opened.", end)
        if end < self.size:
            raise trailing(f"The end marker is followed by {plural(self.size - end, 'byte')}, which readers skip.", end)


VERBS = Columns(ArrowReader)
