"""vCenter and ESXi as an import source."""

from wherry.imports.source import SourceFactory, SourceType
from wherry.resources.sources import VMWARE_SOURCE


def _load_source() -> SourceFactory:
    from wherry.vendors.vsphere.source import VsphereSource

    return VsphereSource


SOURCE = SourceType(VMWARE_SOURCE, _load_source)
