"""MONAI's SwinUNETR, in 2D and 3D."""

from torch import nn

from napari_tta.models.architectures import Shapes
from napari_tta.models.architectures._monai import monai_card, norm_at
from napari_tta.models.architectures._parts import run_length
from napari_tta.models.card import ModelCard

ASSUMED = ("downsample", "normalize", "norm_name")


def recognise(shapes: Shapes) -> ModelCard | None:
    if "swinViT.patch_embed.proj.weight" not in shapes:
        return None
    width, _, *patch = kernel = shapes["swinViT.patch_embed.proj.weight"]
    stages = [f"swinViT.layers{stage}.0.blocks" for stage in (1, 2, 3, 4)]
    # A table has a row for each offset within a window, and a column for each head.
    tables = [shapes[f"{stage}.0.attn.relative_position_bias_table"] for stage in stages]
    arguments = {
        "feature_size": width,
        "patch_size": patch[0],
        "depths": [run_length(shapes, stage + ".{}.attn.qkv.weight") for stage in stages],
        "num_heads": [heads for _, heads in tables],
        "window_size": (round(tables[0][0] ** (1 / len(patch))) + 1) // 2,
        "mlp_ratio": shapes[f"{stages[0]}.0.mlp.linear1.weight"][0] / width,
        "qkv_bias": f"{stages[0]}.0.attn.qkv.bias" in shapes,
        "patch_norm": "swinViT.patch_embed.norm.weight" in shapes,
        "use_v2": "swinViT.layers1c.0.layer.conv1.conv.weight" in shapes,
        "norm_name": norm_at(shapes, "encoder1.layer.norm1"),
        "downsample": "merging",
        "normalize": True,
    }
    return monai_card(kernel, shapes["out.conv.conv.weight"][0], arguments)


def build(card: ModelCard) -> nn.Module:
    from monai.networks.nets.swin_unetr import SwinUNETR

    return SwinUNETR(card.channels, card.outputs, spatial_dims=card.dimensions, **card.arguments)
