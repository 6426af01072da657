"""A tiny forward pass, backward pass and update, whose results on a device must be those of the CPU."""

from collections.abc import Mapping
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.adam import adam

from napari_tta.errors import cause_of
from napari_tta.models.card import ModelCard
from napari_tta.models.model import Model
from napari_tta.models.runtime.anatomy import examine
from napari_tta.models.runtime.hardware import CPU, Hardware
from napari_tta.models.runtime.input_shape import noise_image
from napari_tta.models.runtime.network import Network
from napari_tta.models.runtime.statistics import live_statistics
from napari_tta.models.tuning import DEVICE_MAX_ERRORS

_WIDTH, _SIDE, _CLASSES = 8, 16, 3


class _TinyUNet(nn.Module):
    """Two levels with the kinds of layer that users' networks have. Its input is (images, 1, *even sides)."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        kinds = "Conv", "ConvTranspose", "BatchNorm", "InstanceNorm"
        conv, transposed, batch_norm, instance_norm = (getattr(nn, f"{kind}{dimensions}d") for kind in kinds)
        # Smooth activations, so that rounding changes no gradient by much.
        self.fine = nn.Sequential(conv(1, _WIDTH, 3, padding=1, bias=False), batch_norm(_WIDTH), nn.SiLU())
        grouped = conv(_WIDTH, _WIDTH, 3, padding=1, groups=2, bias=False)
        self.coarse = nn.Sequential(conv(_WIDTH, _WIDTH, 2, 2), grouped, instance_norm(_WIDTH, affine=True), nn.SiLU())
        self.up = transposed(_WIDTH, _WIDTH, 2, 2)
        self.stretch = nn.Upsample(scale_factor=2, mode="bilinear" if dimensions == 2 else "trilinear")
        self.last = conv(2 * _WIDTH, _CLASSES, 3, padding=1)

    def forward(self, images: Tensor) -> Tensor:
        fine = self.fine(images)
        coarse = self.coarse(fine)
        return self.last(torch.cat([self.up(coarse) + self.stretch(coarse), fine], dim=1))


@cache
def fault_of(hardware: Hardware, dimensions: int) -> str | None:
    """What is wrong with the hardware, as the end of a sentence; or None. Each is checked once in a process."""
    try:
        errors = errors_against_cpu(hardware, dimensions)
    except Exception as error:
        return cause_of(error)
    limits = DEVICE_MAX_ERRORS[hardware.precision]
    wrong = [name for name, error in errors.items() if not error <= limits[name]]
    return f"its {wrong[0]} differs from the CPU's by {errors[wrong[0]]:.0%}" if wrong else None


def errors_against_cpu(hardware: Hardware, dimensions: int) -> dict[str, float]:
    """Of the output, the gradient and the update: the norm of the difference over that of the CPU's, at its worst."""
    with torch.inference_mode(False), torch.enable_grad():
        model = _tiny_model(dimensions)
        there, here = (_results(Network(model, one)) for one in (hardware, Hardware(CPU, bfloat16=False)))
    return {
        name: float(torch.stack([(there[name][key] - part).norm() / part.norm() for key, part in parts.items()]).max())
        for name, parts in here.items()
    }


def _tiny_model(dimensions: int) -> Model:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        module = _TinyUNet(dimensions).eval()
    card = ModelCard.model_validate(
        {"dimensions": dimensions, "channels": 1, "outputs": _CLASSES, "patch": [_SIDE] * dimensions}
    )
    return Model(module, card, examine(module, card))


def _results(network: Network) -> dict[str, Mapping[str, Tensor]]:
    """On the CPU, each in parts that are judged apart, so that a large layer cannot hide a small one's fault."""
    device = network.hardware.device
    images = noise_image(2, [_SIDE] * network.card.dimensions).transpose(0, 1).contiguous().to(device)
    weights = network.source_weights.detach().requires_grad_()
    logits = network.logits(images, weights, live_statistics(network, 0.5))
    (gradient,) = torch.autograd.grad(functional.cross_entropy(logits, (images[:, 0] * _CLASSES).long()), weights)

    # On a fixed gradient, since Adam makes a full step of the sign of one that is nearly zero.
    step, mean, square = (torch.zeros(64, device=device) for _ in range(3))
    adam(
        [step], [torch.linspace(-1, 1, 64).to(device)], [mean], [square], [], [torch.zeros((), device=device)],
        lr=0.1, beta1=0.9, beta2=0.999, eps=0.1, weight_decay=0, fused=True, amsgrad=False, maximize=False,
    )  # fmt: skip
    by_layer = {name: part.cpu() for name, part in network.named(gradient).items() if name.endswith("weight")}
    return {"output": {"": logits.detach().cpu()}, "gradient": by_layer, "update": {"": step.cpu()}}
