"""The methods by name, described without importing them."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from napari_tta.errors import TTAError
from napari_tta.methods.baselines import settings as baselines
from napari_tta.methods.settings import Settings
from napari_tta.methods.tegda.settings import TEGDASettings
from napari_tta.methods.topotta.settings import TopoTTASettings

if TYPE_CHECKING:
    from napari_tta.methods.base import Method


@dataclass(frozen=True)
class MethodEntry:
    """A method's title, its class of settings, and where its implementation is, as `module:class`."""

    title: str
    settings: type[Settings]
    implementation: str

    def load(self) -> "type[Method]":
        return resolve_name(f"napari_tta.methods.{self.implementation}")


METHODS = {
    "topotta": MethodEntry("TopoTTA (tubular)", TopoTTASettings, "topotta.method:TopoTTA"),
    "tegda": MethodEntry("TEGDA (organs)", TEGDASettings, "tegda.method:TEGDA"),
    "ptbn": MethodEntry("PTBN (statistics)", baselines.PTBNSettings, "baselines.ptbn:PTBN"),
    "source": MethodEntry("Source (unadapted)", Settings, "base:Method"),
    "tent": MethodEntry("TENT", baselines.TENTSettings, "baselines.tent:TENT"),
    "cotta": MethodEntry("CoTTA", baselines.CoTTASettings, "baselines.cotta:CoTTA"),
    "sar": MethodEntry("SAR", baselines.SARSettings, "baselines.sar:SAR"),
    "diga": MethodEntry("DIGA", baselines.DIGASettings, "baselines.diga:DIGA"),
    "domain-adaptor": MethodEntry(
        "DomainAdaptor", baselines.DomainAdaptorSettings, "baselines.domain_adaptor:DomainAdaptor"
    ),
    "medbn": MethodEntry("MedBN", baselines.MedBNSettings, "baselines.medbn:MedBN"),
    "vptta": MethodEntry("VPTTA", baselines.VPTTASettings, "baselines.vptta:VPTTA"),
    "intent": MethodEntry("InTEnt", baselines.InTEntSettings, "baselines.intent:InTEnt"),
}


def method_entry(name: str) -> MethodEntry:
    if name not in METHODS:
        raise TTAError(f"There is no method {name!r}: choose from {', '.join(METHODS)}.")
    return METHODS[name]
