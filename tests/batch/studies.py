"""Small studies for the tests."""

import csv
import json

import torch
from PIL import Image

from napari_tta.batch.executors.local import LocalExecutor
from napari_tta.batch.spec import AdapterSpec
from napari_tta.batch.study import Study
from napari_tta.engine.settings_file import SettingsFile
from tests import samples

# At this rate, a mask shows which images came before it.
CONTINUAL = {"method": "tegda", "preset": "paper", "learning_rate": 0.01, "dropout_passes": 2}
PLAIN = {"size": None, "normalize": "dtype"}


def save_model(module, folder, **card):
    path = folder / "tiny.pt"
    torch.save(module.state_dict(), path)
    (folder / "tiny.pt.card.json").write_text(json.dumps({"factory": f"{samples.__file__}:TinyUNet"} | PLAIN | card))
    return path


def save_photos(folder, count, first=0):
    folder.mkdir(exist_ok=True)
    for seed in range(first, first + count):
        Image.fromarray(samples.vessels((64, 64), seed)[0]).save(folder / f"{seed:02}.png")
    return folder


def spec(checkpoint, method="source", preset="default", card=None, **settings):
    return AdapterSpec(
        str(checkpoint), SettingsFile(method=method, preset=preset, settings=settings, card=card or {}), trust=True
    )


def run(checkpoint, inputs, out, *, overwrite=False, stacks=False, executor=None, on_row=lambda row: None, **choices):
    rows = []

    def report(row, progress):
        rows.append(row)
        on_row(row)

    study = Study(spec(checkpoint, **choices), inputs if isinstance(inputs, list) else [inputs], out, stacks=stacks)
    study.run(executor or LocalExecutor(), overwrite=overwrite, report=report)
    return rows


def masks(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*_mask.*")}


def summary(folder):
    with (folder / "summary.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))
