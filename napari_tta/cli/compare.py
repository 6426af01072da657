"""napari-tta compare"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, echo

from napari_tta.cli import options
from napari_tta.cli.evaluate import Groups, Labels, Out, ScoreSize, grid_note
from napari_tta.errors import TTAError
from napari_tta.evaluation.candidates import Candidate, candidates_of
from napari_tta.methods.catalogue import METHODS
from napari_tta.methods.settings import Preset

if TYPE_CHECKING:
    from napari_tta.evaluation.comparison import Comparison
    from napari_tta.evaluation.scores import Score


def compare(
    images: Annotated[Path, Argument(help="A folder of images, or one file.")],
    labels: Labels,
    model: Annotated[str, Option(help=options.MODEL_HELP)],
    methods: Annotated[
        list[str] | None,
        Option(
            "--method",
            metavar="NAME[,KEY=VALUE]...",
            help="A row of the table, such as topotta,preset=paper. Repeat it; the rest are tested against the first.",
            show_default="all that suit the model",
        ),
    ] = None,
    preset: Annotated[Preset, Option(help="For each method that names none.")] = "default",
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting of all methods that have it.")
    ] = None,
    groups: Groups = None,
    score_size: ScoreSize = None,
    seed: Annotated[int | None, Option(help="The first seed.", show_default="0")] = None,
    seeds: Annotated[int, Option(min=1, help="Average over so many seeds.")] = 1,
    size: options.Size = None,
    normalize: options.Normalize = None,
    card: options.Card = None,
    weights: options.Weights = None,
    trust: options.Trust = False,
    axes: options.Axes = None,
    channel: options.Channel = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    out: Out = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Run methods on labelled images, and compare their scores and times."""
    from napari_tta.evaluation.pairs import find_pairs
    from napari_tta.evaluation.regions import Regions, parse_groups, values_in
    from napari_tta.evaluation.report.outputs import prepare_folder

    shared = {"preset": preset} | options.parse_assignments(assignments) | options.given(seed=seed)
    candidates = candidates_of([_parse_method(text) for text in methods or dict.fromkeys(["source", *METHODS])], shared)
    fields, chosen = options.parse_card(card, size, normalize), parse_groups(groups or [])
    pairs, notes = find_pairs(images, labels)
    if out:
        prepare_folder(out, pairs[0], overwrite=overwrite)

    from napari_tta import load_model
    from napari_tta.evaluation.comparison import Comparison
    from napari_tta.evaluation.frames import scoring_card
    from napari_tta.evaluation.report.files import Report
    from napari_tta.models.runtime.device import choose_hardware

    hardware, loaded = choose_hardware(device, precision), load_model(model, weights=weights, trust=trust, **fields)
    regions = Regions.of(set(loaded.card.mask_values[1:]), values_in(label for _, label in pairs), chosen)
    scoring = scoring_card(score_size, loaded.card.dimensions, loaded.card) if score_size else None
    comparison = Comparison(loaded, pairs, regions, scoring, axes, device, precision, channel)
    comparison.check_files()
    candidates, unsuited = _suited(comparison, candidates, required=bool(methods))
    scores, failures = _run(comparison, candidates, seeds)
    if not scores:
        raise Exit(1)
    times = f"Seconds for each file, to adapt and make its mask, on: {hardware.describe()}"
    averaged = [f"Each file's scores are means over {seeds} seeds."] if seeds > 1 else []
    report = Report(scores, [grid_note(score_size), *averaged, times, *notes, *regions.notes, *unsuited, *failures])
    echo(report.markdown, nl=False)
    if out:
        report.save(out)
    raise Exit(1 if failures else 0)


def _parse_method(text: str) -> tuple[str, str, dict[str, str]]:
    method, *assignments = text.split(",")
    return text, method.strip(), options.parse_assignments(assignments)


def _suited(
    comparison: "Comparison", candidates: list[Candidate], *, required: bool
) -> tuple[list[Candidate], list[str]]:
    """Those that can run on the model, and why the others cannot."""
    suited, reasons = [], []
    for candidate in candidates:
        try:
            notes = comparison.adapter(candidate).notes
        except TTAError as error:
            if required:
                raise
            reasons.append(f"{candidate.name} is left out. {error}")
        else:
            suited.append(candidate)
            for note in notes:
                echo(f"{candidate.name}: {note}", err=True)
    return suited, reasons


def _run(comparison: "Comparison", candidates: list[Candidate], seeds: int) -> tuple[list["Score"], list[str]]:
    """A method that fails loses its row, since a mean of fewer files would mislead. The others go on."""
    scores, failures = [], []
    with options.progress_bar() as progress:
        for candidate in candidates:
            files = (scored for repeat in range(seeds) for scored in comparison.stream(candidate, repeat))
            tracked = progress.track(files, total=seeds * len(comparison.pairs), description=candidate.method)
            try:
                scores += [score for scored in tracked for score in scored]
            except TTAError as error:
                failures.append(str(error))
                echo(str(error), err=True)
    return scores, failures
