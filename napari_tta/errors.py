"""Failures as one sentence that names the cause."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

_OUT_OF_MEMORY = re.compile(
    r"out of memory|can't allocate memory"
    r"|not enough memory|bad allocation|bad_alloc"  # Windows' allocator, and C++'s
    r"|could not create a primitive(?! descriptor)"  # oneDNN; a descriptor fails for what is not supported
    r"|alloc(ation)?_failed"  # cuBLAS, cuDNN and cuFFT
    r"|invalid buffer size",  # Apple's MPS
    re.IGNORECASE,
)


class TTAError(Exception):
    """A failure whose message is fit to show to the user as it is."""


class OutOfMemory(TTAError):
    """The same work may succeed in smaller pieces."""


class NeedsTrust(TTAError):
    """Going on would run code that came with a file."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason}: if you trust its source, pass --trust or trust=True.")
        self.reason = reason


class Stopped(BaseException):
    """The user stopped the work. Like KeyboardInterrupt, it passes through handlers of errors."""


def cause_of(error: Exception) -> str:
    """What went wrong, as one line without a full stop."""
    text = str(error).strip()
    if isinstance(error, ValidationError):
        text = _complaint(dict(error.errors()[0]))
    elif _is_out_of_memory(error):
        text = "memory ran out, so choose a smaller working size or batch"
    elif isinstance(error, OSError) and error.strerror:
        text = error.strerror.lower()
    return text.splitlines()[0].rstrip(". ") if text else type(error).__name__


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def _complaint(detail: dict) -> str:
    key = str(detail["loc"][0]) if detail["loc"] else ""
    message = detail["msg"].removeprefix("Value error, ")
    if detail["type"] == "extra_forbidden":
        return f"{key} is not a known key"
    if detail["type"] == "missing":
        return f"{key} is missing"
    return f"{key} {message.removeprefix('Input ')}, not {detail['input']!r}" if key else message


@contextmanager
def explained(what_failed: str) -> Iterator[None]:
    """Turn any other error into a TTAError that reads "<what failed>: <cause>."."""
    try:
        yield
    except TTAError:
        raise
    except SystemExit as error:
        raise TTAError(f"{what_failed}: the code that it ran asked to exit ({error.code}).") from error
    except Exception as error:
        kind = OutOfMemory if _is_out_of_memory(error) else TTAError
        raise kind(f"{what_failed}: {cause_of(error)}.") from error
