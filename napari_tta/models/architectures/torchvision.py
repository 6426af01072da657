"""torchvision's FCN, DeepLabV3 and LR-ASPP, also where their first convolution or their last has been replaced."""

from typing import Any

from torch import nn

from napari_tta.models.architectures import Shapes
from napari_tta.models.architectures._parts import library, require_2d, run_length
from napari_tta.models.card import ModelCard

ASSUMED = ()

_HEADS = {
    "classifier.0.project.0.weight": "deeplabv3",
    "classifier.cbr.0.weight": "lraspp",
    "classifier.0.weight": "fcn",
}
_RESNET_STEM, _MOBILENET_STEM = "backbone.conv1", "backbone.0.0"


def recognise(shapes: Shapes) -> ModelCard | None:
    head = next((name for key, name in _HEADS.items() if len(shapes.get(key, ())) == 4), None)
    stem = next((name for name in (_RESNET_STEM, _MOBILENET_STEM) if f"{name}.weight" in shapes), None)
    if not (head and stem):
        return None
    is_deep = run_length(shapes, "backbone.layer3.{}.conv1.weight") > 6
    backbone = "mobilenet_v3_large" if stem == _MOBILENET_STEM else "resnet101" if is_deep else "resnet50"
    arguments = {
        "name": f"{head}_{backbone}",
        "stem_bias": f"{stem}.bias" in shapes,
        # Fine-tuning often leaves this head with the 21 classes that it came with.
        "aux_outputs": shapes.get("aux_classifier.4.weight", [0])[0],
    }
    last = shapes["classifier.low_classifier.weight" if head == "lraspp" else "classifier.4.weight"]
    return ModelCard(dimensions=2, channels=shapes[f"{stem}.weight"][1], outputs=last[0], arguments=arguments)


def build(card: ModelCard) -> nn.Module:
    require_2d(card, "torchvision")
    return _network(card.channels, card.outputs, **card.arguments)


def _network(channels: int, outputs: int, name: str, stem_bias: bool = False, aux_outputs: int = 0) -> nn.Module:
    models = library("torchvision.models", "torchvision", extra="torchvision")
    aux = {"aux_loss": True} if aux_outputs else {}
    network = models.get_model(name, weights=None, weights_backbone=None, num_classes=outputs, **aux)
    stem_name = _MOBILENET_STEM if "mobilenet" in name else _RESNET_STEM
    stem: Any = network.get_submodule(stem_name)
    sizes = stem.out_channels, stem.kernel_size, stem.stride, stem.padding
    network.set_submodule(stem_name, nn.Conv2d(channels, *sizes, bias=stem_bias))
    if aux_outputs:
        network.aux_classifier[4] = nn.Conv2d(network.aux_classifier[4].in_channels, aux_outputs, 1)
    return network
