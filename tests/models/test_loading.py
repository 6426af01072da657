import argparse
import json
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.networks.nets import BasicUNet
from safetensors.torch import save_file
from torch import nn

import napari_tta as tta
from napari_tta.engine.export import save_checkpoint
from tests.command import napari_tta
from tests.samples import TinyUNet, tiny_unet, vessels

IMAGE = vessels((40, 56))[0]
X = torch.from_numpy(IMAGE / np.float32(255))[None, None]


@pytest.fixture(scope="module")
def unet():
    torch.manual_seed(0)
    return BasicUNet(2, 1, 3, features=(4, 4, 4, 4, 8, 4), norm="batch").eval()


def step_0(source, **options):
    return tta.Adapter(tta.load_model(source, **options), "source", preset="paper", precision="float32").adapt(IMAGE)


def prefixed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


class AttributeDict(dict):
    pass


def make_file(path):
    Path(path).touch()


class Tripwire:
    """Makes a file if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return make_file, (str(self.path),)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: state,
        lambda state: prefixed("module.", state),
        lambda state: prefixed("module._orig_mod.", state),
        lambda state: {"model_state_dict": state, "best": np.float64(0.9), "curve": np.ones(3), "epoch": 3},
        lambda state: {"model": {key: value.half() for key, value in state.items()}, "args": argparse.Namespace(lr=1)},
        lambda state: {
            "state_dict": prefixed("net.", state) | {"loss_function.class_weight": torch.ones(3)},
            "hyper_parameters": AttributeDict(rate=0.1),
        },
        lambda state: {"best_weights": state, "ema_weights": {k: 0 * v for k, v in state.items()}, "model": "unet"},
        lambda state: prefixed("model.", state) | prefixed("model_ema.", {k: 0 * v for k, v in state.items()}),
    ],
)
def test_a_state_dict_loads_however_it_was_wrapped_and_named(unet, tmp_path, wrap):
    torch.save(wrap(dict(unet.state_dict())), tmp_path / "weights.safetensors")
    torch.testing.assert_close(
        tta.load_model(tmp_path / "weights.safetensors").module(X[..., :32, :32]),
        unet(X[..., :32, :32]),
        atol=5e-3,
        rtol=0,
    )


def test_weights_that_were_saved_on_cuda_load_without_it(unet, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:1")
        torch.save(unet.state_dict(), tmp_path / "gpu.pth")
    assert b"cuda:1" in (tmp_path / "gpu.pth").read_bytes()
    torch.testing.assert_close(tta.load_model(tmp_path / "gpu.pth").module.state_dict(), unet.state_dict())


def test_nothing_in_a_checkpoint_runs_and_a_whole_module_needs_trust(unet, tmp_path):
    torch.save({"state_dict": unet.state_dict(), "extra": Tripwire(tmp_path / "ran")}, tmp_path / "extra.pth")
    torch.save(tiny_unet(), tmp_path / "whole.pth")
    assert tta.load_model(tmp_path / "extra.pth").card.classes == 3
    assert not (tmp_path / "ran").exists()
    with pytest.raises(tta.TTAError, match="--trust"):
        tta.load_model(tmp_path / "whole.pth")
    np.testing.assert_allclose(
        step_0(tmp_path / "whole.pth", trust=True).probability, tiny_unet()(X).sigmoid()[0, 0].detach(), atol=1e-6
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda path: torch.jit.trace(tiny_unet(), X).save(str(path)), "TorchScript.*state_dict"),
        (
            lambda path: torch.export.save(torch.export.export(nn.Conv2d(1, 1, 3), (X,)), path),
            "exported program.*state_dict",
        ),
        (lambda path: path.write_bytes(b"\x08\x09\x12\x07pytorch\x1a\x052.1.0"), "ONNX.*state_dict"),
        (lambda path: path.write_text("version https://git-lfs"), "neither a torch nor"),
        (lambda path: torch.save({"epoch": 3}, path), "no state dict"),
        (lambda path: torch.save(tiny_unet().state_dict(), path), "none of the known layouts.*factory"),
    ],
)
def test_other_files_are_refused_with_what_to_do(tmp_path, save, cause):
    save(tmp_path / "model.pt2")
    with pytest.raises(tta.TTAError, match=cause):
        tta.load_model(tmp_path / "model.pt2")


def test_a_network_within_a_larger_one_is_not_taken_for_the_whole(unet, tmp_path):
    save_file(prefixed("first.", unet.state_dict()) | {"head.weight": torch.ones(2)}, tmp_path / "chain.safetensors")
    with pytest.raises(tta.TTAError, match="none of the known layouts"):
        tta.load_model(tmp_path / "chain.safetensors")


@given(save=st.sampled_from([torch.save, save_file]), kept=st.floats(0, 0.99))
def test_a_truncated_checkpoint_gives_our_error(unet, tmp_path_factory, save, kept):
    path = tmp_path_factory.mktemp("cut") / "model.bin"
    save(unet.state_dict(), path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(tta.TTAError, match=r"^[^\n]*model\.bin[^\n]*$"):
        tta.load_model(path)


@given(index=st.integers(0, 999), fault=st.sampled_from(["missing", "extra", "shape", "flat", "nan"]))
def test_a_mismatched_checkpoint_gives_our_error(unet, tmp_path_factory, index, fault):
    state, path = dict(unet.state_dict()), tmp_path_factory.mktemp("odd") / "model.pth"
    keys = [key for key, value in state.items() if value.ndim]
    key = keys[index % len(keys)]
    value = state.pop(key)
    faults = {"shape": torch.cat([value, value]), "flat": value.sum(), "nan": value * torch.nan}
    state |= {} if fault == "missing" else {key: value, f"{key}2": value} if fault == "extra" else {key: faults[fault]}
    torch.save(state, path)
    with pytest.raises(tta.TTAError, match=r"^[^\n]*model\.pth[^\n]*$"):
        tta.load_model(path)


@pytest.fixture
def factory(tmp_path):
    (tmp_path / "net.py").write_text(
        "from tests.samples import TinyUNet\ndef make(outputs=1): return TinyUNet(outputs=outputs)"
    )
    torch.save(prefixed("module.", tiny_unet(outputs=3).state_dict()), tmp_path / "w.pth")
    return f"{tmp_path / 'net.py'}:make"


def test_a_factory_from_a_file_or_a_package_and_its_saved_card(factory, tmp_path):
    expected, weights = tiny_unet(outputs=3)(X).softmax(1)[0].detach(), tmp_path / "w.pth"
    for source in (factory, "tests.samples:TinyUNet", TinyUNet(outputs=3)):
        result = step_0(source, weights=weights, arguments={"outputs": 3})
        np.testing.assert_allclose(result.probability, expected, atol=1e-6)
    with pytest.raises(tta.TTAError, match=r"last\.weight has shape \(3, 6, 1, 1\), not \(1, 6, 1, 1\)"):
        tta.load_model(factory, weights=weights)

    shown = napari_tta("describe", factory, "--weights", weights, "--card", 'arguments={"outputs": 3}', "--save-card")
    assert "assumed" in shown.out
    with pytest.raises(tta.TTAError, match=r"asks to run .*net\.py:make"):
        tta.load_model(weights)
    result = step_0(weights, trust=True)
    save_checkpoint(result.steps[0], tmp_path / "again.safetensors")
    np.testing.assert_allclose(step_0(tmp_path / "again.safetensors", trust=True).probability, expected, atol=1e-6)


def test_a_card_beside_a_checkpoint_may_give_a_few_fields_and_the_user_wins(unet, tmp_path):
    save_file(unet.state_dict(), tmp_path / "m.safetensors")
    card = tmp_path / "m.safetensors.card.json"
    card.write_text(json.dumps({"size": 64, "normalize": "zscore", "arguments": {"act": "relu"}}), encoding="utf-8-sig")
    model = tta.load_model(tmp_path / "m.safetensors", size="native")
    assert (model.card.size, model.card.normalize) == (None, "zscore")
    assert any(isinstance(layer, nn.ReLU) for layer in model.module.modules())
    for fields, cause in (({"sise": 3}, "sise is not a known key"), ({"format_version": 99}, "newer napari-tta")):
        card.write_text(json.dumps(fields))
        with pytest.raises(tta.TTAError, match=cause):
            tta.load_model(tmp_path / "m.safetensors")


class Wrapped(nn.Module):
    def __init__(self, outputs, wrap):
        super().__init__()
        self.body, self.wrap = tiny_unet(outputs=outputs), wrap

    def forward(self, x):
        return self.wrap(self.body(x))


@pytest.mark.parametrize(
    ("wrap", "options"),
    [
        (lambda z: z.softmax(1), {}),
        (lambda z: z.log_softmax(1), {}),
        (lambda z: (z, z.mean()), {}),
        (lambda z: [-z[..., ::2, ::2], z], {}),
        (lambda z: {"aux": -z, "out": z}, {"output": "out"}),
        (lambda z: [-z, z], {"output": -1}),
        (lambda z: {"aux": -z, "out": z}, {}),
        (lambda z: {"maps": (z[..., ::2, ::2], z), "count": 3}, {}),
        (lambda z: (z.argmax(1, keepdim=True), z), {}),
    ],
)
def test_outputs_of_any_form_give_the_same_probabilities(wrap, options):
    expected = tiny_unet(outputs=3)(X).softmax(1)[0].detach()
    np.testing.assert_allclose(step_0(Wrapped(3, wrap), **options).probability, expected, atol=1e-5)


class Supervised(nn.Module):
    """Gives the output of `arrange(features, an early head's scores, the final scores)`, all of the input's size."""

    def __init__(self, arrange):
        super().__init__()
        self.body, self.early, self.arrange = tiny_unet(outputs=6), nn.Conv2d(6, 3, 1), arrange
        self.final = nn.Sequential(nn.Conv2d(6, 6, 3, padding=1), nn.Conv2d(6, 3, 1))

    def forward(self, x):
        features = self.body(x)
        final = self.final(features)
        return self.arrange(features, self.early(features), final)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_of_several_outputs_the_final_one_counts_wherever_it_stands(order):
    network = Supervised(lambda *outputs: [outputs[index] for index in order]).requires_grad_(False)
    expected = network(X)[order.index(2)].softmax(1)[0]
    np.testing.assert_allclose(step_0(network).probability, expected, atol=1e-5)


def test_a_coarser_output_is_interpolated_and_one_without_its_margin_is_refused():
    coarse = Wrapped(3, lambda z: nn.functional.avg_pool2d(z, 4))
    expected = nn.functional.interpolate(coarse(X), X.shape[2:], mode="bilinear").softmax(1)[0].detach()
    np.testing.assert_allclose(step_0(coarse).probability, expected, atol=1e-5)
    for margin in (2, 64):  # The latter leaves half of the first test input.
        with pytest.raises(tta.TTAError, match="cover the whole input"):
            tta.load_model(
                Wrapped(3, lambda z, m=margin: z.unfold(2, 2 * m + 1, 1)[..., m].unfold(3, 2 * m + 1, 1)[..., m])
            )


@pytest.mark.parametrize("side", [96, 256])
def test_a_network_of_one_input_size_gets_that_as_its_patch(side):
    offsets = torch.zeros(side, side)
    model = tta.load_model(Wrapped(3, lambda z: z + offsets), size="native")
    assert model.card.patch == (side, side)
    assert tta.Adapter(model, "source").adapt(vessels((300, 50))[0]).mask.shape == (300, 50)


def test_logits_that_happen_to_lie_between_0_and_1_are_still_logits():
    assert tta.load_model(Wrapped(1, lambda z: z / 10 + 0.5)).card.output_kind == "logits"
    assert tta.load_model(Wrapped(1, torch.sigmoid)).card.output_kind == "probabilities"


def test_overlapping_regions_are_drawn_over_one_another():
    centred = Wrapped(3, lambda z: (20 * (z - z.mean((2, 3), keepdim=True))).sigmoid())
    expected = np.zeros(IMAGE.shape, int)
    for value, region in zip((2, 1, 4), centred(X)[0], strict=True):
        expected[region > 0.5] = value
    assert len(np.unique(expected)) == 4
    np.testing.assert_array_equal(step_0(centred, label_values=[0, 2, 1, 4]).mask, expected)


def test_of_two_bottlenecks_the_card_chooses():
    chain = nn.Sequential(tiny_unet(), tiny_unet(seed=1))
    assert tta.load_model(chain).anatomy.encoder_convolutions == ("0.first", "0.deep.0")
    assert tta.load_model(chain, bottleneck="1.deep").anatomy.encoder_convolutions[-1] == "1.deep.0"
    with pytest.raises(tta.TTAError, match="bottleneck"):
        tta.load_model(chain, bottleneck="middle")


@pytest.mark.parametrize("method", ["topotta", "tegda"])
@pytest.mark.parametrize("norm", [nn.InstanceNorm2d, lambda width: nn.GroupNorm(2, width), nn.Identity])
def test_a_network_without_batch_norm_or_dropout_still_adapts(norm, method):
    net = tiny_unet()
    net.first_norm, net.deep[1], net.merge[1] = norm(6), norm(12), norm(6)
    model = tta.load_model(net, size="native", normalize="dtype")
    result = tta.Adapter(model, method, precision="float32", learning_rate=0.01).adapt(IMAGE)
    np.testing.assert_allclose(result.steps[0].probability, net(X).sigmoid()[0, 0].detach(), atol=1e-6)
    assert np.abs(result.probability - result.steps[0].probability).max() > 0.001


def test_a_layer_with_two_names_exports_the_weights_that_are_asked_for():
    net = tiny_unet()
    net.alias = net.first
    network = tta.Adapter(tta.load_model(net), "source").network
    network.logits(X, 2 * network.source_weights)
    torch.testing.assert_close(network.state_dict(network.source_weights), dict(net.state_dict()))


def test_the_users_own_preprocessing(tmp_path):
    (tmp_path / "prep.py").write_text("def root(image): return image ** 0.5 / 16")
    expected = tiny_unet()((X * 255).sqrt() / 16).sigmoid()[0, 0].detach()
    np.testing.assert_allclose(
        step_0(tiny_unet(), preprocess=f"{tmp_path}/prep.py:root").probability, expected, atol=1e-5
    )
