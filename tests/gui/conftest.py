import pytest

from tests.gui.user import User


@pytest.fixture
def user(make_napari_viewer, qtbot, monkeypatch):
    from napari_tta.gui.dock import AdaptDock

    viewer = make_napari_viewer(show=True)
    dock = AdaptDock(viewer)
    viewer.window.add_dock_widget(dock, name="Adapt")
    person = User(viewer, dock, qtbot, monkeypatch)
    yield person
    dock.session.stop()
    person.wait()
