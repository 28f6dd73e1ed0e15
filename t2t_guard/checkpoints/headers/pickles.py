"""Describes what a pickle would build, without importing or calling anything that it names.

`pickle.Unpickler` is not used even with `find_class` overridden: a few hostile bytes make it allocate
gigabytes, or overflow the C stack while it hashes a key.
"""

import pickletools
from typing import IO, Any, Dict, List, Tuple

from t2t_guard.checkpoints.headers.common import MAX_HEADER_BYTES, BadCheckpoint

_MAX_STEPS = 3_000_000  # A tensor takes about 30.
_MAX_LINE_BYTES = 4096
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_SKIPPED = frozenset({"PROTO", "FRAME", "STOP", "READONLY_BUFFER"})


class Node:
    """A dict, a list, a set, a class, or the result of a call."""

    __slots__ = ("arguments", "items", "maker", "state")

    def __init__(self, maker: str = "", arguments: Any = ()) -> None:
        self.maker = maker  # The name of the class or function, without its module.
        self.arguments = arguments if isinstance(arguments, tuple) else ()
        self.items: List[Tuple[Any, Any]] = []  # Keys and values. A list's keys are its indices.
        self.state: Any = None


def describe(stream: IO[bytes]) -> Any:
    """Reads one pickle. Numbers, strings and tuples come back as they are, and all else as a Node."""
    machine = _Machine()
    try:
        for steps, (opcode, argument, _) in enumerate(pickletools.genops(_Capped(stream))):  # type: ignore[arg-type]
            if steps > _MAX_STEPS:
                raise BadCheckpoint("its pickle is too large to be a list of tensors")
            machine.step(opcode, argument)
        return machine.stack.pop()
    except (ValueError, LookupError, AttributeError, TypeError, OverflowError):
        raise BadCheckpoint("its pickle is cut short or damaged") from None


class _Capped:
    """A length inside the pickle must not decide how much memory is taken."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._left = stream, MAX_HEADER_BYTES

    def read(self, count: int) -> bytes:
        self._left -= count
        if self._left < 0:
            raise BadCheckpoint("its pickle is too large to be a list of tensors")
        return self._stream.read(count)

    def readline(self) -> bytes:
        line = self._stream.readline(max(1, min(self._left, _MAX_LINE_BYTES)))
        self._left -= len(line)
        return line


class _Machine:
    def __init__(self) -> None:
        self.stack: List[Any] = []
        self._marks: List[int] = []
        self._memo: Dict[int, Any] = {}

    def step(self, opcode: Any, argument: Any) -> None:
        name, stack = opcode.name, self.stack
        if name in ("BINPUT", "LONG_BINPUT", "PUT", "MEMOIZE"):
            self._memo[len(self._memo) if argument is None else argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET", "GET"):
            stack.append(self._memo[argument])
        elif name == "MARK":
            self._marks.append(len(stack))
        elif name == "GLOBAL":
            stack.append(Node(argument.rpartition(" ")[2]))
        elif name in _CONSTANTS:
            stack.append(_CONSTANTS[name])
        elif name in _SKIPPED:
            pass
        elif opcode.arg and not opcode.stack_before:  # A number, a string or bytes.
            stack.append(argument)
        else:
            stack.extend(_result(name, self._take_operands(opcode)))

    def _take_operands(self, opcode: Any) -> List[Any]:
        before = opcode.stack_before
        if pickletools.markobject in before:
            start = self._marks.pop() - before.index(pickletools.markobject)
        else:
            start = len(self.stack) - len(before)
        if start < 0:
            raise IndexError
        operands = self.stack[start:]
        del self.stack[start:]
        return operands


def _result(name: str, operands: List[Any]) -> List[Any]:
    """What an opcode leaves on the stack in place of its operands."""
    if name.startswith("TUPLE"):
        return [tuple(operands)]
    if name in ("REDUCE", "NEWOBJ", "NEWOBJ_EX"):
        return [Node(operands[0].maker, operands[1])]
    if name == "BINPERSID":
        return [Node("persistent id", operands[0])]
    if name == "STACK_GLOBAL":
        return [Node(operands[1] if isinstance(operands[1], str) else "")]
    if name in ("POP", "POP_MARK", "DUP"):
        return operands * 2 if name == "DUP" else []
    if name in ("DICT", "LIST"):
        name, operands = "SETITEMS" if name == "DICT" else "APPENDS", [Node(), *operands]
    if name in ("SETITEM", "SETITEMS"):
        operands[0].items.extend(zip(operands[1::2], operands[2::2]))
    elif name in ("APPEND", "APPENDS"):
        operands[0].items.extend(enumerate(operands[1:], len(operands[0].items)))
    elif name == "BUILD":
        operands[0].state = operands[1]
    elif name != "ADDITEMS":
        return [Node()]
    return operands[:1]
