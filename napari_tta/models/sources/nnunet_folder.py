"""An nnU-Net v2 results folder to a checkpoint and its card."""

import json
import re
from os.path import normpath
from pathlib import Path
from typing import Any

from napari_tta.errors import TTAError, explained
from napari_tta.models.architectures.nnunet import NETWORKS
from napari_tta.models.card import ModelCard
from napari_tta.models.sources.card_file import link_chain

Document = dict[str, Any]

_FOLD = re.compile(r"fold_(all|\d+)")
_CHECKPOINTS = ("checkpoint_final.pth", "checkpoint_best.pth")
_SMALLEST_STD = 1e-8
_READERS_WITHOUT_UNITS = ("NaturalImage2DIO", "Tiff3DIO")
_PICTURE_ENDINGS = (".tif", ".tiff", ".png", ".bmp")
_REORIENTING_READERS = ("NibabelIOWithReorient", "SimpleITKIOWithReorient")
_RESAMPLER = "resample_data_or_seg_to_shape"
_RESAMPLING_ORDERS = {"data": 3, "probabilities": 1}


def find_checkpoint(path: Path) -> Path | None:
    """The checkpoint that a results folder, a fold or a file in a fold stands for; None for any other path."""
    path = Path(normpath(path.absolute()))
    if path.is_file():
        return next((one for one in link_chain(path) if one.suffix == ".pth" and _is_fold(one.parent)), None)
    if path.is_symlink() and path.is_dir() and not _is_fold(path):
        path = path.resolve()  # The folder's own name tells the configuration.
    if _is_fold(path):
        folds = [path]
    elif _is_results(path):
        folds = sorted(filter(_is_fold, path.iterdir()), key=_fold_rank)
    else:
        return None
    for checkpoint in (fold / name for fold in folds for name in _CHECKPOINTS):
        if checkpoint.is_file():
            return checkpoint
    raise TTAError(f"The nnU-Net folder {path.name} holds no fold with {' or '.join(_CHECKPOINTS)}.")


def card_from_plans(checkpoint: Path) -> ModelCard:
    folder = checkpoint.absolute().parent.parent
    plans, dataset = _read(folder / "plans.json"), _read(folder / "dataset.json")
    with explained(f"Cannot use the nnU-Net plans of {folder.name}"):
        try:
            return _card(plans, dataset, folder.name, checkpoint)
        except KeyError as missing:
            raise ValueError(f"the entry {missing} is missing") from None


def _is_results(folder: Path) -> bool:
    return (folder / "plans.json").is_file() and (folder / "dataset.json").is_file()


def _is_fold(folder: Path) -> bool:
    return bool(_FOLD.fullmatch(folder.name)) and folder.is_dir() and _is_results(folder.parent)


def _fold_rank(fold: Path) -> int:
    return -1 if fold.name == "fold_all" else int(fold.name.removeprefix("fold_"))


def _read(path: Path) -> Document:
    with explained(f"Cannot read {path.name} of {path.parent.name}"):
        return json.loads(path.read_bytes())


def _card(plans: Document, dataset: Document, folder_name: str, checkpoint: Path) -> ModelCard:
    # nnU-Net names the folder TRAINER__PLANS__CONFIGURATION.
    trainer, name = folder_name.partition("__")[0], folder_name.rpartition("__")[2]
    if name not in plans["configurations"]:
        endings = " or ".join(f"__{each}" for each in plans["configurations"])
        raise ValueError(f"the folder's name must end in the configuration that was trained, {endings}")
    configuration = _inherited(plans["configurations"], name)
    _check_supported(configuration)
    return ModelCard(
        architecture="nnunet",
        arguments=_arguments(configuration, trainer),
        description=f"nnU-Net {name} of {plans['dataset_name']}: {checkpoint.name} of {checkpoint.parent.name} alone.",
        **_geometry(plans, configuration, dataset),
        **_intensities(plans, configuration),
        **_classes(dataset),
    )


def _inherited(configurations: Document, name: str, heirs: tuple[str, ...] = ()) -> Document:
    if name in heirs:
        raise ValueError(f"the configuration {name} inherits from itself")
    own = configurations[name]
    return _inherited(configurations, own["inherits_from"], (*heirs, name)) | own if "inherits_from" in own else own


def _check_supported(configuration: Document) -> None:
    if stage := configuration.get("previous_stage"):
        raise ValueError(f"a cascade needs the masks of {stage} as input, so choose that or 3d_fullres instead")
    if (preprocessor := configuration["preprocessor_name"]) != "DefaultPreprocessor":
        raise ValueError(f"the preprocessor {preprocessor} is not supported")
    for kind, order in _RESAMPLING_ORDERS.items():
        function, options = configuration[f"resampling_fn_{kind}"], configuration[f"resampling_fn_{kind}_kwargs"]
        usual = {"is_seg": False, "order": order, "order_z": 0, "force_separate_z": None}
        if function != _RESAMPLER or options != usual:
            raise ValueError(f"only nnU-Net's default resampling is supported, not {function} with {options}")


def _arguments(configuration: Document, trainer: str) -> Document:
    if described := configuration.get("architecture"):
        options = dict(described["arch_kwargs"])
        layers = {key: options.pop(key) for key in described["_kw_requires_import"]}
        arguments = {"network": described["network_class_name"], "layers": layers, "options": options}
    else:
        arguments = _arguments_of_old_plans(configuration)
    if trainer.startswith("nnUNetTrainerBN"):  # It overrides the plans.
        arguments["layers"]["norm_op"] = f"torch.nn.BatchNorm{len(configuration['patch_size'])}d"
        arguments["options"]["norm_op_kwargs"] = {"eps": 1e-5, "affine": True}
    return arguments


def _arguments_of_old_plans(configuration: Document) -> Document:
    """Older plans hold only the sizes, and leave the layers to nnU-Net's code."""
    network, depths = configuration["UNet_class_name"], configuration["n_conv_per_stage_encoder"]
    width, widest = configuration["UNet_base_num_features"], configuration["unet_max_num_features"]
    dimensions = len(configuration["patch_size"])
    return {
        "network": f"{NETWORKS}.unet.{network}",
        "layers": {
            "conv_op": f"torch.nn.Conv{dimensions}d",
            "norm_op": f"torch.nn.InstanceNorm{dimensions}d",
            "nonlin": "torch.nn.LeakyReLU",
        },
        "options": {
            "n_stages": len(depths),
            "features_per_stage": [min(width * 2**stage, widest) for stage in range(len(depths))],
            "kernel_sizes": configuration["conv_kernel_sizes"],
            "strides": configuration["pool_op_kernel_sizes"],
            "n_conv_per_stage" if network == "PlainConvUNet" else "n_blocks_per_stage": depths,
            "n_conv_per_stage_decoder": configuration["n_conv_per_stage_decoder"],
            "conv_bias": True,
            "norm_op_kwargs": {"eps": 1e-5, "affine": True},
            "nonlin_kwargs": {"inplace": True},
        },
    }


def _geometry(plans: Document, configuration: Document, dataset: Document) -> Document:
    reader, spacing, patch = plans["image_reader_writer"], configuration["spacing"], configuration["patch_size"]
    order = "".join("ZYX"[axis] for axis in plans["transpose_forward"])
    # nnU-Net makes up a spacing of 1 for pictures, which must not be taken for a millimetre.
    are_pictures = reader in _READERS_WITHOUT_UNITS or dataset.get("file_ending") in _PICTURE_ENDINGS
    is_in_pixels = are_pictures and set(spacing) == {1}
    return {
        "dimensions": len(patch),
        "patch": patch,
        "spacing": None if is_in_pixels else spacing,
        "resampling": "spline",
        "crop_foreground": True,
        "axis_order": order,
        "plane": "ZYX".replace(order[0], "") if len(patch) == 2 else "auto",
        "orientation": "RAS" if reader in _REORIENTING_READERS else None,
    }


def _intensities(plans: Document, configuration: Document) -> Document:
    schemes = zip(configuration["normalization_schemes"], configuration["use_mask_for_norm"], strict=True)
    measured = plans.get("foreground_intensity_properties_per_channel", {})
    scalings = [_scaling(*scheme, measured.get(str(channel), {})) for channel, scheme in enumerate(schemes)]
    fields = dict(zip(("normalize", "window", "mean", "std"), zip(*scalings, strict=True), strict=True))
    return fields | {
        "channels": len(scalings),
        "per_channel": True,
        "window": fields["window"] if any(fields["window"]) else None,
    }


def _scaling(scheme: str, masked: bool, measured: Document) -> tuple[str, tuple[float, float] | None, float, float]:
    """One channel's normalisation, window, mean and standard deviation."""
    match scheme:
        case "ZScoreNormalization":
            return "nonzero_zscore" if masked else "zscore", None, 0, 1
        case "CTNormalization":
            window = measured["percentile_00_5"], measured["percentile_99_5"]
            return "none", window, measured["mean"], max(measured["std"], _SMALLEST_STD)
        case "RescaleTo01Normalization":
            return "minmax", None, 0, 1
        case "RGBTo01Normalization":
            return "none", None, 0, 255
        case "NoNormalization":
            return "none", None, 0, 1
    raise ValueError(f"the normalisation {scheme} is not supported")


def _classes(dataset: Document) -> Document:
    members = {
        name: [int(each) for each in (value if isinstance(value, list) else [value])]
        for name, value in dataset["labels"].items()
        if name != "ignore"  # It marks unlabelled pixels, and has no output.
    }
    if any(len(values) > 1 for values in members.values()):
        regions = [name for name, values in members.items() if any(values)]
        return {
            "outputs": len(regions),
            "overlapping": True,
            "label_values": (0, *dataset["regions_class_order"]),
            "class_names": ("background", *regions),
        }
    values, names = zip(*sorted({value: name for name, (value,) in members.items()}.items()), strict=True)
    return {"outputs": len(values), "label_values": values, "class_names": names}
