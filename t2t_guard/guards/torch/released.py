"""Loads what earlier releases pickled. They wrapped each guarded module's `forward`, where there is now a hook."""

from typing import Any

from torch import nn

from t2t_guard.guards.torch import embeddings, losses


class _Replicator:
    """Its contents are dropped."""


class LookupCheck:
    _name: str
    _advice: str

    def hook_on(self, module: nn.Module) -> None:
        embeddings.hook_on(module, self._name, "resize_token_embeddings" in self._advice)


class LabelCheck:
    _name: str

    def hook_on(self, module: nn.Module) -> None:
        embeddings.hook_on(module, self._name[: -len(" labels")], False)


class LengthCheck:
    _table_name: str
    _depth = 1  # Of the table below the module.

    def hook_on(self, module: nn.Module) -> None:
        embeddings.hook_on(module, self._table_name.rsplit(".", self._depth)[0], False)


class EarlyLengthCheck(LengthCheck):
    _depth = 2


class LossCheck:
    def hook_on(self, module: nn.Module) -> None:
        losses.guard(module)


FirstArgumentCheck, FixedPositionsCheck = LookupCheck, LengthCheck


def CheckedForward(module: Any, check: Any, replaced: Any) -> Any:
    """Gives the unguarded `forward`. The module is still empty, so it gets its hook once pickle hands it its state."""
    own = type(module).forward.__get__(module)

    def set_state(state: dict) -> None:
        del vars(module)["__setstate__"]
        module.__setstate__(state)
        vars(module).pop("_replicate_for_data_parallel", None)
        if vars(module).get("forward") == own:
            del vars(module)["forward"]
        check.hook_on(module)

    if check is not None:
        vars(module)["__setstate__"] = set_state
    return own if replaced is None else replaced
