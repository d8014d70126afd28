"""OpenStack as a source of imports, through openstacksdk."""

from wherry.imports.source import SourceFactory, SourceType
from wherry.resources.sources import OPENSTACK_SOURCE


def _load_source() -> SourceFactory:
    from wherry.vendors.openstack.source import OpenstackSource

    return OpenstackSource


SOURCE = SourceType(OPENSTACK_SOURCE, _load_source)
