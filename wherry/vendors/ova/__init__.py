"""OVA files on a web server, as a source of VMs."""

from wherry.imports.source import SourceFactory, SourceType
from wherry.resources.sources import OVA_SOURCE


def _load_source() -> SourceFactory:
    from wherry.vendors.ova.source import OvaSource

    return OvaSource


SOURCE = SourceType(OVA_SOURCE, _load_source)
