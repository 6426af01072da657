"""One thread for all work with networks, whose results arrive on the GUI thread."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_tta.errors import Stopped, TTAError, explained

_log = logging.getLogger(__name__)


class Worker(QObject):
    """Takes one job at a time.

    napari's thread_worker would lose torch's errors, which are RuntimeErrors, and each of its threads would
    start another team of OpenMP threads.
    """

    failed = Signal(str)
    idle = Signal()
    _ended = Signal(object, object)

    def __init__(self) -> None:
        super().__init__()
        self.is_busy = False
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="napari-tta")
        self._cancelled = Event()
        self._ended.connect(self._deliver)

    def submit(self, job: Callable[[], Any], then: Callable[[Any], None]) -> None:
        self.is_busy = True
        self._cancelled.clear()
        self._executor.submit(self._work, job, then)

    def cancel(self) -> None:
        """The job ends at its next check, and nothing of it is delivered."""
        self._cancelled.set()

    def check(self) -> None:
        """For jobs to call between passes of the network."""
        if self._cancelled.is_set():
            raise Stopped

    def close(self) -> None:
        self.cancel()
        self._executor.shutdown(wait=False)

    def _work(self, job: Callable[[], Any], then: Callable[[Any], None]) -> None:
        try:
            with explained("Something went wrong"):
                self._ended.emit(then, job())
        except Stopped:
            self._ended.emit(None, None)
        except BaseException as error:  # Whatever a user's code raises, the dock must hear that the job has ended.
            _log.debug("A job failed", exc_info=True)
            self._ended.emit(self.failed.emit, str(error) or type(error).__name__)

    def _deliver(self, then: Callable[[Any], None] | None, result: Any) -> None:
        try:
            if then and not self._cancelled.is_set():
                with explained("Cannot show the result"):
                    then(result)
        except TTAError as error:
            self.failed.emit(str(error))
        self.is_busy = False
        self.idle.emit()
