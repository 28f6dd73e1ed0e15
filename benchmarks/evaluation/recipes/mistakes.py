"""Each plants one mistake in a batch of a recipe. `MISTAKES` says where it can occur, and the kind that it must get."""

from typing import Callable, Dict, List, NamedTuple, Optional

from benchmarks.evaluation.recipes.recipe import Recipe, Row

IGNORED = -100
Rows = List[Row]


class Mistake(NamedTuple):
    kind: str
    can_occur: Callable[[Recipe], object]
    plant: Callable[[Recipe, Rows], Rows]


def _each(change: Callable[[Recipe, Row], Row]) -> Callable[[Recipe, Rows], Rows]:
    return lambda recipe, rows: [{**row, **change(recipe, row)} for row in rows]


def _rows(recipe: Recipe) -> Rows:
    return [row for batch in recipe.batches for row in batch]


def _target(recipe: Recipe) -> str:
    return recipe.labels or recipe.text


def _copies_ids(recipe: Recipe) -> bool:
    return bool(recipe.labels) and recipe.is_written


def _beside_text(recipe: Recipe, row: Row) -> List[str]:
    """The features that have a value for each token of the text."""
    is_target = recipe.text.startswith(("labels", "decoder", "targets"))
    own = [name for name in row if name.startswith(("labels", "decoder", "targets")) or not is_target]
    return [name for name in own if isinstance(row[name], list) and len(row[name]) == len(row[recipe.text])]


def _masked_eos(recipe: Recipe, row: Row) -> Row:
    name, ignored = (recipe.loss_mask, 0) if recipe.loss_mask else (recipe.labels, IGNORED)
    return {
        name: [ignored if id_ == recipe.special["eos"] else one for id_, one in zip(row[_target(recipe)], row[name])]
    }


def _no_eos(recipe: Recipe, row: Row) -> Row:
    kept = [place for place, id_ in enumerate(row[recipe.text]) if id_ != recipe.special["eos"]]
    fillers = {"labels": IGNORED, "input_ids": recipe.special["pad"], "decoder_input_ids": recipe.special["pad"]}
    removed = (len(row[recipe.text]) - len(kept)) * recipe.is_collated
    return {
        name: [row[name][at] for at in kept] + [fillers.get(name, 0)] * removed for name in _beside_text(recipe, row)
    }


def _cut_short(recipe: Recipe, rows: Rows) -> Rows:
    """At a length that four records in five exceed."""
    eos = recipe.special["eos"]
    ends = sorted(max(at for at, id_ in enumerate(row[recipe.text]) if id_ == eos or not at) for row in _rows(recipe))
    return [{**row, **{name: row[name][: ends[len(ends) // 5]] for name in _beside_text(recipe, row)}} for row in rows]


def _shifted(recipe: Recipe, row: Row) -> Row:
    return {recipe.labels: [*row[recipe.labels][1:], IGNORED]}


def _of_the_next_row(recipe: Recipe, rows: Rows) -> Rows:
    return [{**row, _target(recipe): other[_target(recipe)]} for row, other in zip(rows, [*rows[1:], rows[0]])]


def _prompt_as_zeros(recipe: Recipe, row: Row) -> Row:
    masks = row.get("attention_mask", [1] * len(row[recipe.text]))
    return {recipe.labels: [0 if one == IGNORED and real else one for one, real in zip(row[recipe.labels], masks)]}


def _learned_padding(recipe: Recipe, row: Row) -> Row:
    if recipe.loss_mask:
        real = row.get("attention_mask") or [id_ != recipe.special["pad"] for id_ in row[recipe.text]]
        return {recipe.loss_mask: [one if is_real else 1 for one, is_real in zip(row[recipe.loss_mask], real)]}
    real = row["attention_mask"] if recipe.labels else [one != IGNORED for one in row["labels"]]
    return {"labels": [one if is_real else recipe.special["pad"] for one, is_real in zip(row["labels"], real)]}


def _filled(name: Callable[[Recipe], Optional[str]], value: int) -> Callable[[Recipe, Rows], Rows]:
    return _each(lambda recipe, row: {name(recipe): [value] * len(row[name(recipe)])})


def _unknown(recipe: Recipe, row: Row) -> Row:
    kept, names = (
        {*recipe.special.values(), IGNORED},
        [recipe.text, recipe.decoder, recipe.is_written and recipe.labels],
    )
    return {name: [id_ if id_ in kept else recipe.special["unknown"] for id_ in row[name]] for name in names if name}


def _some(change: Callable[[Recipe, Row], Row]) -> Callable[[Recipe, Rows], Rows]:
    return lambda recipe, rows: [{**rows[0], **change(recipe, rows[0])}, *rows[1:]]


def _empty_source(recipe: Recipe, row: Row) -> Row:
    name = _source(recipe)
    ids = [recipe.special["eos"], *[recipe.special["pad"]] * (len(row[name]) - 1) * recipe.is_collated]
    return {name: ids, **({"attention_mask": [1] + [0] * (len(ids) - 1)} if "attention_mask" in row else {})}


def _source(recipe: Recipe) -> Optional[str]:
    names = [name for name in ("inputs", "input_ids", "encoder_input_tokens") if name != recipe.text]
    return next((name for name in names if len(recipe.batches[0][0].get(name, ())) > 1), None)


def _one_more_placeholder(recipe: Recipe, row: Row) -> Row:
    ids = list(row["input_ids"])
    ids[ids.index(recipe.special["image"]) - 1] = recipe.special["image"]
    return {"input_ids": ids}


def _has(name: str) -> Callable[[Recipe], bool]:
    return lambda recipe: name in recipe.batches[0][0]


def _is_padded(recipe: Recipe) -> bool:
    has_labels = recipe.loss_mask or "labels" in (recipe.labels, recipe.text)
    return bool(has_labels) and recipe.is_collated and not recipe.is_packed and recipe.name != "tagging"


def _are_documents(recipe: Recipe) -> bool:
    """Each record is a whole text that ends with the EOS."""
    return (
        recipe.is_written
        and not recipe.is_packed
        and all(recipe.special["eos"] in row[recipe.text] for row in _rows(recipe))
    )


MISTAKES: Dict[str, Mistake] = {
    "EOS masked": Mistake("masked_eos", lambda r: r.is_written and (r.labels or r.loss_mask), _each(_masked_eos)),
    "no EOS": Mistake("missing_eos", _are_documents, _each(_no_eos)),
    "cut short": Mistake("truncated_targets", _are_documents, _cut_short),
    "labels shifted": Mistake("misaligned_labels", _copies_ids, _each(_shifted)),
    "another row's labels": Mistake(
        "misaligned_labels",
        lambda r: (_copies_ids(r) or r.decoder) and r.is_collated and len(r.batches[0]) > 1,
        _of_the_next_row,
    ),
    "prompt masked with 0": Mistake(
        "misaligned_labels",
        lambda r: _copies_ids(r) and r.batches[0][0][r.labels][:2] == [IGNORED] * 2,
        _each(_prompt_as_zeros),
    ),
    "decoder's input equals labels": Mistake(
        "misaligned_labels",
        lambda r: r.decoder,
        _each(lambda r, row: {r.decoder: [r.special["pad"] if id_ < 0 else id_ for id_ in row[r.text]]}),
    ),
    "padding learned": Mistake("loss_on_padding", _is_padded, _each(_learned_padding)),
    "loss mask of zeros": Mistake("nothing_to_learn", lambda r: r.loss_mask, _filled(lambda r: r.loss_mask, 0)),
    "attention mask of zeros": Mistake(
        "nothing_to_learn", _has("attention_mask"), _filled(lambda r: "attention_mask", 0)
    ),
    "all labels masked": Mistake("nothing_to_learn", _has("labels"), _filled(lambda r: "labels", IGNORED)),
    "all unknown": Mistake("unknown_flood", lambda r: r.special.get("unknown") is not None, _each(_unknown)),
    "some sources empty": Mistake("empty_sequence", lambda r: _source(r) and not r.is_packed, _some(_empty_source)),
    "chosen equals rejected": Mistake(
        "identical_pair", _has("chosen_ids"), _some(lambda r, row: {"rejected_ids": row["chosen_ids"]})
    ),
    "an image token too many": Mistake(
        "placeholder_mismatch", lambda r: "image" in r.special, _some(_one_more_placeholder)
    ),
}
