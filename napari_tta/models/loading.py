"""A path, a bundled name or a module to a model."""

from copy import deepcopy
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn

from napari_tta.errors import TTAError, explained
from napari_tta.models.anatomy import CONVOLUTIONS, examine, gives_probabilities
from napari_tta.models.architectures import architecture, architecture_names
from napari_tta.models.bundled import bundled_models
from napari_tta.models.card import ModelCard, Normalization
from napari_tta.models.checkpoint import read_checkpoint
from napari_tta.models.model import Model


@torch.inference_mode(False)
def load_model(
    source: str | PathLike[str] | nn.Module,
    *,
    size: int | Literal["native"] | None = None,
    normalize: Normalization | None = None,
    **card: Any,
) -> Model:
    """Load a checkpoint, a bundled model or a copy of a module. The keywords replace fields of its card."""
    model = _from_module(source) if isinstance(source, nn.Module) else _from_file(_locate(source))
    return model.with_card(size=size, normalize=normalize, **card)


def _locate(source: str | PathLike[str]) -> Path:
    path = bundled_models().get(str(source), Path(source).expanduser())
    if not path.is_file():
        raise TTAError(f"{source} is neither a file nor a bundled model ({', '.join(bundled_models())}).")
    return path.absolute()


def _from_module(source: nn.Module) -> Model:
    with explained("Cannot copy the network"):
        module = deepcopy(source).cpu().float().eval()
    first = next((layer for layer in module.modules() if isinstance(layer, CONVOLUTIONS)), None)
    if first is None:
        raise TTAError("The network has no 2D or 3D convolution from which to tell what input it takes.")
    dimensions: Literal[2, 3] = 2 if isinstance(first, nn.Conv2d) else 3
    anatomy = examine(module, dimensions, first.in_channels)
    card = ModelCard(
        dimensions=dimensions,
        channels=first.in_channels,
        outputs=anatomy.outputs,
        output_kind="probabilities" if gives_probabilities(module, dimensions, first.in_channels) else "logits",
    )
    return Model(module, card, anatomy)


def _from_file(path: Path) -> Model:
    tensors, card = read_checkpoint(path)
    has_card = card is not None
    if card is None or card.architecture is None:
        recognised = _recognise(tensors, path)
        card = card.changed(**recognised.model_dump(include={"architecture", "arguments"})) if card else recognised
    with explained(f"Cannot build the network of {path.name}"):
        module = architecture(str(card.architecture)).build(card).eval()
    _check_fit(module.state_dict(), tensors, f"{path.name} does not fit a {card.architecture}")
    module.load_state_dict(tensors)
    return Model(module, card, examine(module, card.dimensions, card.channels), path, has_card)


def _recognise(tensors: dict[str, Tensor], path: Path) -> ModelCard:
    shapes = {key: tuple(tensor.shape) for key, tensor in tensors.items()}
    for name in architecture_names():
        try:
            if card := architecture(name).recognise(shapes):
                return card.changed(architecture=name)
        except KeyError as missing:
            raise TTAError(f"{path.name} looks like a {name}, but lacks the tensor {missing}.") from None
    raise TTAError(
        f"{path.name} has none of the layouts that can be recognised ({', '.join(architecture_names())}): "
        "build the network in Python and pass it to load_model."
    )


def _check_fit(expected: dict[str, Tensor], given: dict[str, Tensor], misfit: str) -> None:
    """Name the first difference, where torch would list them all."""
    for key in sorted(expected.keys() | given.keys()):
        if key not in given:
            raise TTAError(f"{misfit}: it lacks the tensor {key}.")
        if key not in expected:
            raise TTAError(f"{misfit}: it has the extra tensor {key}.")
        if given[key].shape != expected[key].shape:
            raise TTAError(f"{misfit}: {key} has shape {tuple(given[key].shape)}, not {tuple(expected[key].shape)}.")
        if not given[key].isfinite().all():
            raise TTAError(f"{misfit}: {key} holds values that are not finite.")
