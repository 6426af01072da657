"""napari-tta devices"""

from typing import Annotated

from typer import Option, echo


def devices(
    device: Annotated[list[str] | None, Option(help="Only this one: cpu, mps or cuda:N. May be repeated.")] = None,
    images: Annotated[int, Option(min=1, help="How many drawn images each method is timed on.")] = 8,
    side: Annotated[int, Option(min=32, max=2048, help="Their width and height in pixels.")] = 384,
) -> None:
    """Check and time this machine's GPUs and its CPU, and print a report to paste."""
    from napari_tta.engine.device_report import device_report

    for line in device_report(device, images, side):
        echo(line)
