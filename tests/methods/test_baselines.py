"""Each comparison method against its paper's rule, written plainly with torch's own layers and optimisers."""

import copy
import math

import numpy as np
import pytest
import torch
from monai.networks.nets import UNet
from torch import nn
from torch.nn import functional

import napari_tta as tta
from napari_tta.analysis.overlap import dice
from napari_tta.errors import TTAError
from napari_tta.methods.catalogue import METHODS
from napari_tta.methods.draws import Draws
from napari_tta.methods.views import View
from tests.methods.harness import assert_same_weights, batch_of, in_float64
from tests.samples import tiny_unet, vessels

BASELINES = ["tent", "cotta", "sar", "diga", "domain-adaptor", "medbn", "vptta", "intent"]
NEED_BATCH_NORM = ["domain-adaptor", "medbn", "vptta", "intent"]
EPS = 1e-5


class Stream:
    """A method on a small float64 network, and a copy of that network for the plain rule."""

    def __init__(self, shape, name, norm="BatchNorm", **settings):
        module = tiny_unet(dimensions=len(shape) - 2, channels=shape[1], outputs=3, norm=norm)
        with torch.no_grad():
            module.last.weight *= 6  # So that some pixels are confident.
            for layer in norms(module) if norm == "BatchNorm" else []:
                for values in (layer.weight, layer.running_var):
                    values.uniform_(0.5, 1.5)
                for values in (layer.bias, layer.running_mean):
                    values.uniform_(-0.3, 0.3)
        self.network, plain = in_float64(module)
        self.plain, self.shape, self.state = copy.deepcopy(plain), shape, None
        self.method = METHODS[name].load()(self.network, METHODS[name].settings.of(**settings))

    def images(self, count=3):
        """Each new image and the method's probabilities for it."""
        for index in range(count):
            images = torch.rand(self.shape, dtype=torch.float64) * torch.rand(self.shape[:2] + self.ones)
            batch, self.draws = batch_of(self.network, images), Draws((index,))
            self.state = self.method.begin(self.state if self.method.settings.is_continual else None)
            for stage in self.method.stages():
                self.state, self.outcome = self.method.update(self.state, batch, stage, self.draws)
            with torch.no_grad():
                one_pass = self.network.logits(images, self.outcome.weights, *self.outcome.patches(batch))
                logits = self.outcome.predict(batch) if self.outcome.predict else one_pass
            yield images, logits.softmax(1)

    @property
    def ones(self):
        return (1,) * (len(self.shape) - 2)


@pytest.fixture(params=[(3, 2, 16, 12), (1, 2, 6, 8, 10)], ids=["2D", "3D"])
def shape(request):
    return request.param


def norms(module):
    return [module.first_norm, module.deep[1], module.merge[1]]


def affine(module):
    return [parameter for layer in norms(module) for parameter in layer.parameters()]


def entropy(logits):
    return torch.distributions.Categorical(logits=logits.movedim(1, -1)).entropy()


def rows(features):
    return features.transpose(0, 1).flatten(1)


def normalize_by(module, rule):
    def forward(layer, h):
        mean, variance = rule(layer, h)
        return ((h.movedim(1, -1) - mean) / (variance + EPS).sqrt() * layer.weight + layer.bias).movedim(-1, 1)

    for layer in norms(module):
        layer.forward = forward.__get__(layer)


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def median_rule(layer, h):
    median = rows(h).sort(dim=1, stable=True).values[:, (rows(h).shape[1] - 1) // 2]
    return median, ((rows(h) - median[:, None]) ** 2).mean(1)


@pytest.mark.parametrize(("name", "norm"), [("tent", "BatchNorm"), ("tent", "InstanceNorm"), ("medbn", "BatchNorm")])
def test_tent_and_medbn_lower_entropy_with_the_norms_alone(shape, name, norm):
    stream = Stream(shape, name, norm, learning_rate=0.01)
    plain = stream.plain.train()
    if norm == "InstanceNorm":
        for layer in norms(plain):
            layer.weight, layer.bias = (nn.Parameter(f(layer.num_features).double()) for f in (torch.ones, torch.zeros))
    if name == "medbn":
        normalize_by(plain, median_rule)
    optimizer = torch.optim.Adam(affine(plain), 0.01)
    for images, probabilities in stream.images():
        descend(optimizer, entropy(plain(images)).mean())
        torch.testing.assert_close(probabilities, plain(images).softmax(1))


def test_medbn_without_updates_still_uses_medians(vessel_net):
    plain, image = copy.deepcopy(vessel_net), vessels()[0]
    normalize_by(plain, median_rule)
    result = tta.Adapter(
        tta.load_model(vessel_net, size="native", normalize="dtype"), "medbn", iterations=0, precision="float32"
    ).adapt(image)
    expected = plain(torch.from_numpy(image)[None, None] / 255).sigmoid()[0, 0].detach()
    np.testing.assert_allclose(result.probability, expected, atol=1e-4)


def test_sar_steps_from_uphill_on_reliable_pixels(shape):
    stream = Stream(shape, "sar", learning_rate=0.05, reset_below=0)
    plain, margin = stream.plain.train(), 0.4 * math.log(3)
    optimizer = torch.optim.SGD(affine(plain), 0.05, momentum=0.9)
    for images, _ in stream.images():
        first = entropy(plain(images))
        assert 0 < (first < margin).float().mean() < 1
        gradients = torch.autograd.grad(first[first < margin].mean(), affine(plain))
        before = [parameter.data for parameter in affine(plain)]
        for parameter, gradient in zip(affine(plain), gradients, strict=True):
            parameter.data = parameter.data + 0.05 * gradient / torch.cat(gradients).norm()
        second = entropy(plain(images))[first < margin]
        optimizer.zero_grad()
        second[second < margin].mean().backward()
        for parameter, values in zip(affine(plain), before, strict=True):
            parameter.data = values
        optimizer.step()
        assert_same_weights(stream.network, stream.outcome.weights, plain)


@pytest.mark.parametrize(("settings", "resets"), [({"reset_below": 1}, 3), ({"entropy_margin": 0}, 0)])
def test_sar_stays_at_the_source_when_it_collapses_or_trusts_no_pixel(shape, settings, resets):
    stream = Stream(shape, "sar", learning_rate=0.05, **settings)
    for images, probabilities in stream.images():
        torch.testing.assert_close(probabilities, stream.plain.train()(images).softmax(1))
    assert stream.state.resets == resets


def test_cotta_learns_from_an_averaged_teacher_and_restores_weights(shape):
    stream = Stream(shape, "cotta", learning_rate=0.01, teacher_momentum=0.7, restore_rate=0.3)
    network = stream.network
    student, teacher, anchor = (copy.deepcopy(stream.plain).train() for _ in range(3))
    optimizer = torch.optim.Adam(student.parameters(), 0.01)

    @torch.no_grad()
    def target(images):
        def of_view(view):
            seen = view.of(images)
            even = functional.pad(seen, [n for side in seen.shape[:1:-1] for n in (0, side % 2)], mode="replicate")
            return view.undo(teacher(even)[(..., *map(slice, seen.shape[2:]))].softmax(1), images.shape[2:])

        mean = sum(of_view(View.drawn(stream.draws.at("views", n), network.card, images.device)) for n in range(4)) / 4
        sure = anchor(images).softmax(1).amax(1, keepdim=True) > 0.69
        assert 0 < sure.float().mean() < 1
        return torch.where(sure, teacher(images).softmax(1), mean)

    for images, probabilities in stream.images():
        descend(optimizer, functional.cross_entropy(student(images), target(images).argmax(1)))
        chances = network.named(stream.draws.at("restore").uniform(network.source_weights.shape, images.device))
        for name, parameter in student.named_parameters():
            teacher.get_parameter(name).data.mul_(0.7).add_(0.3 * parameter.data)
            parameter.data.copy_(torch.where(chances[name] < 0.3, anchor.get_parameter(name), parameter))
        assert_same_weights(network, stream.state.student.values, student)
        torch.testing.assert_close(probabilities, target(images))


@pytest.mark.parametrize("image_shape", [(33, 47), (7, 21, 30)])
def test_diga_classifies_by_prototypes_of_confident_pixels(image_shape, vessel_net, vessel_net_3d):
    module = vessel_net if len(image_shape) == 2 else vessel_net_3d
    adapter, plain = (
        tta.Adapter(tta.load_model(module, size="native", normalize="dtype"), "diga", precision="float32"),
        copy.deepcopy(module),
    )
    normalize_by(
        plain,
        lambda layer, h: (
            0.8 * layer.running_mean + 0.2 * rows(h).mean(1),
            0.8 * layer.running_var + 0.2 * rows(h).var(1, correction=0),
        ),
    )
    plain.last, classifier, history = nn.Identity(), plain.last, None
    for seed in range(3):
        image = vessels(image_shape, seed, lines=1)[0] + np.uint8(10 * seed)
        padded = np.pad(image, [(0, side % 2) for side in image_shape], mode="edge")
        with torch.no_grad():
            maps = plain(torch.from_numpy(padded)[None, None] / 255)[(..., *map(slice, image_shape))]
            features, p = rows(maps).T, classifier(maps).sigmoid().flatten()
        own = torch.stack([features[p <= 0.1].mean(0), features[p >= 0.9].mean(0)])
        history = own if history is None else 0.9 * history + 0.1 * own
        by_history, by_own = ((-(features[:, None] - q).norm(dim=2)).softmax(1)[:, 1] for q in (history, own))
        expected = 0.8 * (0.8 * by_history + 0.2 * by_own) + 0.2 * p
        np.testing.assert_allclose(adapter.adapt(image).probability.ravel(), expected, atol=1e-4)


def test_diga_without_a_confident_pixel_keeps_the_classifier(shape):
    stream = Stream(shape, "diga", confidence=1)
    for images, probabilities in stream.images():
        torch.testing.assert_close(probabilities, stream.plain.train()(images).softmax(1))


def test_domain_adaptor_folds_mixed_statistics_and_lowers_tempered_entropy(shape):
    stream = Stream(shape, "domain-adaptor", learning_rate=0.05)

    def fold(layer, inputs):
        def d(a, b):
            return ((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2).mean()

        h = inputs[0].detach()
        s, t = (layer.running_mean, layer.running_var.sqrt()), (rows(h).mean(1), rows(h).std(1))
        each = [(image.flatten(1).mean(1), image.flatten(1).std(1)) for image in h]
        share = sum(1 - d(s, t) / (d(s, t) + d(i, s) + d(i, t)) for i in each) / len(h)
        assert (share.item() == pytest.approx(0.5)) == (len(h) == 1)
        v = rows(h).var(1, correction=0)
        layer.weight.data *= (v + EPS).sqrt() / (share * layer.running_var + (1 - share) * v + EPS).sqrt()
        layer.bias.data += share * layer.weight.data * (t[0] - s[0]) / (v + EPS).sqrt()

    for images, probabilities in stream.images():
        plain = copy.deepcopy(stream.plain).train()
        hooks = [layer.register_forward_pre_hook(fold) for layer in norms(plain)]
        z = plain(images)
        for hook in hooks:
            hook.remove()
        temperature = 2 * z.std(1, keepdim=True).detach()
        loss = (temperature[:, 0] ** 2 * entropy((z - z.mean(1, keepdim=True).detach()) / temperature)).mean()
        descend(torch.optim.SGD(affine(plain), 0.05), loss)
        torch.testing.assert_close(probabilities, plain(images).softmax(1))


def test_vptta_learns_a_prompt_that_starts_from_similar_images(shape):
    stream = Stream(shape, "vptta", prompt_share=0.25, memory_size=3, neighbours=2)
    axes, sides = tuple(range(2, len(shape))), [max(1, length // 4) for length in shape[2:]]
    block = (..., *(slice(n // 2 - s // 2, n // 2 - s // 2 + s) for n, s in zip(shape[2:], sides, strict=True)))
    prompt, memory, gaps = torch.ones(shape[1], *sides, dtype=torch.float64, requires_grad=True), [], []
    optimizer = torch.optim.Adam([prompt], 0.05, betas=(0.9, 0.99))

    def warm_up(layer, h):
        w, mean, variance = 1 / (1 + math.sqrt(n) / 5), rows(h).mean(1), rows(h).var(1)
        mixed = w * mean.detach() + (1 - w) * layer.running_mean, w * variance.detach() + (1 - w) * layer.running_var
        gaps.append((mixed[0] - mean).abs().mean() + ((mixed[1] + EPS).sqrt() - (variance + EPS).sqrt()).abs().mean())
        return mixed

    def prompted(spectrum):
        amplitude = spectrum.abs()
        amplitude[block] = spectrum[block].abs() * prompt
        return torch.fft.ifftn(torch.fft.ifftshift(amplitude * (1j * spectrum.angle()).exp(), axes), dim=axes).real

    normalize_by(stream.plain, warm_up)
    for n, (images, probabilities) in enumerate(stream.images(6), start=1):
        spectrum = torch.fft.fftshift(torch.fft.fftn(images, dim=axes), axes)
        key = spectrum.abs()[block].mean(0).flatten()
        prompt.data.fill_(1)
        if n > 2:
            best = sorted(((float(key @ k / key.norm() / k.norm()), p) for k, p in memory[-3:]), key=lambda x: -x[0])
            prompt.data = sum(math.exp(s / 0.2) * p for s, p in best[:2]) / sum(math.exp(s / 0.2) for s, _ in best[:2])
        gaps.clear()
        stream.plain(prompted(spectrum))
        descend(optimizer, sum(gaps) / len(gaps))
        memory.append((key, prompt.detach().clone()))
        torch.testing.assert_close(probabilities, stream.plain(prompted(spectrum)).softmax(1))


def test_intent_weighs_six_mixes_by_balanced_entropy(shape):
    stream = Stream(shape, "intent")
    for images, probabilities in stream.images(1):
        recorded = copy.deepcopy(stream.plain).train()
        for layer in norms(recorded):
            layer.momentum = 1
        recorded(images)
        logits = []
        for k in (0, 0.2, 0.4, 0.6, 0.8, 1):
            mixed = copy.deepcopy(stream.plain)
            for layer, test in zip(norms(mixed), norms(recorded), strict=True):
                layer.running_mean = (1 - k) * layer.running_mean + k * test.running_mean
                layer.running_var = (1 - k) * layer.running_var + k * test.running_var
            logits.append(mixed(images).detach())
        for found, z in zip(probabilities, torch.stack(logits, 1), strict=True):
            pairs = zip(entropy(z), z.argmax(1), strict=True)
            scores = -torch.tensor([np.mean([h[y == c].mean() for c in y.unique()]) for h, y in pairs])
            shares = ((scores - scores.min()) / (scores.max() - scores.min())).softmax(0)
            torch.testing.assert_close(found, sum(share * p for share, p in zip(shares, z.softmax(1), strict=True)))


@pytest.mark.parametrize("name", BASELINES)
def test_a_stream_of_planes_tiles_and_stacks_is_segmented_and_repeats(name, vessel_net):
    def stream():
        adapter = tta.Adapter(tta.load_model(vessel_net), name, tile=96, batch_size=2, max_batches=3, dropout_passes=2)
        cases = [vessels((48, 48), lines=1), vessels((144, 130)), vessels((5, 48, 64), lines=1)]
        return [(adapter.adapt(image), truth) for image, truth in cases]

    for (result, truth), (again, _) in zip(stream(), stream(), strict=True):
        assert dice(result.mask > 0, truth) > 0.8
        assert result.quality > 0.3
        np.testing.assert_array_equal(result.probability, again.probability)
        assert not np.array_equal(result.probability, result.steps[0].probability)
    assert result.settings.is_continual == (name not in ("domain-adaptor", "intent"))


@pytest.mark.parametrize("name", BASELINES)
def test_on_monais_instance_norm_a_method_adapts_or_says_that_it_cannot(name):
    torch.manual_seed(0)
    model, image = tta.load_model(UNet(3, 1, 2, (4, 8), (2,), num_res_units=1).eval()), vessels((9, 20, 20))[0]
    if name in NEED_BATCH_NORM:
        with pytest.raises(TTAError, match="no batch norm"):
            tta.Adapter(model, name)
        return
    eager = {"sar": {"entropy_margin": 1, "learning_rate": 1}, "diga": {"confidence": 0.5}}.get(name, {})
    result = tta.Adapter(model, name, precision="float32", **eager).adapt(image)
    source = tta.Adapter(model, "source", precision="float32").adapt(image)
    np.testing.assert_array_equal(result.steps[0].probability, source.probability)
    assert np.abs(result.probability - source.probability).max() > 1e-6


@pytest.mark.parametrize("name", ["tent", "sar"])
def test_a_network_without_norms_is_refused(name):
    module = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 1, 1))
    with pytest.raises(TTAError, match="without batch, instance or group norm"):
        tta.Adapter(tta.load_model(module), name)
