"""Index tensors and other constants, which are copied to the device once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
_holders: list[list[Any]] = []


def device_constant(make: Callable[P, T]) -> Callable[P, T]:
    cached: Any = lru_cache(maxsize=96)(make)

    @wraps(make)
    def get(*arguments: P.args, **keywords: P.kwargs) -> T:
        value = cached(*arguments, **keywords)
        for held in _holders:
            held.append(value)
        return value

    return get


@contextmanager
def holding_constants() -> Iterator[list[Any]]:
    """A captured graph keeps only the addresses of the constants that it uses, which the cache may drop."""
    _holders.append([])
    try:
        yield _holders[-1]
    finally:
        _holders.pop()
