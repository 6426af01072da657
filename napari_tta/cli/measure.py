"""napari-tta measure"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

from napari_tta.cli import options
from napari_tta.errors import explained


def measure(
    masks: Annotated[list[Path], Argument(metavar="MASKS...", help="Mask files, or folders of them.")],
    out: Annotated[Path, Option(help="The folder for images.csv, branches.csv, sholl.csv and the SWC traces.")],
    images: Annotated[
        Path | None, Option(help="The folder of the masks' images, for diameters. A study's own are found without it.")
    ] = None,
    channel: Annotated[
        str | None,
        Option(metavar="INDEX|NAME", help="Of the images.", show_default="the one that shows the tubes best"),
    ] = None,
    spacing: Annotated[
        str | None, Option(metavar="[Z,]Y,X", help="The size of a pixel, in the order of the mask's axes.")
    ] = None,
    unit: Annotated[str | None, Option(help="Of --spacing, such as um or mm.")] = None,
    axes: options.Axes = None,
    tubular: Annotated[
        bool | None, Option("--tubular/--not-tubular", help="Whether the classes are tubes.", show_default="by shape")
    ] = None,
    soma: Annotated[bool, Option(help="Look for cell bodies, and root the traces there.")] = True,
    sholl_step: Annotated[
        float | None, Option(help="Between the Sholl radii, in the spacing's unit.", show_default="10 pixels")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Trace and measure masks: length, branching, diameter, and area or volume."""
    from napari_tta.analysis.tracing.study import IMAGES, StudyTables, find_masks, with_images

    with explained(f"--spacing takes numbers with commas between them, not {spacing!r}"):
        steps = [float(step) for step in spacing.split(",")] if spacing else []
    found = find_masks(masks)
    if images:
        found = with_images(found, images)
    tables = StudyTables(
        out,
        sholl_step,
        channel,
        spacing=steps[0] if len(steps) == 1 else steps or None,
        unit=unit,
        axes=axes,
        tubular=tubular,
        root="soma" if soma else None,
    )
    if not overwrite:
        tables.check(found)
    with options.progress_bar() as bar:
        problems, notes = tables.write(found, lambda named: bar.track(named, description="Measuring"))
    for line in (*problems, *notes, f"Measured {len(found) - len(problems)} of {len(found)} masks: {out / IMAGES}"):
        echo(line.encode(errors="backslashreplace").decode(), err=True)
    raise Exit(1 if problems else 0)
