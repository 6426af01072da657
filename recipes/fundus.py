"""What `fundus` learns from: good photos made to look like poor ones, with every thin vessel still labelled."""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from napari_tta.drawing.specimens import log_uniform
from recipes.patches import Patch, Picture, Source, blurred, read_pictures

CENTRELINE_WEIGHT = 4.0
CARD = {
    "size": 768,
    "normalize": "percentile",
    "description": "Retinal vessels in colour fundus photos.",
    "credit": "Trained on CHASE_DB1 (Fraz et al., IEEE TBME 2012) and HRF (Budai et al., 2013), both CC BY 4.0.",
    "licence": "CC BY 4.0",
}
_LEAST_RADIUS = 1.0
"""In working pixels. A thinner mask falls into dashes on its way back to a smaller photo."""


def sources(data: Path, rng: Generator) -> list[tuple[float, Source]]:
    """With their shares. CHASE_DB1's labels leave out the thinnest vessels, so its centrelines get less weight."""
    chase, hrf = (read_pictures(data / name / "train", 3) for name in ("chase", "hrf"))
    return [(0.45, partial(_patch, chase, 0.15)), (0.55, partial(_patch, hrf, 1))]


def _patch(pictures: list[Picture], emphasis: float, rng: Generator) -> Patch:
    picture = pictures[rng.integers(len(pictures))]
    zoom = CARD["size"] / picture.maps.shape[-1] * log_uniform(rng, 0.8, 1.4)
    patch = picture.patch(rng, zoom, _LEAST_RADIUS)
    image = patch.image / picture.percentile(99)
    if rng.random() < 0.7:
        image = _through_a_poorer_camera(image, rng)
    return Patch(_in_other_colours(image, rng), patch.mask, emphasis * patch.centreline)


def _through_a_poorer_camera(image: np.ndarray, rng: Generator) -> np.ndarray:
    ground = ndimage.uniform_filter(image, (1, 25, 25))
    image = blurred(ground + (image - ground) * log_uniform(rng, 0.6, 1.8), rng.uniform(0, 1.1))
    # Grain is partly the same in all colours, and is coarser than a pixel once a small photo is enlarged.
    grain = rng.standard_normal((4, *image.shape[1:]), np.float32)
    grain = blurred(grain[0] + rng.random() * grain[1:], rng.uniform(0.3, 1.1))
    return image + grain * (log_uniform(rng, 0.002, 0.014) / grain.std()) * (image > 0.03)


def _in_other_colours(image: np.ndarray, rng: Generator) -> np.ndarray:
    image = image.clip(0) ** log_uniform(rng, 0.7, 1.4) * np.exp(rng.normal(0, [0.1, 0.2, 0.35]))[:, None, None]
    if rng.random() < 0.08:  # A red-free photo, or the green channel alone.
        image = image[[1, 1, 1]] * rng.uniform(1, 2)
    image = (image * log_uniform(rng, 0.65, 1.25)).clip(0, rng.choice([1, 1.5]))
    return image + rng.normal(0, 0.04)
