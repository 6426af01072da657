"""The demo in a viewer."""

from napari import Viewer
from qtpy.QtCore import QTimer
from qtpy.QtGui import QGuiApplication

from napari_tta.gui.adapt.dock import AdaptDock


def open_demo(viewer: Viewer) -> AdaptDock:
    if screen := QGuiApplication.primaryScreen():
        viewer.window.set_geometry(*screen.availableGeometry().getRect())
    viewer.open_sample("napari-tta", "fundus")
    dock: AdaptDock = viewer.window.add_plugin_dock_widget("napari-tta", "Adapt")[1]
    dock.run()
    QTimer.singleShot(200, viewer.reset_view)  # Once the dock has taken its room.
    return dock
