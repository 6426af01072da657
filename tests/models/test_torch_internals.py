"""torch's private and undocumented names are used in one file only."""

import ast
from inspect import isbuiltin
from pathlib import Path

import pytest
import torch
from torch import nn

import napari_tta
from napari_tta.models.runtime import torch_internals

OWNERS = torch.Tensor, nn.Conv2d(1, 1, 1), nn.BatchNorm2d(1), torch.optim.SGD([torch.zeros(1)])
PRIVATE = {name for owner in OWNERS for name in dir(owner) if name[0] == "_" and name[1] != "_"} | {"_orig_mod"}


def is_hidden(path):
    """Of a dotted name such as torch.cpu._is_amx_tile_supported."""
    root, *parts = path.split(".")
    if root != "torch" or not parts:
        return False
    is_kernel = isbuiltin(found := vars(torch).get(parts[0])) and not found.__doc__
    is_undocumented = parts[0] == "ops" or (is_kernel and "autocast" not in path)
    return is_undocumented or any(part.startswith("_") and not part.endswith("__") for part in parts)


def private_uses(code):
    nodes = list(ast.walk(ast.parse(code)))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    own = {node.attr for node in attributes if isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"}
    own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    own |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    names = {node.attr for node in attributes} | {node.value for node in nodes if isinstance(node, ast.Constant)}
    paths = {ast.unparse(node) for node in attributes}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            paths |= {".".join(filter(None, [getattr(node, "module", None), alias.name])) for alias in node.names}
    return (names & PRIVATE - own) | {
        path for path in paths if path.replace(".", "").isidentifier() and is_hidden(path)
    }


@pytest.mark.parametrize(
    "code",
    [
        "tensor._version",
        "self._conv_forward(x)",
        "layer._buffers.update(x)",
        "getattr(module, '_orig_mod')",
        "torch.cpu._is_amx_tile_supported()",
        "torch.native_batch_norm(x)",
        "torch.ops.aten.add",
        "from torch.utils._pytree import tree_map",
        "from torch import _C",
        "import torch._dynamo",
    ],
)
def test_a_private_use_is_found(code):
    assert private_uses(code)


def test_private_uses_are_all_in_one_file():
    texts = {file: file.read_text("utf-8") for file in Path(napari_tta.__file__).parent.rglob("*.py")}
    found = {str(file): private_uses(text) for file, text in texts.items() if "torch" in text}
    assert found.pop(torch_internals.__file__)
    assert {file: uses for file, uses in found.items() if uses} == {}
