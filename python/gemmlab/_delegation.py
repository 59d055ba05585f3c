"""Calls NumPy with gemmlab's arrays, and makes gemmlab arrays of what it returns."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy

from . import _devices
from ._arrays import DeviceArray, adopt, ndarray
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
NEED_NO_ELEMENTS = {
    getattr(numpy, name)
    for name in """shape ndim size result_type iscomplexobj isrealobj empty_like zeros_like ones_like
    transpose matrix_transpose swapaxes moveaxis expand_dims squeeze broadcast_to""".split()
}

_Function = TypeVar("_Function", bound=Callable[..., Any])
ViewOf = Callable[[DeviceArray], Host]


class _Loan:
    """The NumPy views that one call is given in place of gemmlab's arrays."""

    __slots__ = ("on_device", "views")

    def __init__(self) -> None:
        self.views: list[tuple[Host, Any]] = []
        # Each with whether it may be written, and its storage's outsiders before it was lent.
        self.on_device: list[tuple[DeviceArray, bool, int]] = []

    def unwrap(self, value: Any, view_of: ViewOf) -> Any:
        kind = type(value)
        if kind is ndarray:
            view = numpy.asarray(value)
        elif kind is DeviceArray:
            is_written = view_of is DeviceArray._expose
            self.on_device.append((value, is_written, value._storage.outsiders()))
            view = view_of(value)
        elif kind is tuple or kind is list:
            # A long list of numbers is passed over at the speed of C.
            if _UNWRAPPED.isdisjoint(map(type, value)):
                return value
            return kind([self.unwrap(item, view_of) for item in value])
        else:
            return value._target if kind is Proxy else value
        self.views.append((view, value))
        return view

    def wrap(self, result: Any, is_new: bool = False, is_out: bool = False) -> Any:
        kind = type(result)
        if kind is numpy.ndarray:
            for view, array in self.views:
                if result is view:
                    return array
            relatives = [each[0] for each in self.on_device] if self.on_device else ()
            return result if is_out else adopt(result, relatives, is_new)
        if kind is ndarray or isinstance(result, numpy.generic):
            return result
        if isinstance(result, (tuple, list)) and not _WRAPPED.isdisjoint(map(type, result)):
            return getattr(kind, "_make", kind)([self.wrap(item) for item in result])
        if kind is numpy.lib.npyio.NpzFile:
            return Archive(result)
        return Proxy(result) if kind in _WRAPPED else result

    def end(self) -> None:
        """A view that outlives the call, as in a record or a subclass, can be written unnoticed."""
        self.views.clear()
        for array, is_written, _ in self.on_device:
            if is_written:
                array._storage.host_has_changed(array._host)
        for array, _, outsiders in self.on_device:
            storage = array._storage
            if storage.outsiders() > outsiders:
                if storage.mirror_is_shared:
                    raise BufferError(
                        "another library shares this array's GPU memory, so a NumPy view of it "
                        "could not be kept current\nhelp: use a copy, from .get()"
                    )
                storage.host_may_change()


_NO_LOAN = _Loan()


def call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    reads: int = 0,
) -> Any:
    """The first `reads` arguments are only read. NumPy may change any other."""
    loan = _NO_LOAN
    # With no GPU every array is NumPy's already.
    needs_loan = _devices.expects_gpu()
    for value in (*args, *kwargs.values()) if kwargs else args:
        needs_loan = needs_loan or type(value) is Proxy
    if needs_loan:
        loan, read, expose = _Loan(), DeviceArray._read, DeviceArray._expose
        if args and type(args[0]) is DeviceArray and function in NEED_NO_ELEMENTS:
            reads, read = 1, DeviceArray._describe
        args = [loan.unwrap(arg, read if at < reads else expose) for at, arg in enumerate(args)]
        kwargs = {name: loan.unwrap(value, expose) for name, value in kwargs.items()}

    # In a list, it has the same count of references in every version of Python.
    held = [function(*args, **kwargs)]
    is_new, out = sys.getrefcount(held[0]) == 2, kwargs.get("out")
    is_out = out is not None and held[0] is (out[0] if type(out) is tuple else out)
    result = loan.wrap(held.pop(), is_new, is_out)
    if loan.on_device:
        del args, kwargs
        loan.end()
    return result


def call_ufunc(ufunc: numpy.ufunc, method: str, args: tuple[Any, ...], kwargs: Any) -> Any:
    if method == "__call__":
        return call(ufunc, args, kwargs, ufunc.nin)
    return call(getattr(ufunc, method), args, kwargs, int(method != "at"))


class Unbound(staticmethod):  # type: ignore[type-arg]
    """A function that, like NumPy's built-in ones, is no method when it is an attribute of a class."""

    def __reduce__(self) -> str:
        return self.__qualname__


def unbound(function: _Function) -> _Function:
    return cast(_Function, Unbound(function))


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

    binds = inspect.isfunction(value) or hasattr(value, "_implementation")
    return function if binds else unbound(function)


class Proxy:
    """One of NumPy's objects, which gives gemmlab arrays where it would give NumPy's."""

    def __init__(self, target: Any) -> None:
        self._target = target
        self.__doc__ = target.__doc__

    def __getattr__(self, name: str) -> Any:
        if name == "_target":
            raise AttributeError(name)
        member = delegate(getattr(self._target, name))
        if callable(member):
            setattr(self, name, member)
        return member

    # So that `isinstance` takes it for the object itself.
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._target)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if type(self._target) is numpy.ufunc:
            return call(self._target, args, kwargs, self._target.nin)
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


_UNWRAPPED = {tuple, list, ndarray, DeviceArray, Proxy}
