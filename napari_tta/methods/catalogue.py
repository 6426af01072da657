"""The methods by name, described without importing them."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from napari_tta.errors import TTAError
from napari_tta.methods.baselines import settings as baselines
from napari_tta.methods.settings import PTBNSettings, Settings
from napari_tta.methods.tegda.settings import TEGDASettings
from napari_tta.methods.topotta.settings import TopoTTASettings

if TYPE_CHECKING:
    from napari_tta.methods.base import Method


@dataclass(frozen=True)
class Entry:
    title: str
    settings: type[Settings]
    implementation: str

    def load(self) -> "type[Method]":
        return resolve_name(f"napari_tta.methods.{self.implementation}")


METHODS = {
    "topotta": Entry("TopoTTA (tubular)", TopoTTASettings, "topotta.method:TopoTTA"),
    "tegda": Entry("TEGDA (organs)", TEGDASettings, "tegda.method:TEGDA"),
    "ptbn": Entry("PTBN (statistics)", PTBNSettings, "ptbn:PTBN"),
    "source": Entry("Source (unadapted)", Settings, "base:Method"),
    "tent": Entry("TENT", baselines.TENTSettings, "baselines.tent:TENT"),
    "cotta": Entry("CoTTA", baselines.CoTTASettings, "baselines.cotta:CoTTA"),
    "sar": Entry("SAR", baselines.SARSettings, "baselines.sar:SAR"),
    "diga": Entry("DIGA", baselines.DIGASettings, "baselines.diga:DIGA"),
    "domain-adaptor": Entry("DomainAdaptor", baselines.DomainAdaptorSettings, "baselines.domain_adaptor:DomainAdaptor"),
    "medbn": Entry("MedBN", baselines.MedBNSettings, "baselines.medbn:MedBN"),
    "vptta": Entry("VPTTA", baselines.VPTTASettings, "baselines.vptta:VPTTA"),
    "intent": Entry("InTEnt", baselines.InTEntSettings, "baselines.intent:InTEnt"),
}


def method_entry(name: str) -> Entry:
    if name not in METHODS:
        raise TTAError(f"There is no method {name!r}: choose from {', '.join(METHODS)}.")
    return METHODS[name]
