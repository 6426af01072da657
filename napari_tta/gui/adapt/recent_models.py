"""The checkpoints that were loaded last, kept from one start of napari to the next."""

from pathlib import Path

from qtpy.QtCore import QSettings

_KEY = "recent_models"
_MOST = 8


def recent_models() -> list[Path]:
    """Newest first, without those that are gone."""
    stored = _store().value(_KEY) or []
    # Qt reads a list of one back as a string.
    paths = [Path(str(entry)) for entry in (stored if isinstance(stored, list) else [stored])]
    return [path for path in paths if path.exists()]


def remember_model(path: Path) -> None:
    paths = dict.fromkeys([path.absolute(), *recent_models()])
    _store().setValue(_KEY, [str(one) for one in paths][:_MOST])


def _store() -> QSettings:
    return QSettings(QSettings.Format.IniFormat, QSettings.Scope.UserScope, "napari-tta", "docks")
