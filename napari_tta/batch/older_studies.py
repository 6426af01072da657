"""Resume a study that began under an older format version, whose presets and settings may have been others."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from napari_tta.batch.results.folder import SETTINGS, ResultsFolder
from napari_tta.batch.spec import AdapterSpec
from napari_tta.engine.settings_file import SettingsFile
from napari_tta.errors import TTAError
from napari_tta.models.bundled import bundled_models


def as_study_began(spec: AdapterSpec, results: ResultsFolder) -> AdapterSpec:
    """The request as the folder's version would have read it; unchanged unless the folder has older masks."""
    manifest = results.manifest()
    if manifest is None or manifest.format_version >= spec.settings.format_version or not results.records():
        return spec
    if (weights_then := f"{spec.model}-{min(one.version for one in results.records())}") in bundled_models(
        earlier=True
    ):
        spec = replace(spec, model=weights_then)
    version, removed = manifest.format_version, _removed_settings(results, spec.settings.method)
    stated = [spec.settings.settings]
    with suppress(TTAError):  # The request may name a setting that has been removed.
        # What the user chose then may be a preset's value now, and so go unstated.
        stated.append(spec.settings.resolved().model_dump())
    readings = [
        replace(spec, settings=spec.settings.changed(format_version=version, settings=unstated | values))
        for values in stated
        for unstated in ({}, removed)
    ]
    return next((one for one in readings if one.settings_digest(version) == manifest.settings), readings[0])


def _removed_settings(results: ResultsFolder, method: str) -> dict[str, Any]:
    """The study's values of settings that no longer exist. They are in its hash, and a dock cannot state them."""
    try:
        file = SettingsFile.read(results.out / SETTINGS)
        values, today = file.values_in(file.format_version), file.resolved().model_dump()
    except TTAError:
        return {}
    return {name: value for name, value in values.items() if name not in today and file.method == method}
