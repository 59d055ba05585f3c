"""The methods of both array types. NumPy does all but the linear algebra."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy

from . import _exchange, _native, _products, _systems
from ._arrays import ArrayType, DeviceArray, adopt, host_of, ndarray
from ._delegation import NEED_NO_ELEMENTS, call, call_ufunc
from ._exchange import ORDINARY, is_foreign
from ._storage import Host, Storage

Method = Callable[..., Any]

_ARITHMETIC = "add sub mul truediv floordiv mod pow lshift rshift and or xor".split()
_OPERATORS: dict[str, Method] = {
    name: getattr(operator, f"__{name}__") for name in [*_ARITHMETIC, *"lt le eq ne gt ge".split()]
} | {"divmod": divmod}
_REFLECTED = [*_ARITHMETIC, "divmod"]
_SIMPLE = ORDINARY - {DeviceArray}
_REPLACEMENTS: dict[Any, Method] = {
    numpy.dot: _products.dot,
    numpy.linalg.matmul: _products.matmul,
    numpy.linalg.solve: _systems.solve,
}


def _members_of(*classes: type) -> Callable[[type], None]:
    """Gives `classes` the methods and properties of the decorated class."""

    def give(source: type) -> None:
        for name, member in vars(source).items():
            if callable(member) or isinstance(member, property):
                for target in classes:
                    setattr(target, name, member)

    return give


def _apply(function: Method, left: Any, right: Any) -> Any:
    """With plain NumPy arrays, so that a matrix or a masked array keeps its say in the result."""
    left, right = (host_of(each) if type(each) is ndarray else each for each in (left, right))
    return call(function, (left, right), {}, 2)


@_members_of(ndarray, DeviceArray)
class _Both:
    def get(self) -> Host:
        """A copy, as a NumPy array."""
        return host_of(self).copy("K")

    def dot(self: Any, /, b: Any, out: Any = None) -> Any:
        return _products.dot(self, b, out)

    def __matmul__(self: Any, other: Any) -> Any:
        if type(self) not in ORDINARY:
            return numpy.ndarray.__matmul__(self, other)
        if is_foreign(other):
            return _apply(operator.matmul, self, other)
        return _products.matmul(self, other)

    def __rmatmul__(self: Any, other: Any) -> Any:
        if type(self) not in ORDINARY:
            return numpy.ndarray.__rmatmul__(self, other)
        if is_foreign(other):
            return _apply(operator.matmul, other, self)
        return _products.matmul(other, self)

    def __imatmul__(self: Any, other: Any) -> Any:
        if is_foreign(self) or is_foreign(other) or _exchange.as_operand(other).ndim < 2:
            return call(numpy.ndarray.__imatmul__, (self, other), {})
        return _products.matmul(self, other, self)


@_members_of(ArrayType)
class _OfTheClass:
    """A program that says `np.ndarray` means every array, so each counts as an instance."""

    def __instancecheck__(cls: Any, instance: object) -> bool:
        return issubclass(type(instance), cls)

    def __subclasscheck__(cls: Any, subclass: type) -> bool:
        if cls is ndarray:
            return issubclass(subclass, (numpy.ndarray, DeviceArray))
        return type.__subclasscheck__(cls, subclass)

    def __call__(cls: Any, *args: Any, **kwargs: Any) -> Any:
        if cls is ndarray:
            return call(numpy.ndarray, args, kwargs)
        return type.__call__(cls, *args, **kwargs)


@_members_of(ndarray)
class _OnTheHost:
    """A program's own subclass inherits these, and gets NumPy's behaviour from each."""

    @property
    def __array_priority__(self) -> float:
        """Any other subclass decides the type of a result, as it would beside a plain array."""
        return -1.0 if type(self) is ndarray else 0.0

    def __array_wrap__(self: Any, array: Any, context: Any = None, scalar: bool = False) -> Any:
        if type(self) is ndarray:
            if scalar:
                return array[()]
            if context is not None:
                return _native.adopt_new(array)
        return numpy.ndarray.__array_wrap__(self, array, context, scalar)

    def nonzero(self: Any) -> Any:
        return call(numpy.ndarray.nonzero, (self,), {})

    def __repr__(self: Any) -> str:
        return numpy.ndarray.__repr__(host_of(self) if type(self) is ndarray else self)


def _host_operator(name: str, otherwise: Method) -> Method:
    numpys = getattr(numpy.ndarray, name)

    def method(self: Any, other: Any) -> Any:
        if type(self) is not ndarray:
            return numpys(self, other)
        if type(other) in _SIMPLE:
            return _native.adopt_new(numpys(self, other))
        # Python gives a subclass the first turn only against the class that it derives from.
        if isinstance(other, numpy.ndarray):
            return otherwise(self, other)
        return call(numpys, (self, other), {}, 2)

    return method


def _derive(array: DeviceArray, derive: Method) -> Any:
    """What `derive` makes of an array. A view needs no elements, so it stays on the device."""
    if array._storage.host_is_stale:
        view = derive(array._describe())
        if type(view) is numpy.ndarray and view.base is array._storage.root:
            view = adopt(view, [array])
            if type(view) is DeviceArray:
                return view
        del view
    return call(derive, (array,), {}, 1)


def _lend(array: DeviceArray) -> Host:
    """For code that may keep it, and write to it at any time."""
    if not array._storage.mirror_is_shared:
        return array._expose()
    # A write would not reach the GPU memory that another library shares.
    copy = array._read().copy("K")
    copy.flags.writeable = False
    return copy


@_members_of(DeviceArray)
class _OnTheDevice:
    @property
    def base(self: Any) -> Any:
        return self._base

    @property
    def device(self: Any) -> str:
        """Where its elements are now: "cpu", or "gpu" if only the GPU has them."""
        return "gpu" if self._storage.host_is_stale else "cpu"

    @property
    def ctypes(self: Any) -> Any:
        # A bare address can be written through long after, so the storage is never private again.
        self._storage.lent_for_good = view = _lend(self)
        return view.ctypes

    def setflags(self: Any, *args: Any, **kwargs: Any) -> None:
        self._host.setflags(*args, **kwargs)

    def resize(self: Any, *shape: Any, refcheck: bool = True) -> None:
        has_views = sys.getrefcount(self._token) > 3 or not self._storage.is_private()
        if self._base is not None or self._storage.mirror_is_shared or (refcheck and has_views):
            raise ValueError("cannot resize an array that shares its memory: use np.resize")
        resized = self._read().copy("A")
        resized.resize(*shape, refcheck=False)
        DeviceArray.__init__(self, resized, Storage(resized))

    def __getitem__(self: Any, key: Any) -> Any:
        return _derive(self, operator.itemgetter(key))

    def __setitem__(self: Any, key: Any, value: Any) -> None:
        target, parts = self, key if type(key) is tuple else (key,)
        if self._storage.mirror_is_shared and {int, slice}.issuperset(map(type, parts)):
            # Only this part is copied to the host and back.
            target, key = self[(*parts, ...)], ...
        call(lambda key, value, host: host.__setitem__(key, value), (key, value, target), {}, 2)

    def __len__(self: Any) -> int:
        return len(self._host)

    def __iter__(self: Any) -> Iterator[Any]:
        if self.ndim == 0:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(len(self)))

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return _exchange.asarray, (self.get(),)

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> Host:
        if self.dtype == bool and dtype is not None and numpy.dtype(dtype).kind in "iu":
            raise TypeError("a mask in GPU memory would be read as positions\nhelp: use .get()")
        if copy or (dtype is not None and self.dtype != dtype):
            return numpy.array(self._read(), dtype, copy=copy)
        if copy is False and self._storage.mirror_is_shared:
            raise ValueError("the array is in GPU memory, so NumPy needs a copy of it")
        return _lend(self)

    def __buffer__(self: Any, flags: int) -> memoryview:
        if self.dtype == bool:
            # NumPy then calls `__array__`, and says which type it wants.
            raise BufferError("a mask in GPU memory has no buffer\nhelp: use .get()")
        return _lend(self).data

    def __array_ufunc__(self, ufunc: numpy.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if ufunc is numpy.matmul and method == "__call__":
            return _products.matmul(*inputs, **kwargs)
        return call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in NEED_NO_ELEMENTS:
            return call(function, args, kwargs)
        if function in _REPLACEMENTS:
            return _REPLACEMENTS[function](*args, **kwargs)
        # Dispatching again could come back here, with an array in a container that is not unwrapped.
        if all(issubclass(kind, ndarray) for kind in types):
            function = getattr(function, "_implementation", function)
        result = call(function, args, kwargs)
        # A library that calls NumPy itself, as SciPy does, expects a real array.
        is_own = type(result) is DeviceArray and result is not kwargs.get("out")
        if is_own and not result._storage.mirror_is_shared:
            return _lend(result).view(ndarray)
        return result

    __dlpack_device__ = _exchange.dlpack_device
    __dlpack__ = _exchange.to_dlpack
    __cuda_array_interface__ = property(_exchange.cuda_array_interface)


def _description(name: str) -> property:
    def change(self: DeviceArray, value: Any) -> None:
        setattr(self._host, name, value)

    return property(operator.attrgetter(f"_host.{name}"), change)


def _attribute(name: str, lends_memory: bool) -> property:
    get = operator.attrgetter(name)

    def change(self: DeviceArray, value: Any) -> None:
        call(setattr, (self, name, value), {})

    return property(lambda self: get(_lend(self)) if lends_memory else _derive(self, get), change)


def _viewing(name: str) -> Method:
    def method(self: DeviceArray, *args: Any, **kwargs: Any) -> Any:
        args = tuple(
            numpy.ndarray if each is ndarray or each is DeviceArray else each for each in args
        )
        return _derive(self, operator.methodcaller(name, *args, **kwargs))

    return method


def _delegated(name: str, reads: int) -> Method:
    function = getattr(numpy.ndarray, name)

    def method(self: DeviceArray, *args: Any, **kwargs: Any) -> Any:
        return call(function, (self, *args), kwargs, reads)

    return method


def _add_operators() -> None:
    def add(name: str, method: Method) -> None:
        setattr(DeviceArray, name, method)
        setattr(ndarray, name, _host_operator(name, method))

    for name, function in _OPERATORS.items():
        add(f"__{name}__", lambda self, other, function=function: _apply(function, self, other))
        if name in _REFLECTED:
            add(
                f"__r{name}__", lambda self, other, function=function: _apply(function, other, self)
            )


def _add_numpys_members() -> None:
    reading = (
        "neg pos abs invert contains copy deepcopy bool int float complex index repr str format"
    )
    makers: dict[str, Callable[[str], Any]] = {
        # A method that this list does not know is assumed to change the array.
        **{name: lambda name: _delegated(name, 0) for name in dir(numpy.ndarray) if name[0] != "_"},
        **{f"__i{name}__": lambda name: _delegated(name, 0) for name in _ARITHMETIC},
    }
    known: list[tuple[Callable[[str], Any], str]] = [
        (_description, "shape dtype ndim size strides itemsize nbytes flags"),
        (lambda name: _attribute(name, False), "T mT real imag"),
        (lambda name: _attribute(name, True), "flat data"),
        (_viewing, "reshape transpose swapaxes squeeze ravel diagonal view"),
        (lambda name: _delegated(name, 1), " ".join(f"__{name}__" for name in reading.split())),
        (
            lambda name: _delegated(name, 1),
            """all any argmax argmin argsort astype clip conj copy cumprod cumsum flatten item max
            mean min nonzero prod repeat round std sum take tobytes tolist trace var""",
        ),
    ]
    for maker, names in known:
        makers.update(dict.fromkeys(names.split(), maker))
    for name, maker in makers.items():
        if name not in vars(DeviceArray):
            member = maker(name)
            member.__doc__ = getattr(numpy.ndarray, name).__doc__
            setattr(DeviceArray, name, member)


_add_operators()
_add_numpys_members()
