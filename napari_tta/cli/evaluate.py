"""napari-tta evaluate"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from napari_tta.cli import options
from napari_tta.models.card import MAX_SIZE, MIN_SIZE

Labels = Annotated[Path, Argument(help="A folder of true masks, which are paired by name; or one file.")]
Groups = Annotated[
    list[str] | None,
    Option("--group", metavar="NAME=V,V...", help="Score these label values as one region, instead of each by itself."),
]
ScoreSize = Annotated[
    int | None, Option(min=MIN_SIZE, max=MAX_SIZE, help="Score at this size, and not on the labels' own grid.")
]
Out = Annotated[Path | None, Option(help="A folder for table.md, table.csv, scores.csv and plot.png.")]


def evaluate(
    predictions: Annotated[Path, Argument(help="A folder of masks, or one file.")],
    labels: Labels,
    groups: Groups = None,
    score_size: ScoreSize = None,
    dimensions: Annotated[
        int, Option(min=2, max=3, help="Whether --score-size resizes a volume's slices, or all its axes.")
    ] = 2,
    axes: options.Axes = None,
    out: Out = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Score saved masks against labels: Dice, clDice, Betti error and HD95."""
    from napari_tta.evaluation.pairs import find_pairs
    from napari_tta.evaluation.regions import Regions, parse_groups, values_in
    from napari_tta.evaluation.report.outputs import prepare_folder

    chosen = parse_groups(groups or [])
    pairs, notes = find_pairs(predictions, labels)
    predicted, true = map(values_in, zip(*pairs, strict=True))
    regions = Regions.of(predicted, true, chosen)
    if out:
        prepare_folder(out, pairs[0], overwrite=overwrite)

    from napari_tta.evaluation.frames import scoring_card
    from napari_tta.evaluation.report.files import Report
    from napari_tta.evaluation.saved import score_saved

    scoring = scoring_card(score_size, dimensions) if score_size else None
    with options.progress_bar() as progress:
        tracked = progress.track(pairs, description="Scoring")
        scores = [score for pair in tracked for score in score_saved(pair, regions, scoring, axes)]
    report = Report(scores, [grid_note(score_size), *notes, *regions.notes])
    echo(report.markdown, nl=False)
    if out:
        report.save(out)


def grid_note(score_size: int | None) -> str:
    return f"Scored at size {score_size}." if score_size else "Scored on the labels' own grid."
