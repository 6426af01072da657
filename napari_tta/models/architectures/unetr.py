"""MONAI's UNETR, in 2D and 3D. It takes inputs of one shape only, which is the card's `patch`."""

import math

from torch import nn

from napari_tta.errors import TTAError
from napari_tta.models.architectures import Shapes
from napari_tta.models.architectures._monai import monai_card, norm_at
from napari_tta.models.card import ModelCard

ASSUMED = ("num_heads", "norm_name")

_TOKEN_SIDE = 16
_DEFAULT_HEADS, _USUAL_HEAD_WIDTH = 12, 64


def recognise(shapes: Shapes) -> ModelCard | None:
    if "vit.patch_embedding.position_embeddings" not in shapes or "decoder5.transp_conv.conv.weight" not in shapes:
        return None
    _, tokens, hidden = shapes["vit.patch_embedding.position_embeddings"]
    kernel = shapes["encoder1.layer.conv1.conv.weight"]
    heads = math.gcd(hidden, max(1, hidden // _USUAL_HEAD_WIDTH)) if hidden % _DEFAULT_HEADS else _DEFAULT_HEADS
    arguments = {
        "feature_size": kernel[0],
        "hidden_size": hidden,
        "mlp_dim": shapes["vit.blocks.0.mlp.linear1.weight"][0],
        "num_heads": heads,
        "proj_type": "conv" if "vit.patch_embedding.patch_embeddings.weight" in shapes else "perceptron",
        "conv_block": "encoder2.blocks.0.0.conv.weight" in shapes,
        "res_block": "decoder2.conv_block.conv3.conv.weight" in shapes,
        "qkv_bias": "vit.blocks.0.attn.qkv.bias" in shapes,
        "norm_name": norm_at(shapes, "encoder1.layer.norm1"),
    }
    if card := monai_card(kernel, shapes["out.conv.conv.weight"][0], arguments):
        side = round(tokens ** (1 / card.dimensions))
        if side**card.dimensions == tokens:
            return card.changed(patch=[side * _TOKEN_SIDE] * card.dimensions)
    return card


def build(card: ModelCard) -> nn.Module:
    from monai.networks.nets.unetr import UNETR

    if not card.patch:
        raise TTAError(
            "This UNETR's input is no square or cube, and its weights do not tell the shape: "
            "give the img_size that it was trained with as the card's patch, such as [96, 96, 32]."
        )
    return UNETR(card.channels, card.outputs, card.patch, spatial_dims=card.dimensions, **card.arguments)
