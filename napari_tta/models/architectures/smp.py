"""The networks of segmentation_models_pytorch. The arguments are those of its `create_model`.

The keys tell the decoder. The encoder is found by building the library's encoders until one has the same shapes.
"""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

import torch
from torch import nn

from napari_tta.errors import TTAError
from napari_tta.models.architectures import Shapes
from napari_tta.models.architectures._parts import library, require_2d, run_length
from napari_tta.models.card import ModelCard

ASSUMED = ("encoder_name among twins", "encoder_output_stride", "decoder_interpolation", "decoder_atrous_rates")


def recognise(shapes: Shapes) -> ModelCard | None:
    encoder, decoder = _under("encoder.", shapes), _under("decoder.", shapes)
    if len(shapes.get("segmentation_head.0.weight", ())) != 4 or not encoder or not (arguments := _decoder(decoder)):
        return None
    name, channels = _find_encoder(encoder)
    if labels := shapes.get("classification_head.3.weight"):
        arguments["aux_params"] = {"classes": labels[0]}
    outputs = shapes["segmentation_head.0.weight"][0]
    return ModelCard(dimensions=2, channels=channels, outputs=outputs, arguments=arguments | {"encoder_name": name})


def build(card: ModelCard) -> nn.Module:
    require_2d(card, "smp")
    if not card.arguments.get("encoder_name"):
        raise TTAError(
            "The weights match none of the encoders of segmentation_models_pytorch: "
            'name the encoder in the card\'s arguments, as in {"encoder_name": "tu-resnet34"}.'
        )
    # Whatever the card says, nothing is downloaded.
    arguments = card.arguments | {"encoder_weights": None, "in_channels": card.channels, "classes": card.outputs}
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return _smp().create_model(**arguments)


def _smp() -> ModuleType:
    return library("segmentation_models_pytorch", "segmentation-models-pytorch", extra="smp")


def _under(prefix: str, shapes: Shapes) -> Shapes:
    return {key.removeprefix(prefix): shape for key, shape in shapes.items() if key.startswith(prefix)}


def _decoder(shapes: Shapes) -> dict[str, Any] | None:
    def width(layer: str) -> int:
        return shapes.get(f"{layer}.weight", [0])[0]

    def norm(block: str) -> dict[str, str]:
        kind = "batchnorm" if width(f"{block}.1") else "identity" if f"{block}.0.bias" in shapes else "instancenorm"
        return {"decoder_use_norm": kind}

    def levels(block: str) -> dict[str, Any]:
        depth = run_length(shapes, block + ".conv1.0.weight")
        widths = [width(f"{block.format(level)}.conv1.0") for level in range(depth)]
        return {"encoder_depth": depth, "decoder_channels": widths} | norm(f"{block.format(0)}.conv1")

    def pyramid(aspp: str) -> dict[str, Any]:
        return {
            "decoder_channels": width(f"{aspp}.project.0"),
            "decoder_aspp_separable": not width(f"{aspp}.convs.1.0"),
        }

    attention = {"decoder_attention_type": "scse" if any(".cSE." in key for key in shapes) else None}
    if width("center.top_conv"):
        return {"arch": "manet", "decoder_pab_channels": width("center.top_conv")} | levels("blocks.{}")
    if width("blocks.0.conv1.0"):
        return {"arch": "unet"} | levels("blocks.{}") | attention
    if width("blocks.x_0_0.conv1.0"):
        return {"arch": "unetplusplus"} | levels("blocks.x_0_{}") | attention
    if depth := run_length(shapes, "blocks.{}.block.0.0.weight"):
        return {"arch": "linknet", "encoder_depth": depth} | norm("blocks.0.block.0")
    if width("p5"):
        widths = {"decoder_segmentation_channels": width("seg_blocks.0.block.0.block.0")}
        return {"arch": "fpn", "decoder_pyramid_channels": width("p5")} | widths
    if width("psp.blocks.0.pool.1.0"):
        return {"arch": "pspnet", "psp_out_channels": width("conv.0")} | norm("conv")
    if width("aspp.0.project.0"):
        return {"arch": "deeplabv3plus"} | pyramid("aspp.0")
    if aspp := next((name for name in ("aspp", "0") if width(f"{name}.project.0")), None):
        return {"arch": "deeplabv3"} | pyramid(aspp)
    if width("fpa.mid.0.conv"):
        return {"arch": "pan", "decoder_channels": width("fpa.mid.0.conv")}
    if width("psp.out_conv.0"):
        return {"arch": "upernet", "decoder_channels": width("psp.out_conv.0")} | norm("psp.out_conv")
    if width("fuse_stage.0"):
        return {"arch": "segformer", "decoder_segmentation_channels": width("fuse_stage.0")}
    return None


def _find_encoder(shapes: Shapes) -> tuple[str | None, int]:
    """Its name, or None; and the channels that it takes."""
    for family in _encoder_families(shapes):
        for name in family:
            own = _encoder_shapes(name)
            if not own:
                continue
            if next(iter(own)) not in shapes:
                break  # A family's members all start alike.
            stems = [key for key, shape in own.items() if len(shape) == 4 and shape[1] == 3]
            channels = (shapes.get(stems[0], ()) if stems else ())[1:2]
            own |= {key: (own[key][0], *channels, *own[key][2:]) for key in stems}
            if channels and _counted(own) == _counted(shapes):
                return name, channels[0]
    return None, next((shape[1] for shape in shapes.values() if len(shape) == 4), 3)


def _encoder_families(shapes: Shapes) -> Iterator[list[str]]:
    """The library's own by their class or else timm's by their module, and the plainest names first."""
    if not all(key.startswith("model.") for key in shapes):
        entries = _smp().encoders.encoders
        for kind in dict.fromkeys(entry["encoder"] for entry in entries.values()):
            yield [name for name, entry in entries.items() if entry["encoder"] is kind]
        return
    timm, found = library("timm", "timm", extra="smp"), []
    for module in timm.list_modules():
        for name in timm.list_models(module=module):
            first = timm.get_pretrained_cfg_value(name, "first_conv") or ""
            first = first if isinstance(first, str) else first[0]
            # timm flattens `stem.0` to `stem_0` in some encoders.
            if {f"model.{first}.weight", f"model.{first.replace('.', '_', 1)}.weight"} & shapes.keys():
                found.append((len(name), name))
    yield from ([f"tu-{name}"] for _, name in sorted(found))


def _encoder_shapes(name: str) -> dict[str, tuple[int, ...]]:
    """Empty if it cannot be built. The meta device allocates nothing, but a few encoders compute as they are built."""
    for device in ("meta", "cpu"):
        with suppress(Exception), torch.device(device), warnings.catch_warnings(action="ignore"):
            return {key: tuple(value.shape) for key, value in _smp().encoders.get_encoder(name).state_dict().items()}
    return {}


def _counted(shapes: Shapes) -> Shapes:
    """Without the counters that old checkpoints lack."""
    return {key: shape for key, shape in shapes.items() if not key.endswith("num_batches_tracked")}
