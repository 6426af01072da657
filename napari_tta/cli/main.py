"""The entry point."""

import logging
import sys

from typer import Typer, echo

from napari_tta.cli.adapt import adapt
from napari_tta.cli.compare import compare
from napari_tta.cli.demo import demo
from napari_tta.cli.describe import describe
from napari_tta.cli.devices import devices
from napari_tta.cli.evaluate import evaluate
from napari_tta.cli.measure import measure
from napari_tta.cli.teach import teach
from napari_tta.cli.train import train
from napari_tta.errors import TTAError, cause_of

app = Typer(help="Test-time adaptation of segmentation models.", no_args_is_help=True, add_completion=False)
for command in (demo, adapt, teach, measure, evaluate, compare, describe, train, devices):
    app.command()(command)


def main() -> None:
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # A damaged file gets our one sentence.
    try:
        app()
    except Exception as error:
        echo(str(error) if isinstance(error, TTAError) else f"napari-tta failed: {cause_of(error)}.", err=True)
        sys.exit(1)
