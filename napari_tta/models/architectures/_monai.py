"""What the shapes tell of the parts that MONAI's networks share."""

from typing import Any

from napari_tta.models.architectures import Shapes
from napari_tta.models.card import ModelCard


def monai_card(kernel_shape: tuple[int, ...], outputs: int, arguments: dict[str, Any]) -> ModelCard | None:
    """From the first convolution's shape; None unless that is 2D or 3D."""
    dimensions = len(kernel_shape) - 2
    if dimensions not in (2, 3):
        return None
    fields = {"dimensions": dimensions, "channels": kernel_shape[1], "outputs": outputs, "arguments": arguments}
    # MONAI's readers hand a volume to the network in the order of the file.
    return ModelCard.model_validate(fields | ({"axis_order": "stored"} if dimensions == 3 else {}))


def norm_at(shapes: Shapes, prefix: str, with_weights: Any = None) -> Any:
    """Instance and group norms store the same weights: `with_weights` is the one to assume, if not instance."""
    affine = f"{prefix}.weight" in shapes
    if f"{prefix}.running_mean" in shapes:
        return "batch" if affine else ["batch", {"affine": False}]
    return with_weights if affine and with_weights else ["instance", {"affine": affine}]


def activation_at(shapes: Shapes, prefix: str, without_weights: Any) -> Any:
    return "prelu" if f"{prefix}.weight" in shapes else without_weights


def upsampling_at(shapes: Shapes, prefix: str) -> str:
    """MONAI names an upsampler's layer after its mode."""
    modes = ("deconv", "deconvgroup", "pixelshuffle")
    return next((mode for mode in modes if any(key.startswith(f"{prefix}.{mode}.") for key in shapes)), "nontrainable")
