"""napari-tta adapt"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

from napari_tta.cli import options
from napari_tta.engine.settings_file import SettingsFile
from napari_tta.errors import TTAError
from napari_tta.methods.catalogue import METHODS
from napari_tta.methods.settings import Preset


def adapt(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Images, or folders of them.")],
    model: Annotated[str, Option(help=options.MODEL_HELP)],
    out: Annotated[Path, Option(help="The folder for the masks, summary.csv and settings.json.")],
    method: Annotated[str | None, Option(help=f"{', '.join(METHODS)}.", show_default="topotta")] = None,
    preset: Annotated[
        Preset | None, Option(help="Our best, or the method as published.", show_default="default")
    ] = None,
    assignments: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting.")] = None,
    settings: Annotated[Path | None, Option(help="A settings file; the other options take precedence.")] = None,
    size: options.Size = None,
    normalize: options.Normalize = None,
    card: options.Card = None,
    weights: options.Weights = None,
    trust: options.Trust = False,
    axes: options.Axes = None,
    stack: Annotated[bool, Option("--stack", help="Each folder is one stack of numbered slices.")] = False,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    seed: Annotated[int | None, Option(help="Fixes every random draw.", show_default="0")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Adapt a model to each image, and save the masks."""
    stored = SettingsFile.read(settings) if settings else SettingsFile()
    stored.check_trust(trust)
    if stored.settings and (method not in (None, stored.method) or preset not in (None, stored.preset)):
        raise TTAError(f"{settings} already sets the method and its values: change them with --set, or leave it out.")
    chosen = stored.changed(
        **options.given(method=method, preset=preset, axes=axes),
        settings=stored.settings | options.parse_assignments(assignments) | options.given(seed=seed),
        card=stored.card | options.parse_card(card, size, normalize),
    )
    values = chosen.resolved().model_dump()

    from napari_tta.batch.outputs import expand_inputs, mask_paths

    masks = mask_paths(expand_inputs(inputs, out, stacks=stack), out)

    from napari_tta import Adapter, load_model
    from napari_tta.batch.study import run_study

    adapter = Adapter(
        load_model(model, weights=weights, trust=trust, **chosen.card),
        chosen.method,
        device=device,
        precision=precision,
        **values,
    )
    echo(" ".join([adapter.hardware.describe(), *adapter.notes]), err=True)
    failures = 0
    with options.progress_bar() as progress:
        rows = run_study(adapter, masks, out, chosen.axes, overwrite=overwrite)
        for row in progress.track(rows, total=len(masks), description="Adapting"):
            failures += not row.mask
            echo(
                f"{out / row.mask} (ADIC {row.adic:.2f})" if row.mask else f"{row.input}: {row.status}",
                err=not row.mask,
            )
    raise Exit(1 if failures else 0)
