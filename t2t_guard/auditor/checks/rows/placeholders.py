"""A model puts an image's vectors in the place of its placeholder tokens, so their numbers must agree."""

from typing import Any, Iterator

from t2t_guard.auditor.results.kinds import Fault
from t2t_guard.auditor.results.spec import RowCheck, RowValues
from t2t_guard.schema import loss, roles
from t2t_guard.schema.resolve import Schema

_FIX = "Tokenize with the model's own processor, at the same image size, and do not truncate through the tokens."


def checks(schema: Schema) -> Iterator[RowCheck]:
    model = schema.model
    names = [name for name in schema.ids if name in schema.highest and roles.parse(name).plain == "input_ids"]
    # The original LLaVA's id is negative, and stands for a whole image.
    ids = [(medium, id_) for medium, id_ in model.placeholder_ids.items() if id_ >= 0] if model else []
    for name, medium, id_ in ((name, *placeholder) for name in names for placeholder in ids):
        found = f"{name} has {{value}} {medium} tokens ({id_})"
        if model and model.patches_per_token and loss.grid_of(medium) in schema.highest:
            fault = Fault("placeholder_mismatch", f"{found}, but {loss.grid_of(medium)} fills {{limit}}. {_FIX}")
            yield RowCheck(fault, (name, loss.grid_of(medium)), _unlike_the_grids, (id_, model.patches_per_token))
        elif model and model.tokens_per_image and medium == "image" and schema.highest[name] >= id_:
            fault = Fault("placeholder_mismatch", f"{found}, but each image fills {{limit}}. {_FIX}")
            yield RowCheck(fault, (name,), _not_whole_images, (id_, model.tokens_per_image))


def _unlike_the_grids(ids: Any, grids: Any, placeholder: int, patches_per_token: int) -> RowValues:
    """A grid is three sizes. A row that holds other numbers is passed over."""
    import numpy as np

    sizes, is_whole = np.append(grids.values.astype(np.int64), [0, 0]), grids.lengths() % 3 == 0
    places = np.arange(len(grids.values)) - grids.offsets[:-1].repeat(np.diff(grids.offsets))
    patches = (places % 3 == 0) * sizes[:-2] * sizes[1:-1] * sizes[2:]
    count, filled = ids.sums(ids.values == placeholder), grids.sums(patches) // patches_per_token
    return RowValues(is_whole & (count != filled), count, filled)


def _not_whole_images(ids: Any, placeholder: int, tokens_per_image: int) -> RowValues:
    count = ids.sums(ids.values == placeholder)
    return RowValues(count % tokens_per_image != 0, count, tokens_per_image)
