"""The step's pseudo-breaks, and the chosen one close up."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QGridLayout, QLabel

from napari_tta.engine.inspection import position_text
from napari_tta.gui.adapt.overlay_panel import PRACTICE_GAPS
from napari_tta.gui.inspect.navigator import Navigator
from napari_tta.gui.inspect.pages.base import Page, PageQuery
from napari_tta.gui.jobs.result import Result
from napari_tta.gui.jobs.session import Session
from napari_tta.gui.widgets.position_list import PositionList

if TYPE_CHECKING:
    from napari_tta.engine.pseudo_breaks import CloseUp, PseudoBreak
    from napari_tta.engine.step import Step

_SIDE = 88
_CAPTIONS = (("Original", "its mask"), ("Background", "its mask"), ("With the gap", "its mask"))


class BreaksPage(Page):
    """The list of pseudo-breaks, under pictures of the chosen one."""

    def __init__(self, session: Session, navigator: Navigator) -> None:
        super().__init__(session)
        self._navigator = navigator
        self._breaks: list[PseudoBreak] = []
        self.list = PositionList(["Position", "The model"])
        self.pictures, self.predictions = [QLabel() for _ in _CAPTIONS], [QLabel() for _ in _CAPTIONS]
        grid = QGridLayout()
        grid.setSpacing(1)
        self._captions: list[QLabel] = []
        for column, (above, below) in enumerate(_CAPTIONS):
            self._captions += QLabel(above), QLabel(below)
            labels = self._captions[-2], self.pictures[column], self._captions[-1], self.predictions[column]
            for line, label in enumerate(labels):
                grid.addWidget(label, line, column, Qt.AlignmentFlag.AlignHCenter)
        self.column.addWidget(self.note)
        self.column.addLayout(grid)
        self.column.addWidget(self.list, 1)
        self.list.chosen.connect(self._visit)

    def empty(self) -> None:
        self._breaks = []
        self.list.fill([])
        for label in (*self.pictures, *self.predictions):
            label.clear()
        for label in self._captions:
            label.hide()

    def begin(self, result: Result) -> Iterator[PageQuery]:
        yield PageQuery(lambda: result.breaks, partial(self._show_list, result.step))

    def _show_list(self, step: "Step", breaks: "list[PseudoBreak]") -> None:
        self._breaks = breaks
        self.list.fill(
            [
                [position_text(step, one.centre), "mended it" if one.bridged else "has not mended it yet"]
                for one in breaks
            ]
        )
        self.note.setText("This step made no practice gaps (pseudo-breaks).")
        if breaks:
            self.queries.append(self._close_up(step, 0))

    def _visit(self, number: int) -> None:
        if result := self.session.result:
            self._navigator.visit(result, self._breaks[number].centre)
            self.queries.clear()
            self.queries.append(self._close_up(result.step, number))
            self.session.inspect()

    def _close_up(self, step: "Step", number: int) -> PageQuery:
        return PageQuery(partial(step.close_up, number), partial(self._show_patches, number))

    def _show_patches(self, number: int, patches: "tuple[CloseUp, ...]") -> None:
        self.note.setText(f"{PRACTICE_GAPS} This is gap {number + 1} of {len(self._breaks)}. N visits the next.")
        for patch, picture, prediction in zip(patches, self.pictures, self.predictions, strict=True):
            picture.setPixmap(_enlarged(patch.picture))
            prediction.setPixmap(_enlarged(patch.prediction))
        for label in self._captions:
            label.show()


def _enlarged(pixels: np.ndarray) -> QPixmap:
    data, (height, width) = pixels.tobytes(), pixels.shape[:2]
    kind = QImage.Format.Format_RGB888 if pixels.ndim == 3 else QImage.Format.Format_Grayscale8
    image = QImage(data, width, height, len(data) // height, kind).copy()
    return QPixmap.fromImage(image.scaled(_SIDE, _SIDE, Qt.AspectRatioMode.KeepAspectRatio))
