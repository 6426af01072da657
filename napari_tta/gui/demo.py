"""The demo in a viewer."""

from napari import Viewer
from qtpy.QtCore import QTimer
from skimage.data import retina

from napari_tta.gui.adapt.dock import AdaptDock


def open_demo(viewer: Viewer, model: str) -> AdaptDock:
    viewer.add_image(retina(), name="retina")
    dock: AdaptDock = viewer.window.add_plugin_dock_widget("napari-tta", "Adapt")[1]
    dock.models.source.value = model
    dock.run()
    QTimer.singleShot(200, viewer.reset_view)  # Once the dock has taken its room.
    return dock
