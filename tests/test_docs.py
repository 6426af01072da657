"""The docs' commands and code run, on small files of the names that they use."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from PIL import Image

import napari_tta as tta
from napari_tta.engine.settings_file import SettingsFile
from tests.command import napari_tta
from tests.samples import organs, tiny_unet, vessels

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
TESTED_ELSEWHERE = ("demo", "--workers", "--scheduler")


def blocks(language):
    found = (block for text in PAGES.values() for block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S))
    return [code for kind, code in found if kind == language]


COMMANDS = [
    line
    for block in blocks("")
    for line in block.replace("\\\n", "").splitlines()
    if line.startswith("napari-tta ") and not any(word in line.split() for word in TESTED_ELSEWHERE)
]


@pytest.fixture
def desk(tmp_path, monkeypatch, vessel_checkpoint, organ_checkpoint):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for folder, part in (("photos", 0), ("images", 0), ("labels", 1)):
        Path(folder).mkdir()
        for seed, name in enumerate("ab"):
            Image.fromarray(vessels(seed=seed)[part]).save(f"{folder}/{name}.png")
    Path("marks").mkdir()
    Image.fromarray(np.uint8(2) * vessels()[1]).save("marks/a.png")
    Path("cases/one").mkdir(parents=True)
    for name in ("heart.nii.gz", "cases/one/heart.nii.gz"):
        nib.save(nib.Nifti1Image(organs()[0].T, np.diag([1, 1, 5, 1])), name)
    shutil.copy(vessel_checkpoint, "drive.safetensors")
    for name, source in (("unet.pth", vessel_checkpoint), ("heart.pth", organ_checkpoint)):
        torch.save(tta.load_model(source).module.state_dict(), name)
    torch.save(tiny_unet().state_dict(), "weights.pth")
    Path("net.py").write_text("from tests.samples import TinyUNet as build")
    for name in ("settings.json", "tuned.json"):
        SettingsFile(method="ptbn", card={"size": 64}).write(Path(name))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_runs(desk, command):
    # At a smaller size and with fewer rounds, which changes only the time.
    arguments = shlex.split(command.replace("size 384", "size 64").replace("--seeds 3", "--seeds 1"))[1:]
    if arguments[0] == "evaluate":
        for name in "ab":
            Image.fromarray(np.tile(np.uint8([0, 1, 2, 4]).repeat(8), (32, 1))).save(f"labels/{name}.png")
        shutil.copytree("labels", "masks")
    result = napari_tta(*arguments, *(["--epochs", 1, "--width", 2] if arguments[0] == "train" else []))
    assert result.code == 0, result.err


@pytest.mark.parametrize("code", blocks("python"), ids=lambda code: code.splitlines()[-1])
def test_python_code_runs(desk, code):
    names = {}
    exec(code, names)
    assert {"model", "adapter"} & names.keys()


@pytest.mark.parametrize("text", blocks("json"))
def test_a_settings_file_is_valid(text):
    assert SettingsFile.model_validate_json(text).resolved().stages


def test_the_settings_page_is_current():
    assert runpy.run_path(ROOT / "scripts/settings-page")["page"]() + "\n" == PAGES[ROOT / "docs/settings.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / file).resolve() if file else page
        assert target.exists()
        titles = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.M)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
