"""napari-tta adapt"""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, echo

from napari_tta.cli import options
from napari_tta.engine.settings_file import SettingsFile
from napari_tta.errors import TTAError
from napari_tta.methods.catalogue import METHODS
from napari_tta.methods.settings import Preset

if TYPE_CHECKING:
    from napari_tta.batch.plan import Executor
    from napari_tta.batch.progress import Progress
    from napari_tta.batch.results.naming import PlannedMask
    from napari_tta.batch.results.summary import SummaryRow
    from napari_tta.batch.spec import ModelReport


def adapt(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Images, folders of them, or globs.")],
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
    channel: options.Channel = None,
    stack: Annotated[bool, Option("--stack", help="Each folder is one stack of numbered slices.")] = False,
    measure: Annotated[bool, Option("--measure", help="Also write tables of measurements, and SWC traces.")] = False,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    seed: Annotated[int | None, Option(help="Fixes every random draw.", show_default="0")] = None,
    overwrite: options.Overwrite = False,
    workers: Annotated[int | None, Option(min=1, help="Start so many worker processes, one for each GPU.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Join a dask.distributed cluster.")] = None,
) -> None:
    """Adapt a model to each image, and save the masks. The same command again resumes."""
    if workers and scheduler:
        raise TTAError("--workers starts a cluster and --scheduler joins one: pass only one of them.")
    stored = SettingsFile.read(settings) if settings else SettingsFile()
    stored.check_trust(trust)
    if stored.settings and (method not in (None, stored.method) or preset not in (None, stored.preset)):
        raise TTAError(f"{settings} already sets the method and its values: change them with --set, or leave it out.")
    chosen = stored.changed(
        **options.given(
            method=method,
            preset=preset,
            axes=axes,
            channel=int(channel) if channel and channel.isdecimal() else channel,
        ),
        settings=stored.settings | options.parse_assignments(assignments) | options.given(seed=seed),
        card=stored.card | options.parse_card(card, size, normalize),
    )

    from napari_tta.batch.spec import AdapterSpec
    from napari_tta.batch.study import Study

    study = Study(AdapterSpec(model, chosen, weights, trust, device, precision), inputs, out, stacks=stack)
    study.spec(overwrite=overwrite).settings.resolved()  # A wrong setting shows before workers and the model load.
    with _executor(workers, scheduler, device) as executor, options.progress_bar(estimates=False) as bar:
        line, told = bar.add_task("Loading the model", total=None), {""}

        def began(planned_masks: "list[PlannedMask]", loaded: "ModelReport") -> None:
            _say(loaded.remarks, err=True)
            bar.update(line, description=f"0 of {len(planned_masks)}", total=len(planned_masks))

        def report(row: "SummaryRow", progress: "Progress") -> None:
            bar.update(line, description=str(progress), completed=progress.done)
            if row.notes not in told and not row.reused:
                told.add(row.notes)
                _say(f"{row.mask}: {row.notes}", err=True)
            _say(f"[{progress}] {_outcome(row, out)}", err=not row.mask)
            _say_notes(progress)

        progress = study.run(executor, overwrite=overwrite, began=began, report=report)
        if measure and progress.done > progress.failed:
            from napari_tta.analysis.tracing.study import measure_study

            progress.notes += measure_study(
                out, chosen.channel, lambda masks: bar.track(masks, description="Measuring")
            )
    _say_notes(progress)
    _say(f"Done: {progress.outcome}.", err=True)
    raise Exit(1 if progress.failed else 0)


def _outcome(row: "SummaryRow", out: Path) -> str:
    from napari_tta.batch.results.summary import EDITED

    if not row.mask:
        return f"{row.input}{f' ({row.image})' * bool(row.image)}: {row.status}"
    kept = ", kept" * row.reused + " with your edits" * (row.status == EDITED)
    verdict = f" {row.verdict}" * bool(row.verdict) + f". {row.reason}" * (row.verdict in ("check", "failed"))
    return f"{out / row.mask} (ADIC {row.adic:.2f}{kept}){verdict}"


def _say_notes(progress: "Progress") -> None:
    """As they come, so that a study that is cut off has told them too."""
    while progress.notes:
        _say(progress.notes.pop(0), err=True)


def _executor(workers: int | None, scheduler: str | None, device: str) -> "AbstractContextManager[Executor]":
    from napari_tta.batch.executors.cluster import joined_cluster, local_cluster
    from napari_tta.batch.executors.local import LocalExecutor

    if scheduler:
        return joined_cluster(scheduler)
    return local_cluster(workers, device) if workers else nullcontext(LocalExecutor())


def _say(text: str, *, err: bool) -> None:
    """To the streams as they are now, which the bar redirects. A file name need not be valid Unicode."""
    echo(text.encode(errors="backslashreplace").decode(), file=sys.stderr if err else sys.stdout)
