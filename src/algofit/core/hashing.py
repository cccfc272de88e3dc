"""Hashes of Python objects that depend on their values, not on identity or library internals."""

import dataclasses
import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from copyreg import dispatch_table
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any, ClassVar, NamedTuple

import numpy as np

_SCALAR_ENCODERS: dict[type, Callable[[Any], str]] = {
    type(None): repr,
    bool: repr,
    int: hex,
    float: float.hex,
    complex: repr,
    str: ascii,
    bytes: ascii,
}
_CONTAINER_TYPES = (dict, list, tuple, set, frozenset)
_CONVERTIBLE_TYPES = (*_CONTAINER_TYPES, bytearray, np.generic, Decimal, Fraction)
_MAX_INLINE_DEPTH = 4
_MAX_INLINE_LENGTH = 200
_LARGEST_EXACT_INTEGER = 2**53  # in a float64


class Node(NamedTuple):
    """A node of the Merkle tree: an object's label and its component objects."""

    label: str
    children: Iterable[Any] = ()
    is_ordered: bool = True


class _Frame(NamedTuple):
    key: int
    node: Node
    remaining: Iterator[Any]
    texts: list[str]


class ValueHasher:
    """Hashes objects by their types and their state, as a Merkle tree.

    The hash is the same in every process. It ignores the order of sets and dictionaries, which
    parts are shared, the memory layout of arrays, and filled caches.

    Attributes
    ----------
    definitions
        The classes and functions that the hashed objects refer to, by ``id``.
    """

    scalar_encoders: ClassVar = _SCALAR_ENCODERS
    is_dict_ordered: ClassVar = False

    def __init__(self) -> None:
        self.definitions: dict[int, object] = {}
        # Each entry holds a reference to its value, so that the value's id is not reused.
        self._visited: dict[int, tuple[object, str]] = {}
        self._long_texts: dict[tuple[int, int], tuple[object, str]] = {}

    def compute_digest(self, root: object) -> str:
        """Return the hash of `root`. The traversal is iterative, so any depth is allowed."""
        visited, stack = self._visited, [_Frame(0, Node(""), iter([root]), [])]
        while True:
            frame = stack[-1]
            for value in frame.remaining:
                if id(value) in visited:
                    frame.texts.append(visited[id(value)][1])
                elif text := self._encode_inline(value, _MAX_INLINE_DEPTH):
                    frame.texts.append(text)
                else:
                    visited[id(value)] = value, f"cycle to depth {len(stack)}"
                    node = self.describe_object(self.normalize_value(value))
                    stack.append(_Frame(id(value), node, iter(node.children), []))
                    break
            else:
                node = stack.pop().node
                texts = frame.texts if node.is_ordered else sorted(frame.texts)
                combined = _hash_text(f"{node.label}({','.join(texts)})")
                if not stack:
                    return combined[:20]
                visited[frame.key] = visited[frame.key][0], combined
                stack[-1].texts.append(combined)

    def normalize_value(self, value: Any) -> Any:
        """Return the object to hash in place of `value`."""
        return value

    def _encode_inline(self, value: Any, max_depth: int) -> str | None:
        """Return `value` as text, if it is scalars in at most `max_depth` levels of containers.

        The containers must be lists, tuples or dictionaries; otherwise return None. This is the
        fast path for most data, for which building nodes would be too slow.
        """
        encoders, kind = self.scalar_encoders, type(value)
        if kind not in encoders and kind not in (list, tuple, dict):
            value = self.normalize_value(value)
            kind = type(value)
        if encode := encoders.get(kind):
            return encode(value)
        if not max_depth or kind not in (list, tuple, dict):
            return None
        if cached := self._long_texts.get((id(value), max_depth)):
            return cached[1]
        texts = []
        for item in chain(value, value.values()) if kind is dict else value:
            encode = encoders.get(type(item))
            if not (text := encode(item) if encode else self._encode_inline(item, max_depth - 1)):
                return None
            texts.append(text)
        if kind is dict:
            texts = list(map("{}:{}".format, texts, texts[len(value) :], strict=False))
            if not self.is_dict_ordered:
                texts.sort()
        text = f"{kind.__name__}({','.join(texts)})"
        if len(text) > _MAX_INLINE_LENGTH:
            text = _hash_text(text)
            self._long_texts[id(value), max_depth] = value, text
        return text

    def label_type(self, value: object, category: str) -> str:
        """Return the label of a container, whose `category` is the type that it compares as."""
        self.definitions[id(type(value))] = type(value)
        return type(value).__qualname__

    def describe_object(self, value: Any) -> Node:
        """Return the node of an object that is not a built-in scalar."""
        if type(value) in (list, tuple):
            return Node(type(value).__name__, value)
        if type(value) is dict:
            return Node("dict", value.items(), self.is_dict_ordered)
        if type(value) in (set, frozenset):
            return Node(self.label_type(value, "set"), value, is_ordered=False)
        if isinstance(value, type | FunctionType | ModuleType):
            return self.describe_definition(value)
        if isinstance(value, CodeType):
            names = value.co_names, value.co_varnames, value.co_freevars
            counts = value.co_argcount, value.co_kwonlyargcount, value.co_flags
            return Node(
                "code", [value.co_code, value.co_exceptiontable, value.co_consts, names, counts]
            )
        if isinstance(value, Enum):
            return Node("enum", [type(value), value.name, value.value])
        if isinstance(value, PurePath):
            return Node("path", [str(value)])
        if isinstance(value, np.generic) or type(value) in (np.ndarray, np.memmap):
            return self.describe_array(np.asarray(value))
        return self._describe_library_object(value) or self.describe_state(value)

    def describe_definition(self, value: type | FunctionType | ModuleType) -> Node:
        """Return the node of a class, a function or a module."""
        self.definitions[id(value)] = value
        if isinstance(value, FunctionType):
            return Node("function", [value.__qualname__, *get_function_state(value)])
        return Node("definition", [getattr(value, "__qualname__", value.__name__)])

    def describe_array(self, array: np.ndarray) -> Node:
        """Return the node of a NumPy array."""
        if array.dtype.kind not in "biufcmM":
            return Node("array", [array.shape, array.dtype.names, array.tolist()])
        if array.dtype.char in "gG":  # extended precision has uninitialized padding bytes
            return Node("array", [array.shape, array.astype(str).tolist()])
        contiguous = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        content_hash = hashlib.blake2b(contiguous.reshape(-1).view(np.uint8).data).digest()
        return Node("array", [array.shape, contiguous.dtype.str, content_hash])

    def describe_state(self, value: Any) -> Node:
        """Return the node of any other object, from the state that pickle would store."""
        reduce = dispatch_table.get(type(value))
        try:
            reduced: Any = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:  # a lock, a connection or a view: each library raises its own error
            if isinstance(value, Mapping):
                return Node("mapping", value.items(), is_ordered=False)
            if isinstance(value, Set):
                return Node("set", value, is_ordered=False)
            return Node("opaque", [type(value), getattr(value, "__dict__", None)])
        if isinstance(reduced, str):
            return Node("global", [type(value), reduced])
        _, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
        if isinstance(value, set | frozenset):
            arguments = set(value)
        if type(state) is dict:
            state = {key: item for key, item in state.items() if not _is_cache(value, key)}
        return Node("object", [type(value), arguments, state, list(items or ()), list(pairs or ())])

    def _describe_library_object(self, value: Any) -> Node | None:
        """Return the node of a table, graph, tensor or sparse matrix, from its public interface."""
        pandas, networkx, sparse = map(sys.modules.get, ("pandas", "networkx", "scipy.sparse"))
        if pandas and isinstance(value, pandas.DataFrame):
            columns = [column.to_numpy() for _, column in value.items()]
            axes = [value.index.to_numpy(), value.columns.to_numpy()]
            return Node(self.label_type(value, "table"), [*axes, *columns, value.attrs])
        if pandas and isinstance(value, pandas.Series):
            parts = [value.index.to_numpy(), value.to_numpy(), value.name, value.attrs]
            return Node(self.label_type(value, "series"), parts)
        if networkx and isinstance(value, networkx.Graph):
            attributes = {
                name: item
                for name, item in vars(value).items()
                if not (name.startswith("_") or _is_cache(value, name))
            }
            parts = [value.is_directed(), attributes, dict(value.nodes), dict(value.adjacency())]
            return Node(self.label_type(value, "graph"), parts)
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            widened = value.float() if value.dtype == torch.bfloat16 else value  # not in NumPy
            return Node(self.label_type(value, "tensor"), [widened.to_dense().numpy(force=True)])
        if sparse and sparse.issparse(value):
            entries = value.tocoo(copy=True)
            entries.sum_duplicates()
            entries.eliminate_zeros()
            parts = [entries.shape, *entries.coords, entries.data]
            return Node(self.label_type(value, "sparse matrix"), parts)
        return None


def _encode_real(value: float) -> str:
    return hex(int(value)) if value.is_integer() else value.hex()


def _encode_complex(value: complex) -> str:
    real = _encode_real(value.real)
    return f"{real}+{_encode_real(value.imag)}j" if value.imag else real


class EqualityHasher(ValueHasher):
    """A hasher under which equal objects, such as 1, 1.0 and ``np.int32(1)``, have equal hashes."""

    scalar_encoders: ClassVar = _SCALAR_ENCODERS | {
        bool: hex,
        float: _encode_real,
        complex: _encode_complex,
    }

    def normalize_value(self, value: Any) -> Any:
        return _convert_to_builtin(value)

    def label_type(self, value: object, category: str) -> str:
        return category

    def describe_array(self, array: np.ndarray) -> Node:
        if array.dtype.kind in "biuf":
            is_exact = array.dtype.kind in "bf" or (abs(array) <= _LARGEST_EXACT_INTEGER).all()
            if is_exact:  # the sum turns -0.0 into 0.0
                array = np.where(array == array, array.astype(np.float64) + 0.0, np.nan)
        elif array.dtype.kind in "mM":
            return Node("array", [array.shape, array.dtype.kind, array.astype(str).tolist()])
        return super().describe_array(array)

    def describe_state(self, value: Any) -> Node:
        if dataclasses.is_dataclass(value) and type(value).__eq__ is not object.__eq__:
            names = [field.name for field in dataclasses.fields(value) if field.compare]
            return Node("dataclass", [type(value), {name: getattr(value, name) for name in names}])
        if isinstance(value, Fraction):
            return Node("fraction", value.as_integer_ratio())
        if hasattr(value, "model_fields_set"):  # Pydantic also pickles which fields were given
            return Node("model", [type(value), dict(value)])
        return super().describe_state(value)


def get_function_state(function: FunctionType) -> list[Any]:
    """Return the code of `function`, its default arguments and the values in its closure."""
    cell_values = []
    for cell in function.__closure__ or ():
        try:
            cell_values.append(cell.cell_contents)
        except ValueError:  # the variable is not assigned yet
            cell_values.append(None)
    return [function.__code__, function.__defaults__, function.__kwdefaults__, cell_values]


def _convert_to_builtin(value: Any) -> Any:
    """Return the built-in object that equals `value`, or `value` if there is none."""
    if not isinstance(value, _CONVERTIBLE_TYPES):
        return value
    if isinstance(value, np.generic) and value.dtype.kind in "biufcSU":
        return value.item()
    if isinstance(value, Fraction) or (isinstance(value, Decimal) and value.is_finite()):
        fraction = Fraction(value)
        if fraction.denominator == 1:
            return fraction.numerator
        is_float = abs(fraction) < _LARGEST_EXACT_INTEGER and float(fraction) == fraction
        return float(fraction) if is_float else fraction
    if isinstance(value, bytearray):
        return bytes(value)
    for builtin in _CONTAINER_TYPES:
        if isinstance(value, builtin):
            return value if type(value) is builtin else builtin(value)
    return value


def _is_cache(value: object, name: object) -> bool:
    """Return whether the attribute `name` of `value` only stores a cached property."""
    return name in _list_cached_properties(type(value))  # type: ignore[arg-type]


@lru_cache
def _list_cached_properties(cls: type) -> frozenset[str]:
    members = {name: item for base in reversed(cls.__mro__) for name, item in vars(base).items()}
    return frozenset(name for name, item in members.items() if isinstance(item, cached_property))


def _hash_text(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=20).hexdigest()
