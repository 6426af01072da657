"""Index tensors and other constants, which are copied to the device once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from threading import Lock
from typing import Any, ParamSpec, TypeVar

from cachetools import LRUCache, cached

P = ParamSpec("P")
T = TypeVar("T")
_MOST_BYTES = 2**29
_LEAST_BYTES = 2**22
_holders: list[list[Any]] = []


def device_constant(make: Callable[P, T]) -> Callable[P, T]:
    """Kept in a cache that is bounded by their `nbytes`."""
    cache: LRUCache = LRUCache(_MOST_BYTES, lambda value: max(_LEAST_BYTES, getattr(value, "nbytes", 0)))
    recall: Any = cached(cache, lock=Lock())(make)

    @wraps(make)
    def get(*arguments: P.args, **keywords: P.kwargs) -> T:
        value = recall(*arguments, **keywords)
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
