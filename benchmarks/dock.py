"""How long the Adapt dock keeps a user waiting, against the engine in the same run: python -m benchmarks.dock"""

import gc
import time
from tempfile import TemporaryDirectory

import napari
import numpy as np
import psutil
import torch
from qtpy.QtCore import QEventLoop, QSettings, QTimer

import napari_tta as tta
from benchmarks.common import DATA, checkpoint, model, row, timed

IMAGE = DATA / "dendrite_adult/train/images/Adults_10_m.png"


class Watch:
    """Keeps the event loop turning, and notes its pauses. Faster timers would slow what they watch."""

    def __init__(self):
        self.pauses, self._last, self._timer = [], time.perf_counter(), QTimer(interval=20)
        self._timer.timeout.connect(self._tick)
        self._timer.start()

    def until(self, act, is_done):
        start = self._last = time.perf_counter()
        loop, poll = QEventLoop(), QTimer(interval=50)
        poll.timeout.connect(lambda: is_done() and loop.quit())
        act()
        poll.start()
        loop.exec()
        return time.perf_counter() - start

    def _tick(self):
        self.pauses.append(time.perf_counter() - self._last)
        self._last = time.perf_counter()


def resident():
    gc.collect()
    return psutil.Process().memory_info().rss / 2**20


def main():
    scratch = TemporaryDirectory()  # For the list of recent models.
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, scratch.name)
    viewer, watch = napari.Viewer(), Watch()
    (layer,) = viewer.open(IMAGE)
    dock = viewer.window.add_plugin_dock_widget("napari-tta", "Adapt")[1]
    session, frames = dock.session, []
    session.shown.connect(lambda result: result and frames.append((result.step.index, time.perf_counter())))

    def settle(act=lambda: None):
        frames.clear()
        start = time.perf_counter()
        watch.until(act, lambda: not session.is_busy)
        return {index: when - start for index, when in reversed(frames)}

    settle(lambda: dock.models.choose_checkpoint(checkpoint("larva")))
    settle(lambda: dock.models.replace_changes({"size": 384, "normalize": "dtype"}))
    dock.methods.preset.value = "paper"
    at_start = resident()
    engine = tta.Adapter(model("larva", size=384), preset="paper")
    engine.adapt(layer.data).mask  # noqa: B018 - warms up
    settle(dock.run)
    with torch.no_grad():
        plain = np.median([timed(lambda: engine.model.module(torch.rand(1, 3, 384, 384)))[1] for _ in range(5)])

    row("Work", "Dock, s", "Against, s", "Ratio")
    first, resets, memory, pauses = [], [], [], []
    for _ in range(3):
        resets.append(timed(dock.reset)[1])
        settle()
        watch.pauses = []
        first.append(settle(dock.run)[0])
        pauses += watch.pauses
    row("Run to the first overlay, against one plain pass", np.median(first), plain, np.median(first) / plain)
    engine.reset()
    engine.adapt(layer.data)
    for name, values in (
        ("router_rate", (0.02, 0.005, 0.015, 0.008, 0.01)),
        ("learning_rate", (2e-4, 5e-5, 3e-4, 7e-5, 1e-4)),
        ("threshold", (0.4, 0.6, 0.45)),
    ):
        in_dock, in_engine = [], []
        for value in values:
            in_dock.append(settle(lambda name=name, value=value: dock.methods.panel.set(**{name: value}))[6])
            engine.settings = dock.methods.settings
            in_engine.append(timed(lambda: list(engine.redo())[-1].mask)[1])
            memory.append(resident())
        row(
            f"`{name}` to its overlay, against the engine",
            np.mean(in_dock),
            np.mean(in_engine),
            sum(in_dock) / sum(in_engine),
        )
    scrubs = [settle(lambda index=index: setattr(dock.timeline.slider, "value", index))[index] for index in range(6)]
    row("Scrubbing at 1024², median and worst", np.median(scrubs), max(scrubs))
    pauses += watch.pauses
    row("Pauses of the GUI thread, 99th percentile and worst", np.percentile(pauses, 99), max(pauses))
    row("Reset", np.median(resets))
    viewer.window.remove_dock_widget(dock)
    closed_at = time.perf_counter()
    watch.until(lambda: None, lambda: time.perf_counter() > closed_at + 2)
    figures = map(round, (at_start, memory[0], memory[-1], resident()))
    row("Resident MiB before any run, after the first and the last rerun, and closed", *figures)


if __name__ == "__main__":
    main()
