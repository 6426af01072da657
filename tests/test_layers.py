"""Imports point one way, and heavy libraries stay out of the rooms that must not know them."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import napari_tta

QT = {"napari", "qtpy", "magicgui", "superqt", "pyqtgraph"}
ROOMS = {
    "metrics": set(),
    "io": set(),
    "models": {"io"},
    "methods": {"models"},
    "training": {"io", "models", "metrics"},
    "engine": {"io", "models", "methods", "metrics"},
    "batch": {"io", "models", "methods", "metrics", "engine"},
    "evaluation": {"io", "models", "methods", "metrics", "engine", "training"},
    "gui": {"io", "models", "methods", "metrics", "engine", "batch"},
}


def imports_of(room):
    for file in (Path(napari_tta.__file__).parent / room).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for name in [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]:
                    yield name.split(".")


@pytest.mark.parametrize("room", ROOMS)
def test_a_room_imports_only_from_those_before_it(room):
    ours = {parts[1] for parts in imports_of(room) if parts[0] == "napari_tta" and len(parts) > 1}
    others = {parts[0] for parts in imports_of(room)}
    assert ours - {room} <= ROOMS[room] | (set() if room == "metrics" else {"errors", "stored"})
    assert room == "gui" or not others & QT
    assert room not in ("io", "metrics", "gui") or "torch" not in others


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        (
            "napari_tta.cli.main, napari_tta.gui.inspect.dock, napari_tta.gui.dock, napari_tta.gui.batch_dock",
            "torch",
        ),
        (
            "napari_tta.cli.main, napari_tta.batch.study, napari_tta.training.train, napari_tta.evaluation.report",
            "qtpy",
        ),
    ],
)
def test_importing_does_not_load(modules, absent):
    code = f"import sys, {modules}; print({absent!r} in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
