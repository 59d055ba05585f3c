"""The array type. It holds a NumPy array, and has NumPy do all but the linear algebra."""

from __future__ import annotations

import operator
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy

from . import _delegation, _exchange, _linalg
from ._storage import Host, Storage


class ndarray:
    """An array whose `@` runs on gemmlab's kernels. It has the methods of NumPy's."""

    __slots__ = ("__weakref__", "_base", "_host", "_storage", "_token")
    __module__ = "gemmlab"
    __array_priority__ = 100
    __class_getitem__ = classmethod(types.GenericAlias)  # type: ignore[var-annotated]
    __hash__ = None  # type: ignore[assignment]

    # Its elements may be stale, and it is never handed out: see `_read` and `_expose`.
    _host: Host
    _storage: Storage
    _token: object
    _base: ndarray | None

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return _delegation.call(numpy.ndarray, args, kwargs)

    @staticmethod
    def _adopt(host: Host, *relatives: ndarray) -> ndarray:
        """`host` as a gemmlab array. It may be a view of one of `relatives`."""
        root = host
        while type(root.base) is numpy.ndarray:
            root = root.base
        self = object.__new__(ndarray)
        self._host = host.view()
        for relative in relatives:
            if relative._storage.root is root:
                self._storage = relative._storage
                self._base = relative if relative._base is None else relative._base
                break
        else:
            self._storage, self._base = Storage(root), None
        self._token = self._storage.token
        return self

    def _become(self, other: ndarray) -> None:
        """Takes the place of `other`, which is new."""
        self._host, self._storage, self._token = other._host, other._storage, other._token
        self._base = None

    def _describe(self) -> Host:
        """A view whose elements may be stale."""
        return self._host.view()

    def _read(self) -> Host:
        """A current view, for something that neither changes it nor keeps it."""
        self._storage.fetch()
        return self._host.view()

    def _expose(self) -> Host:
        """A current view, for something that may do either."""
        view = self._read()
        self._storage.host_may_change()
        return view

    def _derive(self, derive: Callable[[Host], Any]) -> Any:
        """What `derive` makes of this array. A view needs no elements, so it stays on the device."""
        if self._storage.host_is_stale:
            result = derive(self._describe())
            if type(result) is numpy.ndarray and result.base is self._storage.root:
                return self._adopt(result, self)
        return _delegation.wrap(derive(self._read()), [self])

    @property
    def base(self) -> ndarray | None:
        return self._base

    @property
    def device(self) -> str:
        """Where its elements are now: "cpu", or "gpu" or "sim" if only that device has them."""
        mirror = self._storage.mirror
        if not (mirror and self._storage.host_is_stale):
            return "cpu"
        return "sim" if mirror.device.ordinal is None else "gpu"

    def get(self) -> Host:
        """A copy, as a NumPy array."""
        return self._read().copy("K")

    def dot(self, b: Any, out: Any = None) -> Any:
        return _linalg.dot(self, b, out)

    def setflags(self, *args: Any, **kwargs: Any) -> None:
        self._host.setflags(*args, **kwargs)

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        """As in NumPy, but views keep the old elements."""
        resized = self._read().copy("A")
        resized.resize(*shape, refcheck=False)
        self._become(self._adopt(resized))

    def __matmul__(self, other: Any) -> Any:
        return NotImplemented if _declines_ufuncs(other) else _linalg.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _linalg.matmul(other, self)

    def __imatmul__(self, other: Any) -> Any:
        if numpy.ndim(other) < 2:
            raise ValueError("inplace matrix multiplication requires a matrix on the right")
        return _linalg.matmul(self, other, self)

    def __getitem__(self, key: Any) -> Any:
        key = _delegation.unwrap(key, [], ndarray._read)
        return self._derive(lambda host: host[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        key, value = _delegation.unwrap((key, value), [], ndarray._read)
        self._expose()[key] = value
        self._storage.host_has_changed()

    def __len__(self) -> int:
        return len(self._host)

    def __iter__(self) -> Iterator[Any]:
        if self._host.ndim == 0:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _exchange.asarray, (self._read(),)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Host:
        # Writes to a view would not reach a mirror that another library shares.
        if copy or (copy is None and self._storage.mirror_is_shared):
            return numpy.array(self._read(), dtype)
        if self._storage.mirror_is_shared:
            raise ValueError("the array is in GPU memory, so NumPy needs a copy of it")
        return numpy.array(self._expose(), dtype, copy=copy)

    def __buffer__(self, flags: int) -> memoryview:
        return self.__array__().data

    def __array_ufunc__(self, ufunc: numpy.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if ufunc is numpy.matmul and method == "__call__":
            return _linalg.matmul(*inputs, **kwargs)
        return _delegation.call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in _linalg.REPLACEMENTS:
            return _linalg.REPLACEMENTS[function](*args, **kwargs)
        # Dispatching again could come back here, with an array in a container that is not unwrapped.
        if all(issubclass(kind, (ndarray, numpy.ndarray)) for kind in types):
            return _delegation.call(function, args, kwargs, dispatch=False)
        return _delegation.call(function, args, kwargs)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _exchange.dlpack_device()

    def __dlpack__(self, **options: Any) -> Any:
        return _exchange.to_dlpack(self, **options)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return _exchange.cuda_array_interface(self)


def _declines_ufuncs(other: Any) -> bool:
    """Such a type wants its own reflected operator, as SciPy's sparse arrays and operators do."""
    if hasattr(other, "__array_ufunc__"):
        return other.__array_ufunc__ is None
    return getattr(other, "__array_priority__", 0) > 0 and not hasattr(other, "__array__")


def _description(name: str) -> property:
    def change(self: ndarray, value: Any) -> None:
        setattr(self._host, name, value)

    return property(operator.attrgetter(f"_host.{name}"), change)


def _attribute(name: str, lends_memory: bool) -> property:
    get = operator.attrgetter(name)

    def change(self: ndarray, value: Any) -> None:
        _delegation.call(setattr, (self, name, value), {})

    def lend(self: ndarray) -> Any:
        view = self._expose()
        # A later write would not reach a mirror that another library shares.
        if self._storage.mirror_is_shared:
            view.flags.writeable = False
        return get(view)

    return property(lend if lends_memory else lambda self: self._derive(get), change)


def _viewing(name: str) -> Callable[..., Any]:
    def method(self: ndarray, *args: Any, **kwargs: Any) -> Any:
        args = tuple(numpy.ndarray if each is ndarray else each for each in args)
        return self._derive(operator.methodcaller(name, *args, **kwargs))

    return method


def _operator(name: str) -> Callable[..., Any]:
    function = getattr(numpy.ndarray, name)

    def method(self: ndarray, *others: Any) -> Any:
        operands = _delegation.unwrap(others, [], ndarray._read)
        return _delegation.wrap(function(self._read(), *operands), [])

    return method


def _reading(name: str) -> Callable[..., Any]:
    function = getattr(numpy.ndarray, name)

    def method(self: ndarray, *args: Any, **kwargs: Any) -> Any:
        return _delegation.call(function, args, kwargs, only_read=(self,))

    return method


def _writing(name: str) -> Callable[..., Any]:
    function = getattr(numpy.ndarray, name)

    def method(self: ndarray, *args: Any, **kwargs: Any) -> Any:
        return _delegation.call(function, (self, *args), kwargs)

    return method


def _add_numpys_members() -> None:
    arithmetic = "add sub mul truediv floordiv mod pow lshift rshift and or xor".split()
    others = "divmod rdivmod lt le eq ne gt ge neg pos abs invert contains copy deepcopy".split()
    conversions = "bool int float complex index repr str format".split()
    makers: dict[str, Callable[[str], Any]] = {
        # A method that this list does not know is assumed to change the array.
        **{name: _writing for name in dir(numpy.ndarray) if not name.startswith("_")},
        **{f"__i{name}__": _writing for name in arithmetic},
        **{f"__{side}{name}__": _operator for name in arithmetic for side in ("", "r")},
        **{f"__{name}__": _operator for name in others + conversions},
    }
    known: list[tuple[Callable[[str], Any], str]] = [
        (_description, "shape dtype ndim size strides itemsize nbytes flags"),
        (lambda name: _attribute(name, False), "T mT real imag"),
        (lambda name: _attribute(name, True), "flat data ctypes"),
        (_viewing, "reshape transpose swapaxes squeeze ravel diagonal view"),
        (_reading, "all any argmax argmin argsort astype clip conj copy cumprod cumsum flatten"),
        (_reading, "item max mean min nonzero prod repeat round std sum take tobytes tolist"),
        (_reading, "trace var"),
    ]
    for maker, names in known:
        makers.update(dict.fromkeys(names.split(), maker))
    for name, maker in makers.items():
        if name not in vars(ndarray):
            member = maker(name)
            member.__doc__ = getattr(numpy.ndarray, name).__doc__
            setattr(ndarray, name, member)


_add_numpys_members()
