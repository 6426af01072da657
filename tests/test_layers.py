"""Imports point one way, and heavy libraries stay out of the packages that must not know them."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import napari_tta

ROOT = Path(napari_tta.__file__).parent
QT = {"napari", "qtpy", "magicgui", "superqt", "pyqtgraph"}
PIPELINE = ["io", "analysis", "models", "preprocessing", "calibration", "methods", "postprocessing", "engine"]
MAY_IMPORT = {
    "io": set(),
    "analysis": {"io"},
    "models": {"io"},
    "preprocessing": {"io", "models"},
    "calibration": {"io", "analysis", "models", "preprocessing"},
    "methods": {"models", "preprocessing"},
    "postprocessing": {"models", "preprocessing"},
    "engine": {*PIPELINE},
    "training": {"io", "analysis", "models", "preprocessing"},
    "batch": {*PIPELINE},
    "evaluation": {*PIPELINE, "training"},
    "gui": {*PIPELINE, "batch"},
    "cli": {*PIPELINE, "training", "batch", "evaluation", "gui"},
}
TREES = {
    ".".join(file.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        file.read_bytes()
    )
    for file in ROOT.rglob("*.py")
}


def imports_of(module):
    """Also those inside functions, and those for type checking."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield name if name in TREES else node.module


def modules_in(package):
    return [module for module in TREES if module.startswith(f"napari_tta.{package}.")]


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_package_imports_only_from_those_before_it(package):
    imported = [name.split(".") for module in modules_in(package) for name in imports_of(module)]
    ours = {parts[1] for parts in imported if parts[0] == "napari_tta" and len(parts) > 1}
    others = {parts[0] for parts in imported}
    assert ours <= MAY_IMPORT[package] | {package, "errors", "stored"}
    assert package in ("gui", "cli") or not others & QT
    assert package not in ("io", "analysis", "gui") or "torch" not in others


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        (["cli.main", "gui.inspect.dock", "gui.adapt.dock", "gui.batch.dock"], "torch"),
        (["cli.main", "batch.study", "training.train", "evaluation.report.files"], "qtpy"),
    ],
)
def test_importing_does_not_load(modules, absent):
    code = f"import sys, {', '.join(f'napari_tta.{name}' for name in modules)}; print({absent!r} in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
