"""napari-tta teach"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

import napari_tta
from napari_tta.cli import options
from napari_tta.errors import TTAError, explained
from napari_tta.io.atomic import refuse_to_replace


def teach(
    images: Annotated[Path, Argument(metavar="IMAGES", help="An image, or a folder of them.")],
    marks: Annotated[Path, Argument(metavar="MARKS", help="Its marks, or a folder with marks for some of the images.")],
    model: Annotated[str, Option(help=options.MODEL_HELP)],
    out: Annotated[Path, Option(help="The .safetensors file to write.")],
    size: options.Size = None,
    normalize: options.Normalize = None,
    card: options.Card = None,
    weights: options.Weights = None,
    trust: options.Trust = False,
    axes: options.Axes = None,
    channel: options.Channel = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    seed: Annotated[int, Option(min=0, help="Fixes every random draw.")] = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Teach a model from marks: 0 is unmarked, 1 the background, and 2 and up the classes."""
    from napari_tta.io.pairing import pair_marks

    if out.exists() and not overwrite:
        raise TTAError(f"{out} exists: choose another name, or pass --overwrite.")
    pairs = pair_marks(images, marks)
    source = napari_tta.load_model(model, weights=weights, trust=trust, **options.parse_card(card, size, normalize))
    refuse_to_replace(out, [source.path])
    if source.can_be_rebuilt and out.suffix != ".safetensors":
        raise TTAError(f"--out must end in .safetensors, unlike {out.name}.")
    if not source.can_be_rebuilt and out.suffix != ".pt":
        raise TTAError(
            f"This model is a pickled network and is saved as one, so --out must end in .pt, not {out.suffix}."
        )
    with explained(f"Cannot make the folder {out.parent}"):
        out.parent.mkdir(parents=True, exist_ok=True)
    with options.progress_bar() as bar:
        line = bar.add_task("Teaching", total=None)

        def progress(done: int, total: int) -> None:
            bar.update(line, completed=done, total=total)

        taught = napari_tta.teach(
            source, pairs, axes, seed, progress, channel=channel, device=device, precision=precision
        )
    taught.save(out)
    echo(f"Saved {out}, taught from {len(pairs)} image{'s' * (len(pairs) > 1)}.")
