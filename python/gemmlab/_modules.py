"""Makes each of NumPy's names and modules reachable under gemmlab."""

import importlib
import importlib.abc
import importlib.machinery
import importlib.util
from types import FunctionType, ModuleType
from typing import Any

from ._delegation import Unbound, delegate


def lend_names(source: ModuleType, namespace: dict[str, Any]) -> None:
    """Gives the module with this namespace each name of `source` that it lacks, on first use."""

    def __getattr__(name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        value = getattr(source, name)
        if isinstance(value, ModuleType) and value.__name__.startswith("numpy."):
            value = importlib.import_module("gemmlab" + value.__name__.removeprefix("numpy"))
        own = delegate(value)
        if type(own) in (FunctionType, Unbound):
            # Pickle finds a function by these.
            own.__module__, own.__qualname__ = namespace["__name__"], name
        return namespace.setdefault(name, own)

    lent = [name for name in getattr(source, "__all__", dir(source)) if not name.startswith("_")]
    names = sorted({*namespace.get("__all__", []), *lent})
    namespace.update(__getattr__=__getattr__, __all__=names, __dir__=lambda: names)
    # Only a package can have modules imported from it.
    namespace.setdefault("__path__", [])


def _numpys(name: str) -> str:
    return "numpy" + name.removeprefix("gemmlab")


class Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports `gemmlab.NAME` for `numpy.NAME`, where gemmlab has no such file."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        if name.startswith("gemmlab.") and importlib.util.find_spec(_numpys(name)):
            return importlib.machinery.ModuleSpec(name, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        source = importlib.import_module(_numpys(module.__name__))
        module.__doc__ = source.__doc__
        lend_names(source, vars(module))
