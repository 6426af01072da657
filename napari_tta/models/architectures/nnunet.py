"""The networks of nnU-Net v2, as its plans describe them.

The arguments are `network`, the name of its class; `layers`, the arguments of that class which name classes of
torch.nn; and `options`, all the others.
"""

from types import ModuleType

from torch import nn

from napari_tta.errors import TTAError
from napari_tta.models.architectures import Shapes
from napari_tta.models.architectures._parts import library
from napari_tta.models.card import ModelCard

ASSUMED = ()

NETWORKS = "dynamic_network_architectures.architectures"


def recognise(shapes: Shapes) -> ModelCard | None:
    if "decoder.seg_layers.0.weight" in shapes and any(key.startswith("encoder.stages.") for key in shapes):
        raise TTAError(
            "An nnU-Net checkpoint needs its plans: choose the results folder that holds plans.json and dataset.json, "
            "or keep the checkpoint in a fold's folder inside it."
        )
    return None


def build(card: ModelCard) -> nn.Module:
    unet = library(f"{NETWORKS}.unet", "dynamic-network-architectures", extra="nnunet")
    network = _class_named(card.arguments["network"], NETWORKS, unet)
    layers = {key: name and _class_named(name, "torch.nn", nn) for key, name in card.arguments["layers"].items()}
    options = card.arguments["options"] | layers | {"deep_supervision": False}
    return network(input_channels=card.channels, num_classes=card.outputs, **options)


def _class_named(name: str, package: str, offered: ModuleType) -> type[nn.Module]:
    """Names come from files, so they are looked up in one module and never imported."""
    found = vars(offered).get(name.rpartition(".")[2])
    if (
        isinstance(found, type)
        and issubclass(found, nn.Module)
        and all(path.startswith(f"{package}.") for path in (name, found.__module__))
    ):
        return found
    raise TTAError(f"The plans name {name}, which is not a class of {offered.__name__}.")
