"""Prediction-time batch normalisation: Nado et al., arXiv 2006.10963."""

from napari_tta.errors import TTAError
from napari_tta.methods.base import Method
from napari_tta.methods.baselines.settings import PTBNSettings


class PTBN(Method[PTBNSettings]):
    """The source weights with the test image's statistics, which every step after step 0 has."""

    def notes(self) -> list[str]:
        if not self.network.anatomy.batch_norms:
            raise TTAError("PTBN cannot run on this network, which has no batch norm layers with stored statistics.")
        return []
