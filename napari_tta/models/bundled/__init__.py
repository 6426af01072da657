"""The models that ship with the package. An earlier release's have its version in their name, as in `fundus-0.1.0`."""

from pathlib import Path


def bundled_models(*, earlier: bool = False) -> dict[str, Path]:
    """With `earlier`, also those that have been replaced, which studies that began with them still need."""
    paths = sorted(Path(__file__).parent.glob("*.safetensors"))
    return {path.stem: path for path in paths if earlier or "-" not in path.stem}
