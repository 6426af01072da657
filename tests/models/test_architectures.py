import json
import math

import numpy as np
import pytest
import torch
from monai.networks.nets import BasicUNet, DynUNet, SegResNet, UNet
from torch import nn
from torch.nn import functional

import napari_tta as tta
from napari_tta.errors import TTAError
from napari_tta.models.architectures import architecture, architecture_names
from napari_tta.models.architectures._snake import SnakeConvolution
from napari_tta.models.card import ModelCard
from tests.samples import vessels

ONLY_2D = ("cs2net", "dscnet", "milesial_unet", "tegda_unet2d")
TRAINABLE = [
    (name, 3 if name == "tegda_unet3d" else 2)
    for name in architecture_names()
    if hasattr(architecture(name), "new_arguments")
]
BILINEAR = {
    "encoder": [[64, 64], [128, 128], [256, 256], [512, 512], [512, 512]],
    "decoder": [[512, 256], [256, 128], [128, 64], [64, 64]],
    "transposed": None,
}


def built(name, width=None, dimensions=2, channels=1, outputs=1, output_kind="logits", **arguments):
    torch.manual_seed(0)
    arguments = architecture(name).new_arguments(width) | arguments
    card = ModelCard(
        dimensions=dimensions, channels=channels, outputs=outputs, output_kind=output_kind, arguments=arguments
    )
    return architecture(name).build(card).eval()


def shaken(network):
    """No norm, slope or gate keeps the initial value that would hide it, and kernels carry the signal through."""
    for key, tensor in network.state_dict().items():
        if key.endswith(("bias", "running_mean")):
            tensor.normal_(0, 0.1)
        elif tensor.ndim == 1:
            tensor.uniform_(0.7, 1.3)
        elif tensor.ndim > 1:
            nn.init.kaiming_normal_(tensor, nonlinearity="linear")
    return network.eval()


def shapes_of(network):
    return {key: tuple(tensor.shape) for key, tensor in network.state_dict().items()}


@pytest.fixture
def reloaded(tmp_path):
    def load(network, **card):
        torch.save(network.state_dict(), tmp_path / "weights.pth")
        return tta.load_model(tmp_path / "weights.pth", **card)

    return load


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def dyn_unet(dimensions, kernels, strides, **options):
    return DynUNet(dimensions, 2, 3, kernels, strides, strides[1:], filters=[2, 3, 4, 4], **options)


MONAI = {
    "basic_unet": [
        lambda: BasicUNet(2, 2, 3, (2, 4, 4, 6, 8, 3)),
        lambda: BasicUNet(3, 2, 3, (2,) * 6, act="prelu", norm="batch", bias=False),
        lambda: BasicUNet(2, 2, 3, (2,) * 6, norm="instance", upsample="nontrainable"),
        lambda: BasicUNet(2, 2, 3, (2,) * 6, upsample="pixelshuffle", dropout=0.1),
    ],
    "monai_unet": [
        lambda: UNet(2, 2, 3, (2, 4), (2,)),
        lambda: UNet(3, 2, 3, (2, 3, 4), (2, 2), num_res_units=2, norm="batch"),
        lambda: UNet(2, 2, 3, (2, 3, 4, 5), (2, 2, 2), (5, 3), 5, act="relu", norm="batch", bias=False),
        lambda: UNet(2, 2, 3, (2, 4, 4, 6), (1, 2, 1), num_res_units=1, norm=("instance", {"affine": True})),
    ],
    "dyn_unet": [
        lambda: dyn_unet(2, [3, 3, 3], [1, 2, 2]),
        lambda: dyn_unet(2, [5, 3, 3, 3], [1, 2, 2, 2], norm_name="batch", act_name="prelu", trans_bias=True),
        lambda: dyn_unet(
            3,
            [(1, 3, 3), 3, (3, 3, 1), 3],
            [1, (1, 2, 2), 2, (2, 1, 2)],
            res_block=True,
            deep_supervision=True,
            deep_supr_num=2,
        ),
    ],
    "seg_res_net": [
        lambda: SegResNet(2, 16, 2, 3, dropout_prob=0.2),
        lambda: SegResNet(3, 2, 2, 3, norm="batch", blocks_down=(1, 2), blocks_up=(2,), upsample_mode="deconv"),
        lambda: SegResNet(2, 2, 2, 3, norm="instance", act="prelu", blocks_down=(2, 1, 3), blocks_up=(1, 2)),
    ],
}


@pytest.mark.parametrize(("name", "make"), [(name, make) for name, makers in MONAI.items() for make in makers])
def test_a_monai_checkpoint_gives_what_its_network_gave(reloaded, name, make):
    original = shaken(make())
    model = reloaded(original)
    card = model.card
    assert (card.architecture, card.channels, card.outputs) == (name, 2, 3)
    assert card.axis_order == ("stored" if card.dimensions == 3 else "ZYX")
    assert model.module.state_dict().keys() == original.state_dict().keys()
    images = torch.randn(2, 2, *(16, 32, 48)[-card.dimensions :])
    torch.testing.assert_close(model.module(images), original(images))


def test_a_card_corrects_what_was_assumed(reloaded):
    original = shaken(UNet(3, 1, 2, (2, 3, 4), ((1, 2, 2), 2), act="elu", adn_ordering="AN"))
    model = reloaded(original, arguments={"strides": [[1, 2, 2], 2], "act": "elu", "adn_ordering": "AN"})
    images = torch.randn(1, 1, 4, 8, 8)
    torch.testing.assert_close(model.module(images), original(images))


def test_deep_supervision_heads_keep_no_outputs(reloaded):
    network = reloaded(dyn_unet(2, [3] * 4, [1, 2, 2, 2], deep_supervision=True)).module
    assert network.train()(torch.randn(1, 2, 16, 16)).shape == (1, 3, 16, 16)
    assert not any(head.requires_grad for head in network.heads)


@pytest.mark.parametrize(
    ("name", "options", "parameters", "keys"),
    [
        ("tegda_unet2d", {"outputs": 4}, 1_813_252, 136),
        ("tegda_unet3d", {"dimensions": 3, "channels": 4, "outputs": 4}, 28_719_012, 233),
        ("milesial_unet", {"channels": 3, "outputs": 2}, 31_037_698, 118),
        ("milesial_unet", {"channels": 3, "outputs": 2, **BILINEAR}, 17_263_042, 110),
        ("cs2net", {"channels": 3}, 8_925_603, None),
        ("dscnet", {"pro": False}, 2_094_169, None),
    ],
)
def test_sizes_are_those_of_the_authors_networks(name, options, parameters, keys):
    with torch.device("meta"):
        network = built(name, **options)
    assert sum(parameter.numel() for parameter in network.parameters()) == parameters
    assert keys in (None, len(network.state_dict()))


@pytest.mark.parametrize(("name", "dimensions"), TRAINABLE)
def test_only_its_own_architecture_claims_a_checkpoint(name, dimensions):
    shapes = shapes_of(built(name, 2, dimensions, channels=3, outputs=5))
    cards = {other: card for other in architecture_names() if (card := architecture(other).recognise(shapes))}
    assert list(cards) == [name]
    card = cards[name]
    assert (card.dimensions, card.channels, card.outputs) == (dimensions, 3, 5)
    assert json.loads(json.dumps(card.arguments)) == card.arguments
    assert set(architecture(name).ASSUMED) <= set(card.arguments)
    assert shapes_of(architecture(name).build(card)) == shapes


def test_a_foreign_layout_is_not_claimed():
    shapes = {"model.0.conv.weight": (2, 1, 3, 3), "encoder.conv1.weight": (2, 1, 3, 3), "final.weight": (1, 2, 1, 1)}
    assert not any(architecture(name).recognise(shapes) for name in architecture_names())


@pytest.mark.parametrize("name", ONLY_2D)
def test_a_2d_architecture_refuses_volumes(name):
    with pytest.raises(TTAError, match="is a 2D network"):
        built(name, 2, dimensions=3)


@pytest.mark.parametrize("name", ["cs2net", "dscnet"])
def test_a_network_for_training_goes_without_the_sigmoid(name):
    images = torch.randn(1, 1, 32, 32)
    torch.testing.assert_close(built(name, 2)(images).sigmoid(), built(name, 2, output_kind="probabilities")(images))


class Weights:
    """A state dict read by its keys alone, for oracles that share no module with the networks."""

    def __init__(self, network):
        self.tensors = network.state_dict()

    def _pair(self, prefix):
        return self.tensors[f"{prefix}.weight"], self.tensors.get(f"{prefix}.bias")

    def conv(self, prefix, x, strided=False):
        weight, bias = self._pair(prefix)
        options = {"stride": weight.shape[2:]} if strided else {"padding": "same"}
        return getattr(functional, f"conv{x.ndim - 2}d")(x, weight, bias, **options)

    def transposed(self, prefix, x):
        weight, bias = self._pair(prefix)
        return getattr(functional, f"conv_transpose{x.ndim - 2}d")(x, weight, bias, weight.shape[2:])

    def bn(self, prefix, x):
        mean, variance = self.tensors[f"{prefix}.running_mean"], self.tensors[f"{prefix}.running_var"]
        return functional.batch_norm(x, mean, variance, *self._pair(prefix))

    def gn(self, prefix, x, per_group=4):
        return functional.group_norm(x, x.shape[1] // per_group, *self._pair(prefix))

    def convs(self, prefix, x, places=(0, 3), act=torch.relu):
        for place in places:
            x = act(self.bn(f"{prefix}.{place + 1}", self.conv(f"{prefix}.{place}", x)))
        return x


def doubled(x, align_corners):
    return functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=align_corners)


def tegda_2d_oracle(w, x):
    skips = []
    for level in range(5):
        x = functional.max_pool2d(x, 2) if level else x
        skips.append(x := w.convs(f"enc.down_path.{level}.conv_conv", x, (0, 4), functional.leaky_relu))
    for level in range(4):
        x = torch.cat([w.conv(f"dec1.up_path.{level}.up.1", doubled(x, False)), skips[3 - level]], 1)
        x = w.convs(f"dec1.up_path.{level}.conv_block.conv_conv", x, (0, 4), functional.leaky_relu)
    return w.conv("dec1.last", x)


def tegda_3d_oracle(w, x):
    act = functional.leaky_relu

    def residual(prefix, x, shortcut):
        inner = w.convs(f"{prefix}.conv1", x, (0,), act)
        return act(w.bn(f"{prefix}.conv2.1", w.conv(f"{prefix}.conv2.0", inner)) + shortcut)

    skips = {}
    for level in range(1, 6):
        shortcut = w.convs("encoder.conv1.conv_trans", x, (0,), act) if level == 1 else x
        skips[level] = residual(f"encoder.conv{level}", x, shortcut)
        x = act(w.bn(f"encoder.pool{level}.1", w.conv(f"encoder.pool{level}.0", skips[level], strided=True)))
    x = residual("encoder.center", x, x)
    for level in range(5, 0, -1):
        prefix = f"main_decoder_1.up_concat{level}"
        up = act(w.bn(f"{prefix}.up.1", w.transposed(f"{prefix}.up.0", x)))
        x = residual(f"{prefix}.conv", torch.cat([skips[level], up], 1), up)
    return w.conv("main_final_1", x)


def milesial_oracle(w, x):
    skips = [x := w.convs("inc.double_conv", x)]
    for level in range(1, 5):
        skips.append(x := w.convs(f"down{level}.maxpool_conv.1.double_conv", functional.max_pool2d(x, 2)))
    for level in range(1, 5):
        up = w.transposed(f"up{level}.up", x) if "up1.up.weight" in w.tensors else doubled(x, True)
        x = w.convs(f"up{level}.conv.double_conv", torch.cat([skips[4 - level], up], 1))
    return w.conv("outc.conv", x)


def cs2net_oracle(w, x):
    skips = []
    for block in ("enc_input", "encoder1", "encoder2", "encoder3", "encoder4"):
        inner = x = functional.max_pool2d(x, 2) if skips else x
        for number in (1, 2):
            inner = w.bn(f"{block}.bn{number}", w.conv(f"{block}.conv{number}", inner)).relu()
        skips.append(x := (inner + w.conv(f"{block}.conv1x1", x)).relu())
    sab, flat = "affinity_attention.sab", x.flatten(2)
    query, key = (w.convs(f"{sab}.{part}", x, (0,)).flatten(2) for part in ("query", "key"))
    by_position = torch.einsum("bcp,bcq->bpq", query, key).softmax(2)
    spatial = torch.einsum("bpq,bcq->bcp", by_position, w.conv(f"{sab}.value", x).flatten(2))
    products = torch.einsum("bcp,bdp->bcd", flat, flat)
    channel = torch.einsum("bcd,bdp->bcp", (products.amax(2, keepdim=True) - products).softmax(2), flat)
    x = 3 * flat + w.tensors[f"{sab}.gamma"] * spatial + w.tensors["affinity_attention.cab.gamma"] * channel
    x = x.reshape(skips[-1].shape)
    for level in (4, 3, 2, 1):
        x = w.convs(f"decoder{level}.conv", torch.cat([skips[level - 1], w.transposed(f"deconv{level}", x)], 1))
    return w.conv("final", x).sigmoid()


def snake_oracle(w, prefix, x, horizontal, scope=1.0):
    """Tap by tap. A vertical snake is a horizontal one on the transposed map."""
    pro = f"{prefix}gn_offset.weight" in w.tensors
    offsets = w.conv(f"{prefix}offset_conv", x)
    offsets = (w.gn(f"{prefix}gn_offset", offsets, 2) if pro else w.bn(f"{prefix}bn", offsets)).tanh()
    taps = offsets.shape[1] // 2
    x, offsets = (x, offsets[:, :taps]) if horizontal else (x.mT, offsets[:, taps:].mT)
    conv = f"{prefix}dsc_conv_{'x' if horizontal else 'y'}"
    (height, width), centre = x.shape[2:], taps // 2
    total = w.tensors[f"{conv}.bias"][:, None, None]
    for tap in range(taps):
        path = range(centre + 1, tap + 1) if tap > centre else range(tap, centre)
        path = [tap] if not pro and tap in (0, taps - 1) else list(path)
        row = torch.arange(height)[:, None] + scope * offsets[:, path].sum(1, keepdim=True)
        column = torch.arange(width) + tap - centre
        shifted, within = x[..., column.clamp(0, width - 1)], row.clamp(0, height - 1).expand_as(x)
        sample = shifted.gather(2, within.floor().long()).lerp(shifted.gather(2, within.ceil().long()), within.frac())
        if not pro:
            sample = sample * ((row >= 0) & (row < height) & (column >= 0) & (column < width))
        total = total + torch.einsum("oc,bcyx->boyx", w.tensors[f"{conv}.weight"].flatten(2)[..., tap], sample)
    return w.gn(f"{prefix}gn", total if horizontal else total.mT).relu()


def dscnet_oracle(w, x):
    def plain(name, x):
        return w.gn(f"{name}.gn", w.conv(f"{name}.conv", x)).relu()

    def stage(n, x):
        branches = (
            plain(f"conv{n}0", x),
            snake_oracle(w, f"conv{n}x.", x, True),
            snake_oracle(w, f"conv{n}y.", x, False),
        )
        return plain(f"conv{n + 1}", torch.cat(branches, 1))

    skips = [x := stage(0, x)]
    for n in (2, 4, 6):
        skips.append(x := stage(n, functional.max_pool2d(x, 2)))
    for n, skip in zip((12, 14, 16), skips[2::-1], strict=True):
        x = stage(n, torch.cat([doubled(x, True), skip], 1))
    return w.conv("out_conv", x).sigmoid()


FORKED = {"encoder": [[2, 3], [4, 4], [5, 6], [6, 6], [8, 7]], "decoder": [[6, 5], [5, 4], [4, 4], [3, 2]]}


@pytest.mark.parametrize(
    ("name", "options", "oracle"),
    [
        ("tegda_unet2d", {"width": 2}, tegda_2d_oracle),
        ("tegda_unet3d", {"width": 2, "dimensions": 3}, tegda_3d_oracle),
        ("milesial_unet", {"width": 2}, milesial_oracle),
        ("milesial_unet", FORKED | {"transposed": [3, 2, 5, 2], "bias": True}, milesial_oracle),
        ("milesial_unet", FORKED | {"transposed": None}, milesial_oracle),
        ("cs2net", {"width": 2}, cs2net_oracle),
        ("dscnet", {"width": 4, "pro": False}, dscnet_oracle),
        ("dscnet", {"width": 4, "pro": True, "taps": 5}, dscnet_oracle),
    ],
)
def test_a_checkpoint_gives_what_its_published_layout_says(reloaded, name, options, oracle):
    network = shaken(built(name, channels=3, **options))
    model = reloaded(network)
    assert model.card.architecture == name
    assert model.card.output_kind == ("probabilities" if name in ("cs2net", "dscnet") else "logits")
    images = torch.randn(2, 3, *(16, 32, 64)[-model.card.dimensions :], dtype=torch.float64)
    expected = oracle(Weights(network.double()), images)
    assert expected.std() > 0.01
    torch.testing.assert_close(model.module.double()(images), expected)


@pytest.mark.parametrize("pro", [False, True])
@pytest.mark.parametrize("horizontal", [False, True])
def test_a_snake_bends_as_far_as_its_scope(horizontal, pro):
    snake = shaken(SnakeConvolution(2, 8, horizontal, taps=7, pro=pro, extend_scope=2.5)).double()
    features = torch.randn(2, 2, 9, 13, dtype=torch.float64)
    torch.testing.assert_close(snake(features), snake_oracle(Weights(snake), "", features, horizontal, scope=2.5))


def test_a_snake_finds_far_pixels_under_bfloat16():
    snake, features = (
        shaken(SnakeConvolution(1, 4, True, taps=9, pro=True, extend_scope=1)),
        torch.randn(1, 1, 16, 1500),
    )
    with torch.autocast("cpu", torch.bfloat16):
        rough = snake(features)
    assert (rough - snake(features)).abs().mean() < 0.02


def test_cs2net_has_ten_encoder_convolutions_and_its_bottleneck_after_the_attention(reloaded):
    anatomy = reloaded(built("cs2net", 2)).anatomy
    assert (len(anatomy.encoder_convolutions), anatomy.bottleneck) == (10, "affinity_attention")


@pytest.mark.parametrize(("name", "dimensions"), TRAINABLE)
def test_topotta_and_tegda_adapt_it(reloaded, name, dimensions):
    model = reloaded(shaken(built(name, 2, dimensions)))
    image, _ = vessels((8, 30, 36)[-dimensions:], lines=1)
    for method, settings in {"topotta": {"stage1_iterations": 1, "stage2_iterations": 1}, "tegda": {}}.items():
        result = tta.Adapter(model, method, device="cpu", **settings).adapt(image)
        assert result.mask.shape == image.shape
        assert np.isfinite(result.probability).all() and math.isfinite(result.quality)
        assert not np.array_equal(result.probability, result.steps[0].probability)
