"""The presets and the card's defaults as each format version had them, which give its files their meaning.

An entry never changes. To change a preset or a default, raise FORMAT_VERSION, and add its entry when it is released.
"""

from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Release:
    """The values that a file of one format version stands for where it states none."""

    methods: dict[str, dict[str, Any]]
    """Each method's settings, as one value or, where the presets differ, as (default, paper)."""
    card: dict[str, Any]
    """As JSON, for the fields that bear on a mask."""

    def preset(self, method: str, preset: str) -> dict[str, Any]:
        return {
            name: value[preset == "paper"] if isinstance(value, tuple) else value
            for name, value in self.methods[method].items()
        }


# fmt: off
_SOURCE: dict[str, Any] = {
    "threshold": 0.5, "heat_window": 5, "adic_form": ("votes", "paper"), "dropout_at": ("encoder", "network"),
    "dropout_passes": 10, "dropout_rate": (0.07, 0.5), "batch_size": 10, "tile": 0, "seed": 0,
}
_ADAPTING = _SOURCE | {
    "test_statistics": 1.0, "pool_statistics": (True, False), "match_tone": False, "check_statistics": False,
    "max_batches": 32, "views": 1, "guard": False, "hysteresis": 0.0, "min_size": 0, "longest_gap": 0,
}
_TENT = _ADAPTING | {"iterations": 1, "continual": True, "learning_rate": 0.0001}
_TEACHER_STUDENT = _ADAPTING | {
    "check_statistics": (True, False), "views": (4, 1), "guard": (True, False), "min_size": (20, 0),
    "continual": (False, True), "follow_shift": (True, False), "retention": (0.3, 1.0), "label_threshold": (0.35, 0.0),
}
_FIRST = Release(
    methods={
        "topotta": _TEACHER_STUDENT | {
            "batch_size": 4, "test_statistics": (0.5, 1.0), "match_tone": (True, False), "max_batches": 1,
            "longest_gap": (12, 0), "stage1_iterations": 3, "router_rate": (0.003, 0.01), "regions": 4,
            "stage2_iterations": 3, "learning_rate": (0.0002, 0.0001), "key_point_share": 0.002,
            "key_point_confidence": 0.95, "max_key_points": 128, "window": 30, "donor_foreground": 0.05,
            "low_frequencies": 0.3, "corruption": "frequency", "break_weight": (1.0, 10.0),
            "scaled_views": (False, True), "fade": (0.7, 0.0), "teacher_momentum": 0.999,
        },
        "tegda": _TEACHER_STUDENT | {
            "max_batches": (4, 32), "iterations": 1, "learning_rate": (0.0005, 0.0001), "guidance_passes": (2, 10),
            "guidance_rate": 0.5, "bank_size": 10, "bank_percentile": 90.0, "teacher_views": (2, 1),
            "refined_loss": True, "selection": "adic", "guided_update": True,
        },
        "ptbn": _ADAPTING,
        "source": _SOURCE,
        "tent": _TENT,
        "cotta": _TENT | {
            "learning_rate": 7.5e-06, "confidence": 0.69, "teacher_views": 4, "teacher_momentum": 0.999,
            "restore_rate": 0.01,
        },
        "sar": _TENT | {"learning_rate": 0.00025, "entropy_margin": 0.4, "radius": 0.05, "reset_below": 0.02},
        "diga": _ADAPTING | {
            "test_statistics": 0.2, "continual": True, "confidence": 0.9, "history_momentum": 0.9,
            "history_share": 0.8, "prototype_share": 0.8,
        },
        "domain-adaptor": _ADAPTING | {"iterations": 1, "learning_rate": 0.001},
        "medbn": _TENT,
        "vptta": _TENT | {
            "learning_rate": 0.05, "prompt_share": 0.01, "warm_up": 5.0, "memory_size": 40, "neighbours": 16,
        },
        "intent": _ADAPTING | {"mixes": 6},
    },
    card={
        "architecture": None, "factory": None, "arguments": {}, "output": None, "output_kind": "logits",
        "overlapping": False, "bottleneck": None, "label_values": None, "class_names": None, "size": None,
        "spacing": None, "resampling": "area", "patch": None, "plane": "auto", "axis_order": "ZYX",
        "orientation": None, "crop_foreground": False, "channel_suffixes": None, "channel_order": None,
        "normalize": "dtype", "percentile": 99.0, "per_channel": None, "window": None, "mean": [0.0], "std": [1.0],
        "preprocess": None,
    },
)
_CHANGED_IN_SECOND: dict[str, dict[str, Any]] = {
    "topotta": {
        "stage1_iterations": (0, 3), "stage2_iterations": (4, 3), "relative_steps": (True, False),
        "crop_share": (0.67, 1.0), "key_point_share": (0.01, 0.002), "window": (16, 30),
        "donor_foreground": (0.1, 0.05), "dice_weight": (2.0, 0.0), "label_margin": (0.15, 0.0),
        "teacher_momentum": (1.0, 0.999), "label_threshold": (0.3, 0.0), "learning_rate": (0.00015, 0.0001),
    },
}
# fmt: on

_SECOND = replace(
    _FIRST,
    methods={
        method: {name: value for name, value in settings.items() if name != "match_tone"}
        | {"calibrate": (True, False)}
        | _CHANGED_IN_SECOND.get(method, {})
        for method, settings in _FIRST.methods.items()
    },
    card=_FIRST.card
    | {"context_slices": 0, "per_slice": False}
    | {"size": "auto", "zoom": None, "normalize": "auto", "invert": None},
)

RELEASES = {1: _FIRST, 2: _SECOND}
