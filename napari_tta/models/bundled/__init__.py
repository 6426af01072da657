"""The models that ship with the package."""

from pathlib import Path


def bundled_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.safetensors"))}
