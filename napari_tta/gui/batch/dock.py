"""The Batch dock: the Adapt dock's model and settings over a whole study."""

from functools import partial
from pathlib import Path
from weakref import WeakSet

import napari
from magicgui.widgets import CheckBox
from qtpy.QtCore import QTimer, Signal
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QApplication, QFileDialog, QLineEdit, QProgressBar, QVBoxLayout, QWidget

from napari_tta.analysis.tracing.study import IMAGES, measure_study
from napari_tta.batch.executors.local import LocalExecutor
from napari_tta.batch.progress import Progress
from napari_tta.batch.results.folder import NeedsOverwrite
from napari_tta.batch.results.naming import PlannedMask
from napari_tta.batch.results.summary import SummaryRow
from napari_tta.batch.review import teach_from_reviewed
from napari_tta.batch.spec import AdapterSpec, ModelReport
from napari_tta.batch.study import Study
from napari_tta.gui.adapt.dock import open_adapt_dock
from napari_tta.gui.batch.choices import bring_forward, described, show_adapt_dock, spec_of
from napari_tta.gui.batch.review_panel import ReviewPanel
from napari_tta.gui.jobs.worker import Worker
from napari_tta.gui.widgets.basics import ERROR_STYLE, Dock, agreed, aside, button, form, plain_label, row, scrolling

_NO_ADAPT_DOCK = "Choose the model and the settings in the Adapt dock."
_TEACH_HELP = "Teach the model from the masks that you have reviewed, and make all other masks again with it."
_REFRESH_MILLISECONDS = 400


class BatchDock(Dock):
    """Runs a study on a thread of its own, and lists its results for review."""

    _began = Signal(object, object)
    _reported = Signal(object, str)
    _noted = Signal(str)

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.worker, self.review = Worker(), ReviewPanel(self.viewer)
        self._results_folder, self._stopped = Path(), False
        self._tabbed_with: WeakSet[QWidget] = WeakSet()
        self._was_shown = False
        self.uses = plain_label()
        self.inputs, self.out = QLineEdit(), QLineEdit()
        self.inputs.setPlaceholderText("A folder, or scans/*/*.nii.gz")
        self.out.setPlaceholderText("A folder for the masks")
        self.stacks = CheckBox(text="Folders are stacks", tooltip="Each folder holds the slices of one image.")
        self.change_button = button(
            "Settings…",
            "Change the model and the settings in the Adapt dock.",
            partial(show_adapt_dock, self.viewer, self),
        )
        self.browse_inputs = button("Browse…", "Choose a folder of images.", self._browse_inputs)
        self.browse_out = button("Browse…", "Choose a folder for the results.", partial(self._browse, self.out))
        self.run_button = button("Run", "Adapt to each image. Masks that are already made are kept.", self.run)
        self.stop_button = button("Stop", "Stop after this pass of the network; Run resumes.", self.stop)
        self.measure = CheckBox(text="Measure", tooltip="Also write tables of lengths, branches and diameters.")
        self.teach_button = button("Teach, and run the rest again", _TEACH_HELP, self.teach)
        self.bar, self.status, self.hardware = QProgressBar(), plain_label(), aside(plain_label())
        self._lay_out()
        self._connect()
        self._tell("Choose the images and a folder for the results, then press Run.")
        self._refresh()

    def run(self) -> None:
        if chosen := self._chosen():
            self._start(*chosen, overwrite=False)

    def teach(self) -> None:
        def on_update(done: int, total: int) -> None:
            self.worker.check()
            self._noted.emit(f"Teaching: {done / total:.0%}")

        def run_the_rest(taught: AdapterSpec) -> None:
            if adapt := open_adapt_dock(self.viewer):
                adapt.models.choose_checkpoint(Path(taught.model))
            QTimer.singleShot(0, partial(self._start, taught, inputs, out, overwrite=True))  # Once the worker is idle.

        self.review.offer_to_save()
        if chosen := self._chosen():
            (spec, inputs, out), self._stopped = chosen, False
            lesson = partial(teach_from_reviewed, spec, [inputs], out, stacks=self.stacks.value, progress=on_update)
            self.worker.submit(lesson, run_the_rest)
            self._refresh()

    def stop(self) -> None:
        self.worker.cancel()
        self._stopped = True
        self._tell("Stopped. Run resumes where this left off.")

    def on_closed(self) -> None:
        self._timer.stop()
        self.worker.close()
        self.review.release()

    def showEvent(self, event: QShowEvent | None) -> None:
        super().showEvent(event)
        QTimer.singleShot(0, self._refresh)

    def _lay_out(self) -> None:
        choices = QWidget()
        rows = form(choices)
        rows.addRow("Images", row(self.inputs, self.browse_inputs, stretch=0))
        rows.addRow("Results", row(self.out, self.browse_out, stretch=0))
        rows.addRow(row(self.stacks, self.measure))
        self.bar.setTextVisible(False)
        self.bar.setFixedHeight(6)
        content = QWidget()
        layout = QVBoxLayout(content)
        layout.setContentsMargins(6, 2, 6, 2)
        layout.setSpacing(5)
        buttons = row(self.run_button, self.stop_button, self.change_button)
        teach = self.teach_button.native
        for widget in (self.uses, choices, buttons, self.bar, self.status, self.review, teach, self.hardware):
            layout.addWidget(widget, int(widget is self.review))
        # Scrolling, so that it does not stretch the window while it lies below another dock.
        outer = QVBoxLayout(self)
        outer.setContentsMargins(0, 0, 0, 0)
        outer.addWidget(scrolling(content))

    def _connect(self) -> None:
        self._began.connect(self._on_began)
        self._reported.connect(self._on_row)
        self.worker.failed.connect(self._complain)
        self.worker.idle.connect(self._on_idle)
        self.review.saved.connect(self._on_review_saved)
        self._noted.connect(self._tell_progress)
        # The Adapt dock may come, go and change at any time.
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._refresh)
        self._timer.start(_REFRESH_MILLISECONDS)
        for worker in (self.worker, self.review.results.worker):
            self.destroyed.connect(partial(_close_worker, worker))
        if application := QApplication.instance():
            application.aboutToQuit.connect(self.on_closed)

    def _chosen(self) -> tuple[AdapterSpec, Path, Path] | None:
        adapt, inputs, out = open_adapt_dock(self.viewer), self.inputs.text().strip(), self.out.text().strip()
        if adapt and inputs and out:
            return spec_of(adapt), Path(inputs), Path(out).expanduser().absolute()
        self._complain(_NO_ADAPT_DOCK if inputs and out else "Choose the images and a folder for the results first.")
        return None

    def _start(self, spec: AdapterSpec, inputs: Path, out: Path, *, overwrite: bool) -> None:
        stacks, measures, check = self.stacks.value, self.measure.value, self.worker.check

        def work() -> Progress | NeedsOverwrite:
            try:
                progress = Study(spec, [inputs], out, stacks=stacks).run(
                    LocalExecutor(check),
                    overwrite=overwrite,
                    began=self._began.emit,
                    report=lambda row, progress: self._reported.emit(row, str(progress)),
                    check=check,
                )
            except NeedsOverwrite as doubt:
                return NeedsOverwrite(doubt.reason)  # Without the traceback, which holds the model.
            if measures:
                self._noted.emit("Measuring")
                progress.notes += measure_study(out, spec.settings.channel, partial(filter, lambda _: check() is None))
            return progress

        def conclude(outcome: Progress | NeedsOverwrite) -> None:
            if isinstance(outcome, Progress):
                self._tell(" ".join([f"Done: {outcome.outcome}. Click a row to see it.", *outcome.notes]))
            else:  # Once the worker is idle again.
                QTimer.singleShot(0, partial(ask, outcome.reason))

        def ask(reason: str) -> None:
            if agreed(self, f"{reason}. Replace the results that differ?"):
                self._start(spec, inputs, out, overwrite=True)
            else:
                self._complain(f"{reason}: choose another folder.")

        self._stopped, self._results_folder = False, out
        self.review.clear()
        self.uses.setText(described(spec))
        self.bar.setRange(0, 0)
        self._tell("Loading the model…")
        self.worker.submit(work, conclude)
        self._refresh()

    def _on_began(self, planned: list[PlannedMask], report: ModelReport) -> None:
        self.review.expect([one.input for one in planned], self._results_folder, report.card.mask_values)
        self.hardware.setText(report.remarks)
        self.bar.setRange(0, len(planned))
        self.bar.setValue(0)
        self._tell_progress(f"Adapting: 0 of {len(planned)}")

    def _on_row(self, result: SummaryRow, progress: str) -> None:
        self.review.table.add(result)
        self.bar.setValue(self.bar.value() + 1)
        self._tell_progress(f"Adapting: {progress}")

    def _on_review_saved(self) -> None:
        if (self._results_folder / IMAGES).exists():
            self.measure.value = True
            self._tell("The measurements are from before your review. Press Run to bring them up to date.")

    def _on_idle(self) -> None:
        self.bar.setMaximum(max(1, self.bar.maximum()))
        self._refresh()

    def _browse_inputs(self) -> None:
        if (folder := self._browse(self.inputs)) and not self.out.text():
            self.out.setText(str(folder / "masks"))

    def _browse(self, field: QLineEdit) -> Path | None:
        if not (folder := QFileDialog.getExistingDirectory(self, "Choose a folder", field.text())):
            return None
        field.setText(folder)
        return Path(folder)

    def _refresh(self) -> None:
        busy = self.worker.is_busy
        self.run_button.enabled, self.stop_button.enabled = not busy, busy
        self.teach_button.enabled = not busy and any(one.reviewed for one in self.review.table.rows)
        for widget in (self.inputs, self.out, self.stacks.native, self.browse_inputs.native, self.browse_out.native):
            widget.setEnabled(not busy)
        if not self.isVisible():
            return
        adapt = open_adapt_dock(self.viewer)
        if adapt and adapt not in self._tabbed_with:  # Only once: the user may part them again.
            self._tabbed_with.add(adapt)
            newer, older = (adapt, self) if self._was_shown else (self, adapt)
            bring_forward(newer, tabbed_with=older)
        self._was_shown = True
        if not busy:
            self.uses.setText(described(spec_of(adapt)) if adapt else _NO_ADAPT_DOCK)

    def _tell_progress(self, progress: str) -> None:
        if not self._stopped:
            self._tell(f"{progress}…")

    def _tell(self, message: str, style: str = "") -> None:
        self.status.setStyleSheet(style)
        self.status.setText(message)

    def _complain(self, message: str) -> None:
        self._tell(message, ERROR_STYLE)


def _close_worker(worker: Worker, *_: object) -> None:
    worker.close()
