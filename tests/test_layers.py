"""Imports point one way, and heavy libraries stay out of the packages that must not know them."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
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
    "engine": {*PIPELINE, "training"},
    "drawing": set(),
    "training": {"io", "analysis", "models", "preprocessing"},
    "batch": {*PIPELINE},
    "evaluation": {*PIPELINE, "training"},
    "gui": {*PIPELINE, "drawing", "batch"},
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


def test_no_modules_import_each_other():
    graph = {module: {name for name in imports_of(module) if name in TREES} for module in TREES}
    # The package's own face names its contents, and loads them only when they are asked for.
    order = list(TopologicalSorter(graph | {"napari_tta": set()}).static_order())
    assert len(order) == len(TREES)


def test_every_class_says_what_it_is():
    classes = [node for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    assert [node.name for node in classes if not ast.get_docstring(node)] == []


@pytest.mark.parametrize("package", ["gui", "batch", "evaluation", "cli"])
def test_the_engine_and_napari_are_used_through_their_front_doors(package):
    private = [
        f"{module}: {ast.unparse(node)}"
        for module in modules_in(package)
        for node in ast.walk(TREES[module])
        if isinstance(node, ast.Attribute) and node.attr[0] == "_" != node.attr[1] and ast.unparse(node.value) != "self"
    ]
    assert [use for use in private if "napari_internals" not in use and not use.endswith("._replace")] == []


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        (["cli.main", "gui.inspect.dock", "gui.adapt.dock", "gui.batch.dock", "gui.measure.dock"], "torch"),
        (["cli.main", "batch.study", "training.train", "evaluation.report.files"], "qtpy"),
    ],
)
def test_importing_does_not_load(modules, absent):
    code = f"import sys, {', '.join(f'napari_tta.{name}' for name in modules)}; print({absent!r} in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
