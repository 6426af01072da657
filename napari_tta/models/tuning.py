"""The tuned numbers of this package, each with what chose it."""

DEVICE_MAX_ERRORS = {
    "float32": {"output": 0.02, "gradient": 0.05, "update": 0.01},
    "bfloat16": {"output": 0.05, "gradient": 0.1, "update": 0.01},
}
"""A device fails its check if a result differs from the CPU's by more than this share of its norm.

Bfloat16 on a CPU stays under a third of its limits (test_sound_hardware_passes_with_room_to_spare). CUDA's float32
convolutions round to TF32, which has three more bits than bfloat16. No GPU has been measured.
"""
