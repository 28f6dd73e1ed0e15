"""Tells from a model's source whether its labels go to the loss as they are.

Some do not: CSM gives -101 a meaning of its own, and DeBERTa's classifier ignores every negative label.
"""

import ast
import functools
import inspect
import re
import textwrap
from typing import Any, Dict, Iterator, Optional

from t2t_guard.rules import IGNORE_INDEX

# These leave the values as they are.
_RESHAPES = ("to", "view", "reshape", "contiguous", "flatten", "squeeze", "long", "clone")
_DESCRIBES = ("shape", "size", "dim", "ndim", "dtype", "device")
# Losses, makers of a decoder's inputs, and inner models, which have their own check.
_PLAIN_CALLS = re.compile(r"loss|criterion|entropy|nll|shift|decoder|model$|^forward$|^pred_layer$", re.IGNORECASE)


@functools.lru_cache(maxsize=None)
def passes_labels_on(model_class: type) -> bool:
    """True only if every use of the labels is known to be plain."""
    for tree in _forwards(model_class):
        if tree is None:
            return False
        parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        for node in parents:
            if isinstance(node, ast.keyword) and node.arg == "ignore_index" and _number(node.value) != IGNORE_INDEX:
                return False
            if _is_labels(node) and isinstance(getattr(node, "ctx", None), ast.Load) and not _is_plain(node, parents):
                return False
    return True


@functools.lru_cache(maxsize=None)
def ignores_negative_labels(model_class: type) -> bool:
    """Whether it selects with `labels >= 0`."""
    nodes = [node for tree in _forwards(model_class) if tree is not None for node in ast.walk(tree)]
    tests = [node for node in nodes if isinstance(node, ast.Compare) and _is_labels(node.left)]
    return any(isinstance(test.ops[0], ast.GtE) and _number(test.comparators[0]) == 0 for test in tests)


def _forwards(model_class: type) -> Iterator[Optional[ast.AST]]:
    """The `forward` of the class and of each base."""
    for base in model_class.__mro__:
        if "forward" in vars(base) and not base.__module__.startswith("torch."):
            yield parse(vars(base)["forward"])


def parse(function: Any) -> Optional[ast.AST]:
    """None if its source cannot be had."""
    try:  # Indented under an `if`, since a docstring with a line at the margin defeats a dedent.
        return ast.parse("if True:\n" + textwrap.indent(inspect.getsource(function), " "))
    except (OSError, TypeError, SyntaxError):
        return None


def _is_labels(node: Any) -> bool:
    return isinstance(node, ast.Name) and node.id.endswith("labels") and node.id != "num_labels"


def _is_plain(node: ast.AST, parents: Dict[ast.AST, ast.AST]) -> bool:
    user = parents[node]
    if isinstance(user, ast.Attribute):
        return user.attr in _DESCRIBES or (user.attr in _RESHAPES and _is_plain(user, parents))
    if isinstance(user, ast.Subscript):
        return user.value is node and isinstance(user.ctx, ast.Load) and _is_plain(user, parents)
    if isinstance(user, (ast.keyword, ast.IfExp)) or (isinstance(user, ast.Call) and user.func is node):
        return _is_plain(user, parents)
    if isinstance(user, ast.Call):
        name = _last_name(user.func)
        return _is_plain(user, parents) if name in ("get", "pop") else bool(_PLAIN_CALLS.search(name))
    if isinstance(user, ast.Compare):
        other = user.comparators[0]
        is_ignored = _number(other) == IGNORE_INDEX or _last_name(other).endswith("ignore_index")
        return is_ignored or isinstance(user.ops[0], (ast.Is, ast.IsNot))
    return isinstance(user, ast.Assign) and all(map(_is_labels, user.targets))


def _last_name(node: Any) -> str:
    """`b` for `a.b`, and for `a.b()`."""
    if isinstance(node, ast.Call):
        return _last_name(node.func)
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _number(node: ast.AST) -> Any:
    try:
        return ast.literal_eval(node)  # type: ignore[arg-type]
    except ValueError:
        return None
