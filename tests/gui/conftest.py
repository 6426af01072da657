import gc

import pytest
from qtpy.QtCore import QSettings

import napari_tta as tta
from tests.gui.user import GAPPED, SHORT, User


@pytest.fixture(autouse=True)
def quick_collections():
    """napari collects garbage whenever a layer is removed, and would go through all of torch's objects each time."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(autouse=True)
def own_settings(tmp_path_factory):
    """So that no test sees or changes the recent models of whoever runs it."""
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(tmp_path_factory.mktemp("settings")))


@pytest.fixture
def user(make_napari_viewer, qtbot, monkeypatch):
    from napari_tta.gui.adapt.dock import AdaptDock

    viewer = make_napari_viewer(show=True)
    dock = AdaptDock(viewer)
    viewer.window.add_dock_widget(dock, name="Adapt")
    dock.window().setUpdatesEnabled(False)  # Painting in software would take much of the tests' time.
    person = User(viewer, dock, qtbot, monkeypatch)
    yield person
    dock.session.stop()
    person.wait()
    viewer.window._qt_window.hide()  # So that nobody is asked about marks that the test has not saved.


@pytest.fixture
def tiny(user, vessel_checkpoint):
    """A small image with a gap in its first line, and settings that make a run short and give it pseudo-breaks."""
    user.dock.models.choose_checkpoint(vessel_checkpoint)  # First, so that no bundled model is loaded.
    user.viewer.add_image(GAPPED, name="photo")
    user.wait()
    user.set(**SHORT)
    return user


@pytest.fixture
def fresh(tiny, vessel_checkpoint):
    """Adapts through the API, with the settings that the dock has now."""

    def adapt(image=GAPPED, **changes):
        methods = tiny.dock.methods
        adapter = tta.Adapter(
            tta.load_model(vessel_checkpoint), methods.method.value, **methods.settings.model_dump() | changes
        )
        return adapter.adapt(image)

    return adapt
