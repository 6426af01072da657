"""Write results on a thread of their own, while the next image is adapted to."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from napari_tta.errors import TTAError, cause_of


class DiskFailure(TTAError):
    """The error that ends a study because no further write would succeed, as on a full disk."""


@contextmanager
def ending_on_disk_failure(what: object) -> Iterator[None]:
    try:
        yield
    except TTAError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        # NumPy tells of a full disk only by the number of bytes that it wrote.
        cause = cause_of(error.__cause__) if error.__cause__.errno else "the disk seems to be full"
        raise DiskFailure(f"Cannot write {what}: {cause}, so mend that and run the study again to resume.") from error


class BackgroundSaver:
    """Saves one result at a time on another thread, so a slow disk slows the work and does not fill memory."""

    def __init__(self, thread: ThreadPoolExecutor) -> None:
        self._thread = thread
        self._pending: Future[bool] | None = None

    def begin(self, save: Callable[[], bool]) -> None:
        self.finish()
        self._pending = self._thread.submit(save)

    def finish(self) -> bool:
        """Wait, and tell whether the result was saved."""
        pending, self._pending = self._pending, None
        return pending.result() if pending else True
