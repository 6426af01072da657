"""napari-tta demo"""

import os
import sys
from pathlib import Path
from tempfile import mkdtemp

from typer import echo

_MODEL = "fundus"
_MASK_COLOUR = (0, 255, 255)


def demo() -> None:
    """Adapt the bundled fundus model to a real photo: in napari or, without a display, into files."""
    if _has_display():
        import napari

        from napari_tta.gui.demo import open_demo

        open_demo(napari.Viewer())
        napari.run()
    else:
        _save_demo()


def _has_display() -> bool:
    return sys.platform in ("win32", "darwin") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def _save_demo() -> None:
    from dataclasses import replace

    import numpy as np
    from skimage.data import retina

    from napari_tta import Adapter, load_model
    from napari_tta.engine.export import save_mask
    from napari_tta.io.files import write_image

    adapter = Adapter(load_model(_MODEL))
    echo(f"There is no display, so the result is saved instead. {adapter.hardware.describe()}")
    step = adapter.adapt(retina()).steps[-1]
    # A new folder each time, so that nothing is ever replaced.
    folder = Path(mkdtemp(prefix="napari-tta-demo-", dir=Path.cwd()))
    photo = step.image.scan
    overlay = np.where(step.mask[..., None], np.array(_MASK_COLOUR, np.uint8), photo.data)
    save_mask(step, folder / "retina_mask.png")
    write_image(folder / "retina_overlay.png", replace(photo, data=overlay))
    echo(f"ADIC: {step.quality:.2f}\nMask: {folder / 'retina_mask.png'}\nOverlay: {folder / 'retina_overlay.png'}")
