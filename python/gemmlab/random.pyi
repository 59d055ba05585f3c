from typing import Any, Protocol

from numpy.typing import DTypeLike

class _Draw(Protocol):
    def __call__(self, *args: Any, dtype: DTypeLike = ..., **kwargs: Any) -> Any: ...

rand: _Draw
randn: _Draw
random: _Draw
random_sample: _Draw
uniform: _Draw
normal: _Draw
standard_normal: _Draw

from numpy.random import *  # type: ignore[assignment]
