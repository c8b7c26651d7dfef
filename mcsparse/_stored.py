"""Pickles: one loader, a tag for each type, a checksum. docs/architecture.md has the formats."""

import sys
import zlib
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from mcsparse._backends import backend_of, is_on_device

FORMAT = 2

Content = dict[str, Any]

_TYPES: dict[str, type["Stored"]] = {}


class Stored:
    """Makes a class pickle as its content: ``class Solution(Stored, tag="solution")``.

    Content is arrays, numbers, strings, None, other objects that pickle, and tuples, lists and
    dicts of those. A tag and the content's keys never change, so the class may be moved or renamed.
    """

    _tag: ClassVar[str]

    def __init_subclass__(cls, tag: str | None = None) -> None:
        super().__init_subclass__()
        if tag is not None:
            cls._tag, _TYPES[tag] = tag, cls

    def _content(self) -> Content:
        """What to store. The default suits a dataclass."""
        return dict(vars(self))

    def _restore(self, content: Content) -> None:
        """Set up an empty object from content of any format."""
        vars(self).update(content)

    def __reduce__(self) -> tuple[Any, ...]:
        content = self._content()
        return load, (self._tag, FORMAT, content, _checksum(content))

    def __setstate__(self, state: Content) -> None:
        """Format 1 named the class itself, and gave it the content with the format's number."""
        self._restore({key: value for key, value in state.items() if key != "format"})


def load(tag: str, format: int, content: Content, checksum: int) -> Any:
    """The object that a pickle holds. Every pickle names this function, so it must not move."""
    if format > FORMAT or tag not in _TYPES:
        raise ValueError(
            f"this pickle holds a {tag!r} of format {format}, which this release of mcsparse "
            "cannot read; upgrade mcsparse"
        )
    require(_checksum(content) == checksum, "its checksum is wrong")
    stored = object.__new__(_TYPES[tag])
    stored._restore(content)
    return stored


def require(condition: Any, fault: str) -> None:
    """Refuse stored content that fails a check."""
    if not condition:
        raise ValueError(f"this pickle is damaged: {fault}")


def _checksum(value: Any, crc: int = 0) -> int:
    """A CRC of the plain data in `value`. Objects within it look after themselves."""
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, tuple | list):
        for item in value:
            crc = _checksum(item, crc)
        return crc
    if value is None or isinstance(value, int | str):
        return zlib.crc32(str(value).encode(), crc)
    if isinstance(value, float | complex):  # as text, since a pickle may drop a NaN's sign
        return zlib.crc32(str(complex(value)).encode(), crc)
    if is_on_device(value) and hasattr(value, "strides"):
        value = backend_of(value=value).to_host(value)
    if type(value) is np.ndarray or isinstance(value, np.number):
        array = np.asarray(value)
        array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        if not array.dtype.hasobject:
            return zlib.crc32(
                array.reshape(-1).view(np.uint8).data,
                _checksum((array.dtype.str, array.shape), crc),
            )
    return crc


class _MovedModule(ModuleType):
    """Stands where format 1 looks for classes that have moved since."""

    def __init__(self, name: str, **tags: str) -> None:
        super().__init__(name)
        self._tags = tags
        sys.modules[name] = self

    def __getattr__(self, name: str) -> type[Stored]:
        if name not in self._tags:
            raise AttributeError(name)
        return _TYPES[self._tags[name]]


_MovedModule("mcsparse._krylov.operators", Diagonal="diagonal", Product="product")
_MovedModule("mcsparse._sparse.incomplete", IncompleteCholesky="cholesky", IncompleteLU="lu")
