import json
import sys

import nibabel
import numpy as np
import pytest
import torch
from scipy import ndimage
from torch import nn

import napari_tta as tta
from napari_tta.errors import TTAError
from napari_tta.models.architectures import architecture, new_arguments
from napari_tta.models.sources.nnunet_folder import card_from_plans, find_checkpoint
from tests.models.reference import reference_library

EXTRA = "dynamic_network_architectures"
LABELS = {"background": 0, "rim": 1, "core": 2}
REGIONS = {"background": 0, "whole": [1, 2], "core": 2}
MEASURED = {"mean": 500.0, "std": 100.0, "percentile_00_5": 300.0, "percentile_99_5": 700.0}


def configuration(dimensions):
    resampling = {"is_seg": False, "order": 3, "order_z": 0, "force_separate_z": None}
    return {
        "preprocessor_name": "DefaultPreprocessor",
        "patch_size": [8, 32, 24][-dimensions:],
        "spacing": [3.0, 0.8, 0.9][-dimensions:],
        "normalization_schemes": ["ZScoreNormalization"],
        "use_mask_for_norm": [False],
        **{f"resampling_fn_{kind}": "resample_data_or_seg_to_shape" for kind in ("data", "seg", "probabilities")},
        "resampling_fn_data_kwargs": resampling,
        "resampling_fn_seg_kwargs": resampling | {"is_seg": True, "order": 1},
        "resampling_fn_probabilities_kwargs": resampling | {"order": 1},
        "architecture": {
            "network_class_name": f"{EXTRA}.architectures.unet.PlainConvUNet",
            "arch_kwargs": {
                "n_stages": 3,
                "features_per_stage": [4, 8, 8],
                "conv_op": f"torch.nn.modules.conv.Conv{dimensions}d",
                "kernel_sizes": [each[-dimensions:] for each in ([1, 3, 3], [3, 3, 3], [3, 3, 3])],
                "strides": [each[-dimensions:] for each in ([1, 1, 1], [1, 2, 2], [2, 2, 2])],
                "n_conv_per_stage": [1, 1, 1],
                "n_conv_per_stage_decoder": [1, 1],
                "conv_bias": True,
                "norm_op": f"torch.nn.modules.instancenorm.InstanceNorm{dimensions}d",
                "norm_op_kwargs": {"eps": 1e-5, "affine": True},
                "dropout_op": None,
                "dropout_op_kwargs": None,
                "nonlin": "torch.nn.LeakyReLU",
                "nonlin_kwargs": {"inplace": True},
            },
            "_kw_requires_import": ["conv_op", "norm_op", "dropout_op", "nonlin"],
        },
    }


def planned(root, name="3d_fullres", labels=LABELS, plans=None, trainer="nnUNetTrainer", **changes):
    """A results folder whose one checkpoint, which is returned, is empty."""
    folder = root / f"{trainer}__nnUNetPlans__{name}"
    (folder / "fold_0").mkdir(parents=True)
    configurations = {"2d": configuration(2), "3d_fullres": configuration(3)}
    configurations[name] = configurations.get(name, {}) | changes
    common = {
        "dataset_name": "Dataset001_Blobs",
        "image_reader_writer": "NibabelIO",
        "label_manager": "LabelManager",
        "transpose_forward": [0, 1, 2],
        "transpose_backward": [0, 1, 2],
        "foreground_intensity_properties_per_channel": {"0": MEASURED, "1": MEASURED},
    }
    dataset = {"channel_names": {"0": "scan"}, "labels": labels, "file_ending": ".nii.gz"}
    dataset |= {"regions_class_order": [1, 2]} if labels is REGIONS else {}
    (folder / "plans.json").write_text(json.dumps(common | {"configurations": configurations} | (plans or {})))
    (folder / "dataset.json").write_text(json.dumps(dataset))
    (folder / "fold_0" / "checkpoint_final.pth").touch()
    return folder / "fold_0" / "checkpoint_final.pth"


def network_of(checkpoint):
    pytest.importorskip(EXTRA)
    torch.manual_seed(0)
    return architecture("nnunet").build(card_from_plans(checkpoint))


def blobs(shape, seed=0):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), (1, 3, 3)[-len(shape) :])
    return (field / field.std()).astype(np.float32)


def trained(checkpoint):
    """Its labels lie beside the bright blobs, so that a flip or a swap of axes changes the mask."""
    network, card = network_of(checkpoint), card_from_plans(checkpoint)
    optimizer = torch.optim.Adam(network.parameters(), 0.02)
    for step in range(60):
        image = torch.from_numpy(blobs(card.patch, 1 + step))[None, None]
        regions = torch.cat([image.roll((2, -1), (-2, -1)) > level for level in (0.0, 0.7)], dim=1)
        if card.overlapping:
            loss = nn.functional.binary_cross_entropy_with_logits(network(image), regions.float())
        else:
            loss = nn.functional.cross_entropy(network(image), regions.sum(dim=1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    trainer, _, name = checkpoint.parent.parent.name.split("__")
    content = {"network_weights": network.state_dict(), "trainer_name": trainer, "init_args": {"configuration": name}}
    torch.save(content | {"_best_ema": np.float64(0.5), "logging": {"losses": [np.float32(1)]}}, checkpoint)
    return checkpoint.parent.parent


def write_case(path, spacing=(0.7, 1.1, 4.0), shape=(50, 37, 12)):
    """With an uneven border of zeros, zeros in a corner and in a hole, and axes that are not RAS."""
    volume = 500 + 100 * blobs(shape[::-1]).T
    volume[:12, :9] = volume[20:28, 15:22, 4:8] = 0
    affine = np.diag([-spacing[0], -spacing[1], spacing[2], 1])
    nibabel.save(nibabel.Nifti1Image(np.pad(volume, ((3, 6), (5, 2), (1, 2))), affine), path)
    return path


def test_the_preferred_fold_and_checkpoint_are_found(tmp_path):
    checkpoint = planned(tmp_path)
    folder = checkpoint.parent.parent
    checkpoint.unlink()
    with pytest.raises(TTAError, match="holds no fold with checkpoint_final"):
        find_checkpoint(folder)
    for fold, kind in ((10, "final"), (2, "best"), (2, "final"), ("all", "best")):
        better = folder / f"fold_{fold}" / f"checkpoint_{kind}.pth"
        better.parent.mkdir(exist_ok=True)
        better.touch()
        assert find_checkpoint(folder) == better
    assert find_checkpoint(folder / "fold_10") == folder / "fold_10" / "checkpoint_final.pth"
    assert find_checkpoint(folder / "fold_2" / "checkpoint_best.pth") == folder / "fold_2" / "checkpoint_best.pth"
    assert "checkpoint_best.pth of fold_all" in card_from_plans(better).description


def test_other_paths_are_not_taken_for_results(tmp_path):
    checkpoint = planned(tmp_path)
    assert find_checkpoint(tmp_path) is None and find_checkpoint(tmp_path / "missing") is None
    (checkpoint.parent.parent / "plans.json").unlink()
    assert find_checkpoint(checkpoint) is None and find_checkpoint(checkpoint.parent) is None


def test_a_configuration_inherits(tmp_path):
    changes = {"inherits_from": "2d", "patch_size": [64, 48]}
    card = card_from_plans(planned(tmp_path, "wide", plans={"transpose_forward": [2, 0, 1]}, **changes))
    assert (card.dimensions, card.patch, card.spacing) == (2, (64, 48), (0.8, 0.9))
    assert (card.axis_order, card.plane, card.resampling, card.crop_foreground) == ("XZY", "ZY", "spline", True)


def test_each_channel_has_its_own_scheme(tmp_path):
    schemes = [f"{kind}Normalization" for kind in ("ZScore", "CT", "ZScore", "RescaleTo01", "RGBTo01", "No")]
    card = card_from_plans(planned(tmp_path, normalization_schemes=schemes, use_mask_for_norm=[True] * 2 + [False] * 4))
    assert card.normalize == ("nonzero_zscore", "none", "zscore", "minmax", "none", "none")
    assert card.window == (None, (300, 700), None, None, None, None)
    assert (card.mean, card.std) == ((0, 500, 0, 0, 0, 0), (1, 100, 1, 1, 255, 1))


def test_classes_are_in_the_order_of_their_values_and_ignore_is_none_of_them(tmp_path):
    card = card_from_plans(planned(tmp_path, labels={"background": 0, "core": 2, "ignore": 3, "rim": 1}))
    assert (card.outputs, card.label_values, card.class_names) == (3, (0, 1, 2), ("background", "rim", "core"))


def test_regions_overlap(tmp_path):
    card = card_from_plans(planned(tmp_path, labels=REGIONS))
    assert (card.outputs, card.overlapping, card.class_names) == (2, True, ("background", "whole", "core"))


def test_a_model_of_pictures_keeps_their_pixels(tmp_path):
    checkpoint = planned(tmp_path, "2d", plans={"image_reader_writer": "NaturalImage2DIO"}, spacing=[1.0, 1.0])
    assert card_from_plans(checkpoint).spacing is None


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"name": "cascade", "inherits_from": "3d_fullres", "previous_stage": "3d_lowres"}, "cascade needs"),
        ({"name": "loop", "inherits_from": "loop"}, "inherits from itself"),
        ({"name": "bare"}, "entry 'preprocessor_name' is missing"),
        ({"plans": {"configurations": {"2d": {}}}}, "must end in .* __2d"),
        ({"normalization_schemes": ["Mine"]}, "normalisation Mine is not supported"),
        ({"preprocessor_name": "Mine"}, "preprocessor Mine is not supported"),
        ({"resampling_fn_data": "resample_torch_fornnunet"}, "not resample_torch_fornnunet"),
    ],
)
def test_plans_that_cannot_be_followed_are_refused(tmp_path, changes, cause):
    with pytest.raises(TTAError, match=cause):
        card_from_plans(planned(tmp_path, **changes))


@pytest.mark.parametrize("kind", ["PlainConvUNet", "ResidualEncoderUNet"])
def test_old_plans_give_the_network_of_new_ones(tmp_path, kind):
    described = configuration(3)["architecture"]
    described["network_class_name"] = f"{EXTRA}.architectures.unet.{kind}"
    options = described["arch_kwargs"]
    if kind == "ResidualEncoderUNet":
        options["n_blocks_per_stage"] = options.pop("n_conv_per_stage")
    old = {
        "architecture": None,
        "UNet_class_name": kind,
        "UNet_base_num_features": 4,
        "unet_max_num_features": 8,
        "n_conv_per_stage_encoder": [1, 1, 1],
        "n_conv_per_stage_decoder": [1, 1],
        "conv_kernel_sizes": options["kernel_sizes"],
        "pool_op_kernel_sizes": options["strides"],
    }
    networks = network_of(planned(tmp_path / "old", **old)), network_of(planned(tmp_path, architecture=described))
    assert type(networks[0]).__name__ == kind and repr(networks[0]) == repr(networks[1])


@pytest.mark.parametrize("name", ["pathlib.Path", "elsewhere.ReLU", "torch.nn.Parameter", "torch.nn.functional"])
@pytest.mark.parametrize("place", ["network", "layer"])
def test_plans_name_only_networks_and_layers(tmp_path, place, name):
    described = configuration(3)["architecture"]
    if place == "network":
        described["network_class_name"] = name
    else:
        described["arch_kwargs"]["nonlin"] = name
    with pytest.raises(TTAError, match=f"name {name}, which is not a class of"):
        network_of(planned(tmp_path, architecture=described))


def test_the_batch_norm_trainer_overrides_the_plans(tmp_path):
    kinds = {type(layer) for layer in network_of(planned(tmp_path, trainer="nnUNetTrainerBN")).modules()}
    assert nn.BatchNorm3d in kinds and nn.InstanceNorm3d not in kinds


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, f"{EXTRA}.architectures.unet", None)
    with pytest.raises(TTAError, match=r"nnunet extra"):
        architecture("nnunet").build(card_from_plans(planned(tmp_path)))


def test_it_cannot_be_trained_here():
    with pytest.raises(TTAError, match="train it with its own library"):
        new_arguments("nnunet", None)


def test_a_checkpoint_away_from_its_plans_asks_for_them(tmp_path):
    torch.save({"network_weights": network_of(planned(tmp_path)).state_dict()}, tmp_path / "alone.pth")
    with pytest.raises(TTAError, match="choose the results folder"):
        tta.load_model(tmp_path / "alone.pth")


@pytest.mark.parametrize(("name", "labels"), [("3d_fullres", LABELS), ("2d", REGIONS)])
def test_topotta_and_tegda_adapt_a_results_folder(tmp_path, name, labels):
    model = tta.load_model(trained(planned(tmp_path, name, labels)))
    case = write_case(tmp_path / "case.nii.gz", shape=(30, 26, 5))
    for method, settings in {"topotta": {"stage1_iterations": 1, "stage2_iterations": 1}, "tegda": {}}.items():
        # The default's views would change the probabilities without any learning.
        result = tta.Adapter(model, method, preset="paper", device="cpu", precision="float32", **settings).adapt(case)
        assert result.mask.shape == nibabel.load(case).shape
        assert set(np.unique(result.mask)) == {0, 1, 2}
        assert np.abs(result.probability - result.steps[0].probability).max() > 1e-4


TRANSPOSED = {"transpose_forward": [2, 0, 1], "transpose_backward": [1, 2, 0]}
COMPARISONS = {
    "3d": ({}, {}),
    "2d": ({"name": "2d"}, {}),
    "ct": ({"normalization_schemes": ["CTNormalization"]}, {}),
    "masked": ({"use_mask_for_norm": [True]}, {}),
    "masked 2d": ({"name": "2d", "use_mask_for_norm": [True]}, {}),
    "regions": ({"labels": REGIONS}, {}),
    "thin slices": ({"spacing": [1.5, 0.8, 0.9]}, {"spacing": (0.7, 1.1, 1.9)}),
    "smaller than a patch": ({}, {"shape": (21, 18, 4)}),
    "transposed": ({"plans": TRANSPOSED}, {"spacing": (4.0, 0.7, 1.1), "shape": (14, 50, 37)}),
    "transposed 2d": ({"name": "2d", "plans": TRANSPOSED}, {"spacing": (4.0, 0.7, 1.1), "shape": (14, 50, 37)}),
    "nibabel reorients": ({"plans": {"image_reader_writer": "NibabelIOWithReorient"}}, {}),
    "itk reorients": ({"plans": {"image_reader_writer": "SimpleITKIOWithReorient"}}, {}),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("plans", "scan"), COMPARISONS.values(), ids=COMPARISONS)
def test_step_0_agrees_with_nnunet(tmp_path, plans, scan):
    reference_library("nnunetv2")
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    folder, case = trained(planned(tmp_path, **plans)), write_case(tmp_path / "case.nii.gz", **scan)
    predictor = nnUNetPredictor(use_mirroring=False, device=torch.device("cpu"), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(str(folder), use_folds=(0,))
    image, properties = predictor.plans_manager.image_reader_writer_class().read_images([str(case)])
    predictor.predict_single_npy_array(image, properties, output_file_truncated=str(tmp_path / "theirs"))
    theirs = np.asarray(nibabel.load(tmp_path / "theirs.nii.gz").dataobj)

    ours = tta.Adapter(tta.load_model(folder), "source", device="cpu", precision="float32").adapt(case).mask
    assert set(np.unique(theirs)) == {0, 1, 2}
    assert (ours == theirs)[(ours > 0) | (theirs > 0)].mean() >= 0.99
