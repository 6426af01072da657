"""napari-tta train"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from napari_tta.cli import options
from napari_tta.errors import TTAError, explained
from napari_tta.training.configs import RECIPES, RecipeName

if TYPE_CHECKING:
    from napari_tta.training.fitting import Epoch


def train(
    folders: Annotated[
        list[Path],
        Argument(metavar="IMAGES LABELS...", help="A folder of images and one of labels; more pairs may follow."),
    ],
    out: Annotated[Path, Option(help="The .safetensors file to write.")],
    recipe: Annotated[RecipeName, Option(help="A paper's recipe, or ours with strong augmentation.")] = "strong",
    dimensions: Annotated[int, Option(min=2, max=3, help="A 2D network learns from a volume's slices.")] = 2,
    architecture: Annotated[str | None, Option(help="Another network than the recipe's.")] = None,
    width: Annotated[int | None, Option(min=1, help="Channels of the network's first level.")] = None,
    size: options.Size = None,
    normalize: options.Normalize = None,
    patch: Annotated[int | None, Option(min=16, help="The longest side of a training crop.")] = None,
    epochs: Annotated[int | None, Option(min=1, help="Another number than the recipe's.")] = None,
    learning_rate: Annotated[float | None, Option(min=0, help="Another rate than the recipe's.")] = None,
    validation: Annotated[float, Option(min=0, max=0.5, help="The share of files held out to pick an epoch.")] = 0.1,
    description: Annotated[str, Option(help="For the model card.")] = "",
    credit: Annotated[str, Option(help="For the model card: whose data this is.")] = "",
    licence: Annotated[str, Option(help="For the model card.")] = "",
    axes: options.Axes = None,
    device: options.Device = "auto",
    seed: Annotated[int, Option(min=0, help="Fixes all random draws.")] = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a source model, and save it with its model card."""
    if len(folders) % 2:
        raise TTAError("Each folder of images needs a folder of labels after it.")
    if out.suffix != ".safetensors":
        raise TTAError(f"--out must end in .safetensors, unlike {out.name}.")
    if out.exists() and not overwrite:
        raise TTAError(f"{out} exists: choose another name, or pass --overwrite.")
    with explained(f"Cannot make the folder {out.parent}"):
        out.parent.mkdir(parents=True, exist_ok=True)
    working_size = options.parse_size(size)
    if "auto" in (working_size, normalize):
        raise TTAError("auto finds out how a finished model was fed: to train one, state --size and --normalize.")
    chosen = RECIPES[recipe]
    chosen = replace(chosen, epochs=epochs or chosen.epochs, learning_rate=learning_rate or chosen.learning_rate)

    from napari_tta.models.runtime.device import choose_hardware
    from napari_tta.training.train import train as train_model

    best = train_model(
        list(zip(folders[::2], folders[1::2], strict=True)),
        out,
        chosen,
        choose_hardware(device),
        card_fields={
            "architecture": architecture or chosen.architectures[dimensions],
            "dimensions": dimensions,
            "size": None if working_size == "native" else working_size,
            "normalize": normalize or chosen.normalize,
            "description": description,
            "credit": credit,
            "licence": licence,
        },
        width=width,
        patch=patch,
        validation_share=validation,
        axes=axes,
        seed=seed,
        on_epoch=lambda epoch: echo(_report(epoch, chosen.epochs), err=True),
    )
    echo(f"Saved {out}: {_report(best, chosen.epochs)}")


def _report(epoch: "Epoch", epochs: int) -> str:
    score = "" if epoch.validation_dice is None else f", held-out Dice {100 * epoch.validation_dice:.1f}"
    return f"epoch {epoch.number} of {epochs}, loss {epoch.loss:.3f}{score}"
