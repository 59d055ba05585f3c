"""`numpy.random`, whose arrays are gemmlab's. As in CuPy, the usual functions take a `dtype`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy

from ._delegation import delegate, unbound
from ._modules import lend_names


def _with_dtype(draw: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(draw)
    def function(*args: Any, dtype: Any = None, **kwargs: Any) -> Any:
        drawn = draw(*args, **kwargs)
        if dtype is None:
            return drawn
        return numpy.dtype(dtype).type(drawn) if isinstance(drawn, float) else drawn.astype(dtype)

    function.__module__, function.__qualname__ = __name__, draw.__name__
    return unbound(function)


for _name in "rand randn random random_sample uniform normal standard_normal".split():
    globals()[_name] = _with_dtype(delegate(getattr(numpy.random, _name)))
lend_names(numpy.random, globals())
