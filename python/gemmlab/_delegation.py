"""Calls NumPy with gemmlab's arrays, and makes gemmlab arrays of what it returns."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy

from . import _array
from ._storage import Host

# These make arrays, through their methods or by being called.
_FACTORIES = (
    numpy.ufunc,
    numpy.vectorize,
    numpy.random.Generator,
    numpy.random.RandomState,
)
# These do by being indexed.
_INDEXED = tuple(map(type, (numpy.r_, numpy.c_, numpy.mgrid, numpy.ogrid)))
_WRAPPED = {numpy.ndarray, *_FACTORIES}
# These look only at an array's shape and type, or return a view of it.
_NEED_NO_ELEMENTS = {
    getattr(numpy, name)
    for name in """shape ndim size result_type iscomplexobj isrealobj empty_like zeros_like ones_like
    transpose matrix_transpose swapaxes moveaxis expand_dims squeeze broadcast_to""".split()
}

Pairs = list[tuple["_array.ndarray", Host]]


def unwrap(value: Any, pairs: Pairs, view_of: Callable[[_array.ndarray], Host]) -> Any:
    """`value` with a NumPy view for each gemmlab array in it. Each is noted in `pairs`."""
    kind = type(value)
    if kind is _array.ndarray:
        pairs.append((value, view_of(value)))
        return pairs[-1][1]
    if kind is tuple or kind is list:
        # A long list of numbers is passed over at the speed of C.
        if {tuple, list, _array.ndarray, Proxy}.isdisjoint(map(type, value)):
            return value
        return kind([unwrap(item, pairs, view_of) for item in value])
    return value._target if kind is Proxy else value


def wrap(result: Any, relatives: Sequence[_array.ndarray]) -> Any:
    kind = type(result)
    if kind is numpy.ndarray:
        return _array.ndarray._adopt(result, *relatives)
    if isinstance(result, (tuple, list)) and not _WRAPPED.isdisjoint(map(type, result)):
        return getattr(kind, "_make", kind)(wrap(item, relatives) for item in result)
    if kind is numpy.lib.npyio.NpzFile:
        return Archive(result)
    return Proxy(result) if kind in _WRAPPED else result


def call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    only_read: tuple[Any, ...] = (),
    dispatch: bool = True,
) -> Any:
    """The arguments in `only_read` go first. NumPy may change any other, or keep a view of it."""
    read: Pairs = []
    exposed: Pairs = []
    read_only, expose = _array.ndarray._read, _array.ndarray._expose
    if args and type(args[0]) is _array.ndarray and function in _NEED_NO_ELEMENTS:
        only_read, args, read_only = (args[0],), args[1:], _array.ndarray._describe
    if not dispatch:
        function = getattr(function, "_implementation", function)
    result = function(
        *unwrap(only_read, read, read_only),
        *unwrap(args, exposed, expose),
        **{name: unwrap(value, exposed, expose) for name, value in kwargs.items()},
    )
    for array, _ in exposed:
        array._storage.host_has_changed()

    out = kwargs.get("out")
    if out is not None and result is (out[0] if type(out) is tuple else out):
        return result
    for array, view in read + exposed:
        if result is view:
            return array
    return wrap(result, [array for array, _ in read + exposed])


def call_ufunc(ufunc: numpy.ufunc, method: str, args: tuple[Any, ...], kwargs: Any) -> Any:
    inputs = {"__call__": ufunc.nin, "at": 0}.get(method, 1)
    return call(getattr(ufunc, method), args[inputs:], kwargs, only_read=args[:inputs])


def delegate(value: Any) -> Any:
    """What stands in gemmlab for one of NumPy's functions or other objects."""
    if type(value).__module__ in ("types", "typing"):
        return value
    if isinstance(value, type):
        return FactoryType(value) if issubclass(value, _FACTORIES[1:]) else value
    if isinstance(value, _INDEXED):
        return Indexed(value)
    if not inspect.isroutine(value):
        return Proxy(value) if callable(value) or isinstance(value, _FACTORIES) else value

    @functools.wraps(value)
    def function(*args: Any, **kwargs: Any) -> Any:
        # A list of arrays would be unwrapped into a copy, and that would be shuffled.
        if function.__name__ == "shuffle" and args and type(args[0]) is list:
            return value(*args, **kwargs)
        return call(value, args, kwargs)

    return function


class Proxy:
    """One of NumPy's objects, which gives gemmlab arrays where it would give NumPy's."""

    def __init__(self, target: Any) -> None:
        self._target = target
        self.__doc__ = target.__doc__

    def __getattr__(self, name: str) -> Any:
        if name == "_target":
            raise AttributeError(name)
        return delegate(getattr(self._target, name))

    # So that `isinstance` takes it for the object itself.
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._target)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if type(self._target) is numpy.ufunc:
            return call_ufunc(self._target, "__call__", args, kwargs)
        return call(self._target, args, kwargs)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return delegate, (self._target,)

    def __dir__(self) -> list[str]:
        return dir(self._target)

    def __repr__(self) -> str:
        return repr(self._target)


class FactoryType(Proxy):
    """The type of such an object. Calling it gives a proxy."""

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self._target)

    def __or__(self, other: Any) -> Any:
        return self._target | other

    def __ror__(self, other: Any) -> Any:
        return other | self._target


class Indexed(Proxy):
    def __getitem__(self, key: Any) -> Any:
        return call(self._target.__getitem__, (key,), {})


class Archive(Indexed, Mapping[str, Any]):
    """An open `.npz` file."""

    def __iter__(self) -> Iterator[str]:
        yield from self._target

    def __len__(self) -> int:
        return len(self._target)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *exception: object) -> None:
        self._target.close()
