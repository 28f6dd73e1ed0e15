"""Good data from a real pipeline, and what each of its features is."""

import json
import sys
from typing import Any, Callable, Dict, Iterable, List, NamedTuple, Optional

Row = Dict[str, Any]
Job = Dict[str, Any]  # What a recipe's process is given: `texts`, `others`, `folder`, and `tokenizers` by name.


class Recipe(NamedTuple):
    name: str
    tokenizer: str
    batches: List[List[Row]]  # One, for stored data.
    special: Dict[str, Optional[int]]  # eos, and those of pad and unknown that there are.
    settings: Dict[str, Any]  # The audit's keywords.
    is_collated: bool = False
    text: str = "input_ids"  # The feature that is learned.
    labels: Optional[str] = None  # One for each of its tokens.
    shift: int = 0  # Of those labels.
    loss_mask: Optional[str] = None
    decoder: Optional[str] = None
    is_written: bool = True  # The model learns to write the text, and not to fill it in or to tag it.
    is_packed: bool = False  # Or cut into windows.


def rows_of(batch: Dict[str, Any]) -> List[Row]:
    columns = {name: values.tolist() for name, values in batch.items() if len(getattr(values, "shape", ()))}
    return [dict(zip(columns, row)) for row in zip(*columns.values())]


def serve(work: Callable[[Job], Iterable[Any]]) -> None:
    """For a process of another stack. Libraries print too, so the result goes to a file."""
    with open(sys.argv[1]) as stream:
        results = list(work(json.load(stream)))
    with open(sys.argv[2], "w") as stream:
        json.dump(results, stream)
