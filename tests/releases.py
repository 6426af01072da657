"""The product as a later release may have it, to show that stored files outlive such changes."""

from contextlib import contextmanager
from dataclasses import replace
from typing import ClassVar

import pytest

from napari_tta.methods.catalogue import METHODS
from napari_tta.methods.settings import OUTPUT, setting, with_default
from napari_tta.models.card import ModelCard


@contextmanager
def later_release():
    """A setting is added and one removed; a setting and two of the card's fields have other defaults."""
    try:
        with pytest.MonkeyPatch.context() as patch:
            for method in ("topotta", "tegda"):

                class Later(METHODS[method].settings):
                    novelty: float = setting(0.5, (0, 1), OUTPUT, "Added.", paper=0.0)
                    check_statistics: ClassVar[bool] = False
                    threshold: float = with_default(METHODS[method].settings, "threshold", 0.4)

                assert "check_statistics" not in Later.model_fields
                patch.setitem(METHODS, method, replace(METHODS[method], settings=Later))
            patch.setattr(ModelCard.model_fields["normalize"], "default", "zscore")
            patch.setattr(ModelCard.model_fields["size"], "default", 16)
            ModelCard.model_rebuild(force=True)
            assert ModelCard(dimensions=2, channels=1, outputs=1).size == 16
            yield
    finally:
        ModelCard.model_rebuild(force=True)
