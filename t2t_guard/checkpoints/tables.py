"""Which of a checkpoint's tensors are tables, and what each is for, going by their names."""

import re
from typing import Iterable, List, NamedTuple, Optional, Tuple

from t2t_guard.checkpoints.headers.common import Shapes

WORDS, CLASSES, TYPES, POSITIONS = "words", "classes", "types", "positions"
OUTPUT_WORDS = "output words"  # A language model's last layer, which bounds its labels.
NEXT_SENTENCE = "next sentence"
SOURCE, TARGET = "source", "target"

_EMBEDDING = r"(emb|embs|embed|embeds|embedder|embeddings?)(_table|_layer|_matrix)?"
_UNNAMED = re.compile(rf"{_EMBEDDING}(_\d+)?")
_SIDE = r"(src|source|input|enc|encoder|tgt|trg|target|dec|decoder)"
# Matched against the end of a tensor's path, with `.` between its parts and without `.weight`.
_PURPOSES = tuple(
    (purpose, re.compile(rf"(^|[.:])({pattern})$"))
    for purpose, pattern in (
        (TYPES, rf"(token_type|type|segment)_{_EMBEDDING}"),
        (POSITIONS, rf"(pos|position|positions|positional)_{_EMBEDDING}|embed_positions|wpe"),
        (WORDS, rf"({_SIDE}_)?(words?|tok|tokens?|vocab)_{_EMBEDDING}|{_SIDE}_{_EMBEDDING}"),
        (WORDS, r"embed_(text_)?tokens|embed_in|wte|shared|transformer\.w|embedding(_\d+)?:(words?|tokens?)"),
        (OUTPUT_WORDS, r"lm_head(\.decoder)?|embed_out|predictions\.decoder"),
        (NEXT_SENTENCE, r"seq_relationship(\.output_weights)?"),
        (CLASSES, r"classifier(\.out_proj|\.linear_out)?|classification_head\.out_proj|score|logits_proj"),
        (CLASSES, r"^output_weights"),  # BERT's run_classifier.py.
    )
)
_LEAF = re.compile(
    r"([./](weight|_?kernel)|/_?embeddings?|\._packed_params\._packed_(weight|params\.0))?(/\.ATTRIBUTES/VARIABLE_VALUE)?$"
)
_ADAPTER_PART = re.compile(r"[./](lora|ia3|vera|lokr|hada|oft|trainable_tokens)_")
# Idefics keeps the rows of its added tokens in a second matrix.
_MORE_ROWS = ("additional_embedding.weight", "additional_fc.weight")
_OPTIMIZER_SLOT = re.compile(
    r"^training/|OPTIMIZER_SLOT|(^|[./])optimizer(_states?|_state_dict|_weights)?[./](?!_trainable)|"
    r"[./](Adam(_1)?|adam_[mv]|exp_avg(_sq)?)$"
)
NOT_TEXT = re.compile(r"vision|visual|image|patch|audio|speech|entity|qformer")
_INSIDE_A_LAYER = re.compile(r"(^|\.)(layers?|blocks?|h)\.\d+\.")
_T2T_VARIABLE = re.compile(
    r"(?P<table>.*?(?P<modality>symbol|class_label)_modality_(?P<rows>[1-9]\d{0,17})_\d+(/\w+)*?)"
    r"/(weights_\d+|dense/kernel)"
)
_T2T_SIDES = {"input_emb": SOURCE, "target_emb": TARGET, "softmax": TARGET}


class Table(NamedTuple):
    name: str
    rows: int
    purpose: Optional[str] = None
    side: Optional[str] = None  # None where source and target share it.

    @property
    def path(self) -> str:
        """The name as one spelling for all frameworks: `bert.embeddings.word_embeddings`."""
        return _LEAF.sub("", self.name, count=1).replace("/", ".").lower()

    @property
    def holds_words(self) -> bool:
        return self.purpose in (WORDS, OUTPUT_WORDS)

    @property
    def is_output_layer(self) -> bool:
        return self.purpose == OUTPUT_WORDS

    @property
    def holds_classes(self) -> bool:
        return self.purpose in (CLASSES, NEXT_SENTENCE)

    @property
    def is_inside_a_layer(self) -> bool:
        return bool(_INSIDE_A_LAYER.search(self.path))

    def __str__(self) -> str:
        return f"{self.name} ({self.rows:,} rows)"


Tables = Tuple[Table, ...]


def tensor2tensor_tables(shapes: Shapes) -> Tables:
    """A table is cut into 16 variables, and its scope's name holds the whole size."""
    tables = {}
    for name in shapes:
        found = "_modality_" in name and len(name) < 500 and _T2T_VARIABLE.fullmatch(name)
        if found and not _OPTIMIZER_SLOT.search(name):
            table, rows = found["table"], int(found["rows"])
            of_words = Table(table, rows, WORDS, _T2T_SIDES.get(table.rpartition("/")[2]))
            tables[table] = Table(table, rows, CLASSES, TARGET) if found["modality"] == "class_label" else of_words
    return tuple(sorted(tables.values(), key=lambda table: table.name.endswith("softmax")))


def matrices(shapes: Shapes) -> Tables:
    """Every matrix that could be a table, with its purpose where its name tells."""
    tables = []
    for name, shape in shapes.items():
        is_matrix = len(shape) == 2 and shape[0] > 0 and shape[1] > 1  # A single column is quantized, and packed flat.
        if is_matrix and not (_OPTIMIZER_SLOT.search(name) or _ADAPTER_PART.search(name)):
            is_kernel = re.search(r"[./]_?kernel\b", name)  # TensorFlow stores a dense layer as [inputs, outputs].
            more = (shapes.get(f"{name.rpartition('.')[0]}.{part}") or (0,) for part in _MORE_ROWS)
            rows = shape[1] if is_kernel else shape[0] + sum(extra[0] for extra in more)
            tables.append(_with_purpose(Table(name, rows)))
    return tuple(tables) if any(table.purpose == WORDS for table in tables) else _with_only_embedding_as_words(tables)


def embeddings(tables: Iterable[Table]) -> Tables:
    """Those that have no known purpose, but whose name says that they are looked up in."""
    return tuple(
        table for table in tables if not table.purpose and "emb" in _last_part(table) and "kernel" not in table.name
    )


def beside(words: Table, table: Table) -> bool:
    """Whether both belong to one embedding layer, unlike the positions of a vision tower."""
    layer, other = words.path.rpartition(".")[0], table.path.rpartition(".")[0]
    return other == layer or other in (f"{layer}.{half}".lstrip(".") for half in ("encoder", "decoder"))


def purpose_of(name: str) -> Optional[str]:
    return _with_purpose(Table(name, 0)).purpose


def _with_purpose(table: Table) -> Table:
    path = table.path
    if table.is_inside_a_layer or NOT_TEXT.search(path):
        return table
    purpose = next((purpose for purpose, pattern in _PURPOSES if pattern.search(path)), None)
    words = set(re.split(r"[._:]", path))
    if words & {"decoder", "dec", "target", "tgt", "trg"}:
        return table._replace(purpose=purpose, side=TARGET)
    return table._replace(purpose=purpose, side=SOURCE if words & {"encoder", "enc", "source", "src"} else None)


def _with_only_embedding_as_words(tables: List[Table]) -> Tables:
    """A table that is called just `embedding` holds the words if no other could: in the model, or in its half."""
    candidates = embeddings(tables)
    by_side = len({table.side for table in candidates} - {None}) == len(candidates)
    if len({(table.rows, _last_part(table)) for table in candidates}) > 1 and not by_side:
        return tuple(tables)
    chosen = {table for table in candidates if _UNNAMED.fullmatch(_last_part(table))}
    return tuple(table._replace(purpose=WORDS) if table in chosen else table for table in tables)


def _last_part(table: Table) -> str:
    """Keras's own checkpoints call a layer `layer_with_weights-0`, and its table `embeddings`."""
    part = table.path.rpartition(".")[2]
    if "emb" in part or not re.search(r"/_?embeddings?(/\.ATTRIBUTES|$)", table.name):
        return part
    return "embeddings" if part.isdigit() or part.startswith("layer_with_weights") else f"{part}_embeddings"
