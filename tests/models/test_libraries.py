"""Bare state dicts of other libraries' networks, against those networks themselves."""

import sys

import numpy as np
import pytest
import torch
from monai.networks.nets import UNETR, AttentionUnet, SwinUNETR
from torch import nn

import napari_tta as tta
from napari_tta.models.architectures import architecture
from napari_tta.models.runtime.torch_internals import padding_of
from tests.models.reference import reference_library
from tests.models.test_architectures import shapes_of
from tests.samples import vessels


def smp(arch, encoder="mobilenet_v2", **options):
    return reference_library("segmentation_models_pytorch").create_model(arch, encoder, None, **options)


def torchvision(name, **options):
    return reference_library("torchvision").models.get_model(name, weights_backbone=None, **options)


def fine_tuned_fcn():
    network = torchvision("fcn_resnet101", aux_loss=True)
    network.backbone.conv1, network.classifier[4] = nn.Conv2d(1, 64, 7, 2, 3), nn.Conv2d(512, 2, 1)
    return network


ADAPTED = {
    "attention_unet": lambda: AttentionUnet(2, 3, 3, (4, 8, 8), (2, 2)),
    "swin_unetr": lambda: SwinUNETR(3, 3, depths=(2, 1, 1, 1), feature_size=12, spatial_dims=2),
    "unetr": lambda: UNETR(3, 3, 64, 4, 24, 16, spatial_dims=2),
    "smp": lambda: smp("unet", classes=3, encoder_depth=3, decoder_channels=(8, 8, 4)),
    "torchvision": lambda: torchvision("lraspp_mobilenet_v3_large", num_classes=3),
}


@pytest.mark.parametrize("name", ADAPTED)
def test_a_bare_state_dict_gives_its_networks_output_and_adapts(name, tmp_path):
    torch.manual_seed(0)
    network, image = ADAPTED[name]().eval(), vessels((64, 64))[0]
    torch.save(network.state_dict(), tmp_path / "w.pth")
    model = tta.load_model(tmp_path / "w.pth", size="native", normalize="dtype")
    output = network(torch.from_numpy(image / np.float32(255)).expand(1, 3, 64, 64))
    expected = (output["out"] if name == "torchvision" else output).softmax(1)[0].detach()
    assert model.card.architecture == name
    once = {"stage1_iterations": 1, "stage2_iterations": 1}
    for method, settings in {"topotta": once, "tegda": {"guidance_passes": 2}}.items():
        # With the stored statistics and one view, only learning changes the output.
        adapter = tta.Adapter(model, method, preset="paper", precision="float32", test_statistics=0, **settings)
        result = adapter.adapt(image)
        np.testing.assert_allclose(result.steps[0].probability, expected, atol=1e-5)
        assert np.abs(result.probability - expected.numpy()).max() > 5e-5


LAYOUTS = [
    ("attention_unet", lambda: AttentionUnet(3, 2, 4, (4, 8, 16, 32), (2, 2, 2), 5, 5)),
    (
        "swin_unetr",
        lambda: SwinUNETR(2, 4, feature_size=12, num_heads=(1, 2, 3, 4), window_size=3, qkv_bias=False, use_v2=True),
    ),
    ("unetr", lambda: UNETR(2, 4, 96, proj_type="perceptron", conv_block=False, res_block=False, norm_name="batch")),
    ("torchvision", fine_tuned_fcn),
    ("torchvision", lambda: torchvision("deeplabv3_resnet50", num_classes=2)),
    ("torchvision", lambda: torchvision("deeplabv3_mobilenet_v3_large", aux_loss=True)),
    ("smp", lambda: smp("unet", "resnet50", in_channels=1, decoder_use_norm=False, aux_params={"classes": 2})),
    ("smp", lambda: smp("unetplusplus", "vgg11_bn", in_channels=4, decoder_attention_type="scse")),
    ("smp", lambda: smp("fpn", "tu-resnet18", decoder_pyramid_channels=32)),
    *(
        ("smp", lambda arch=arch: smp(arch, "resnet18", classes=2))
        for arch in ("manet", "linknet", "pspnet", "deeplabv3", "deeplabv3plus", "pan", "upernet", "segformer")
    ),
]


@pytest.mark.parametrize(("name", "make"), LAYOUTS)
def test_the_shapes_alone_rebuild_the_same_network(name, make):
    with torch.device("cpu" if name == "swin_unetr" else "meta"):  # It computes as it is built.
        network = make()
        rebuilt = architecture(name).build(architecture(name).recognise(shapes_of(network)))
    assert shapes_of(rebuilt) == shapes_of(network)
    assert [type(layer) for layer in rebuilt.modules()] == [type(layer) for layer in network.modules()]


def test_a_pooling_pyramid_is_not_taken_for_the_bottleneck():
    anatomy = tta.load_model(smp("pspnet", "resnet18", psp_out_channels=8)).anatomy
    assert anatomy.stride == (8, 8) and anatomy.calls[anatomy.bottleneck].shape == (32, 32)


def test_a_convolution_that_was_dilated_after_it_was_built_has_its_new_padding():
    conv = nn.Conv2d(1, 1, 3, padding=1)
    conv.dilation = conv.padding = (2, 3)
    assert padding_of(conv) == (3, 3, 2, 2)


def test_a_unetr_of_an_older_monai_or_of_another_shape_loads(tmp_path):
    state = UNETR(1, 2, (32, 48), 4, 24, 16, spatial_dims=2).state_dict()
    torch.save({key: value for key, value in state.items() if "cross_attn" not in key}, tmp_path / "w.pth")
    with pytest.raises(tta.TTAError, match="img_size that it was trained with"):
        tta.load_model(tmp_path / "w.pth")
    assert tta.load_model(tmp_path / "w.pth", patch=(32, 48)).card.patch == (32, 48)
    assert tta.load_model(UNETR(1, 2, (32, 48), 4, 24, 16, spatial_dims=2)).card.patch == (32, 48)


@pytest.mark.parametrize(
    ("module", "keys", "command"),
    [
        ("torchvision.models", ["backbone.conv1", "classifier.0", "classifier.4"], "torchvision"),
        ("segmentation_models_pytorch", ["encoder.conv1", "decoder.p5", "segmentation_head.0"], "segmentation-models"),
    ],
)
def test_a_missing_library_is_named(tmp_path, monkeypatch, module, keys, command):
    monkeypatch.setitem(sys.modules, module, None)
    torch.save({f"{key}.weight": torch.ones(2, 3, 1, 1) for key in keys}, tmp_path / "w.pth")
    with pytest.raises(tta.TTAError, match=f"extra: pip install {command}"):
        tta.load_model(tmp_path / "w.pth")
