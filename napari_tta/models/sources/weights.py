"""Match a checkpoint's tensors to a network, strictly."""

from torch import Tensor, nn

from napari_tta.errors import TTAError
from napari_tta.models.architectures import architecture, architecture_names
from napari_tta.models.card import ModelCard
from napari_tta.models.sources.checkpoint import unwrappings


def recognise(tensors: dict[str, Tensor], file_name: str) -> ModelCard:
    for candidate in unwrappings(tensors):
        shapes = {key: tuple(tensor.shape) for key, tensor in candidate.items()}
        for name in architecture_names():
            try:
                if card := architecture(name).recognise(shapes):
                    return card.changed(architecture=name)
            except KeyError as missing:
                raise TTAError(f"{file_name} looks like a {name}, but lacks the tensor {missing}.") from None
    raise TTAError(
        f"{file_name} has none of the known layouts (its first tensor is {next(iter(tensors), 'absent')}): "
        "name a function that builds its network, as the factory file.py:function."
    )


def load_weights(module: nn.Module, tensors: dict[str, Tensor], misfit: str) -> None:
    """Names the first difference, where torch would list them all."""
    expected = module.state_dict()
    given = max(unwrappings(tensors), key=lambda candidate: len(candidate.keys() & expected.keys()))
    # Releases differ in whether they store these, which nothing reads: batch counters, and MONAI's idle attention.
    idle = [name for name, layer in module.named_modules() if getattr(layer, "with_cross_attention", None) is False]
    prefixes = tuple(f"{name}.{part}." for name in idle for part in ("cross_attn", "norm_cross_attn"))
    unread = {key for key in expected | given if key.endswith("num_batches_tracked") or key.startswith(prefixes)}
    given = {key: value for key, value in expected.items() if key in unread} | {
        key: value for key, value in given.items() if key in expected or key not in unread
    }
    for key in expected | given:
        if key not in given:
            raise TTAError(f"{misfit}: it lacks the tensor {key}.")
        if key not in expected:
            raise TTAError(f"{misfit}: it has the extra tensor {key}.")
        if given[key].shape != expected[key].shape:
            raise TTAError(f"{misfit}: {key} has shape {tuple(given[key].shape)}, not {tuple(expected[key].shape)}.")
        if not given[key].isfinite().all():
            raise TTAError(f"{misfit}: {key} holds values that are not finite.")
    module.load_state_dict(given)
