"""What someone sees who has not read the manual."""

import nibabel as nib
import numpy as np
import pytest
from napari._app_model import get_app_model
from PIL import Image
from qtpy.QtWidgets import QDockWidget

from napari_tta.gui.jobs.rendering import Overlay
from napari_tta.gui.samples import TITLES
from napari_tta.gui.widgets.plot import Plot
from tests.samples import organs


@pytest.mark.parametrize(("key", "model"), [(key, "fundus" if key == "fundus" else "neurites") for key in TITLES])
def test_a_sample_brings_the_model_that_suits_it(user, key, model):
    user.click(user.dock.images.samples[key])
    assert user.dock.models.source.value == model
    assert (str(user.viewer.layers[0].units[0]) == "micrometer") == (model == "neurites")


def test_three_clicks_lead_from_the_empty_dock_to_a_file_that_can_be_seen(user, tmp_path):
    user.dock.methods.method.value = "source"  # Only to save time.
    user.click(user.dock.images.samples["neuron"])
    user.run()
    user.export("Mask", tmp_path / "mask.png")
    assert "Good" in user.dock.status.verdict.text()
    np.testing.assert_array_equal(np.asarray(Image.open(tmp_path / "mask.png").convert("L")) > 60, user.mask.data)


def test_the_first_sliders_are_the_settings(tiny):
    sliders = tiny.dock.sliders.sliders
    sliders["threshold"].value = 70
    assert tiny.dock.methods.settings.threshold == 0.3
    tiny.set(min_size=33, test_statistics=0.8)
    assert not tiny.dock.methods.settings.check_statistics
    assert sliders["min_size"].value == 33
    tiny.dock.methods.method.value = "source"
    assert [name for name, slider in sliders.items() if slider.native.isVisible()] == ["threshold"]


def test_a_scan_is_readable_and_shows_only_its_methods_controls(user, organ_checkpoint, tmp_path):
    volume = 4 * organs()[0].astype("i2")
    volume[1:5], volume[0, 0, 0] = 150, 30_000
    nib.save(nib.Nifti1Image(volume.T, np.diag([1, 1, 5, 1])), tmp_path / "scan.nii")
    (layer,) = user.viewer.open(tmp_path / "scan.nii", plugin="napari-tta")
    assert layer.contrast_limits[1] < 1100
    user.browse(organ_checkpoint)
    user.dock.models.replace_changes({"class_names": ["", "<wall>", "blood"], "normalize": "percentile"})
    user.run()
    toggles = user.dock.toggles
    assert user.dock.methods.method.value == "tegda" and not toggles.toggles[Overlay.BREAKS].native.isVisible()
    assert all(name in toggles.legends[Overlay.MASK].text() for name in ("&lt;wall&gt;", "blood"))
    assert user.mask.data[user.viewer.dims.current_step[0]].any()


def test_a_plot_does_not_magnify_noise(qtbot):
    qtbot.addWidget(plot := Plot())
    plot.draw([0.850, 0.851, 0.850])
    assert np.ptp(plot.plotItem.viewRange()[1]) > 100 * 0.001


def test_the_menu_knows_each_dock_that_python_opened_and_the_canvas_keeps_most_of_the_screen(make_napari_viewer, qtbot):
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1366, 768)
    for name in ("Adapt", "Inspect", "Measure", "Batch"):
        viewer.window.add_plugin_dock_widget("napari-tta", name)
    qtbot.wait(100)
    window = viewer.window._qt_window
    assert viewer.window._qt_viewer.canvas.native.width() > 1366 / 2 and window.minimumSizeHint().height() <= 700
    docks = len(window.findChildren(QDockWidget))
    get_app_model().commands.execute_command("napari-tta.adapt").result()
    assert len(window.findChildren(QDockWidget)) == docks
