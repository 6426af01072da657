"""A study's time against the engine's own on the same photos, and its memory against the number of files.

The photos are turned copies of scikit-image's retina, as JPEG files of the size of CHASE_DB1's.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from PIL import Image
from skimage.data import retina

from napari_tta.batch.executors.local import LocalExecutor
from napari_tta.batch.spec import AdapterSpec
from napari_tta.batch.study import Study
from napari_tta.engine.settings_file import SettingsFile
from napari_tta.io.files import read_image

PHOTO_SIZE = (999, 960)
MEMORY_MARKS = 10


def save_photos(folder: Path, count: int) -> list[Path]:
    folder.mkdir()
    photo = Image.fromarray(retina()).resize(PHOTO_SIZE)
    paths = [folder / f"{index:05}.jpg" for index in range(count)]
    for index, path in enumerate(paths):
        photo.rotate(360 * index / count).save(path, quality=95)
    return paths


def engine_seconds(spec: AdapterSpec, photos: list[Path]) -> float:
    """Adapting, the mask and ADIC, of photos that are in memory."""
    adapter, seconds = spec.load(), 0.0
    for scan in map(read_image, photos):
        start = time.perf_counter()
        run = adapter.adapt(scan)
        _ = run.mask, run.quality
        seconds += time.perf_counter() - start
    return seconds


def study_seconds_and_memory(spec: AdapterSpec, photos: Path, out: Path) -> tuple[float, list[int]]:
    """All of it, from listing the folder and loading the model to the last row; resident bytes after each file."""
    memory, process, start = [], psutil.Process(), time.perf_counter()
    progress = Study(spec, [photos], out).run(
        LocalExecutor(), report=lambda *_: memory.append(process.memory_info().rss)
    )
    if progress.failed:
        raise SystemExit(f"The study did not finish: {progress.outcome}.")
    return time.perf_counter() - start, memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=200)
    parser.add_argument("--model", default="fundus")
    parser.add_argument("--method", default="topotta")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--size", type=int, default=384)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    settings = SettingsFile(method=options.method, preset=options.preset, card={"size": options.size})
    spec = AdapterSpec(options.model, settings, device=options.device)

    with TemporaryDirectory() as folder:
        photos = save_photos(Path(folder, "photos"), options.photos)
        engine_seconds(spec, photos[:2])  # Warms up.
        # Half before and half after, so that a drift in the machine's speed cancels out.
        engine = engine_seconds(spec, photos[::2])
        study, memory = study_seconds_and_memory(spec, photos[0].parent, Path(folder, "masks"))
        engine += engine_seconds(spec, photos[1::2])

    print(f"{len(photos)} photos, {options.method} at size {options.size}. {spec.load().hardware.describe()}")
    print(f"Engine {engine:.1f} s, study {study:.1f} s, ratio {study / engine:.3f}")
    stride = max(1, len(memory) // MEMORY_MARKS)
    for start in range(0, len(memory), stride):
        part = memory[start : start + stride]
        print(f"Files {start + 1} to {start + len(part)}: at most {max(part) / 2**20:.0f} MiB resident")


if __name__ == "__main__":
    main()
