"""Imports from the lab's OpenStack. Each namespace has a project of its own there."""

import os
import secrets

import pytest

from tests.support.imports import Import, Site, SourceVm
from tests.support.needs import need_program
from wherry.contracts.sources import SourceAddress
from wherry.imports.source import SourceContext
from wherry.kube.secrets import Credentials
from wherry.settings import Settings
from wherry.util.units import GIB
from wherry.vendors.registry import open_source
from wherry_lab.kinds import IMPORT, OPENSTACK_SOURCE, SECRET

# One group, so that only one pytest process starts OpenStack. The first test may install it too.
ON_OPENSTACK = [
    pytest.mark.slow,
    pytest.mark.long,
    pytest.mark.xdist_group("openstack"),
    pytest.mark.timeout(1200),
]


class OpenstackImport(Import):
    platform = "openstack"

    @property
    def source(self):
        return self.lab.openstack.server(self.namespace, self.vm.name)

    def assert_source_is(self, power):
        assert self.source["status"] == {"poweredOn": "ACTIVE", "poweredOff": "SHUTOFF"}[power]

    def assert_source_is_tidy(self):
        assert self.lab.openstack.leftovers(self.namespace) == []


class OpenstackSite(Site):
    import_class = OpenstackImport

    def __init__(self, lab, namespace, directory):
        super().__init__(lab, namespace, directory)
        need_program("qemu-img")
        lab.host.add_part("openstack")
        self.secret, self.source = lab.openstack.manifests(namespace)

    def connect(self, **spec):
        self.api.apply(SECRET, self.secret)
        self.api.apply(OPENSTACK_SOURCE, self.source | {"spec": self.source["spec"] | spec})
        return self

    def adapter(self, secret=None, allow_loopback=True, **spec):
        """The adapter itself, with no workflow around it."""
        address = SourceAddress.of(
            self.source | {"kind": "OpenstackSource", "spec": self.source["spec"] | spec}
        )
        login = Credentials("the Secret", self.secret["stringData"] | (secret or {}))
        settings = Settings(allow_loopback_urls=allow_loopback, poll_seconds=0.3)
        return open_source(SourceContext(address, login, settings))

    def vm(self, name=None, disks=({},), boot="image", **traits):
        name = name or f"vm-{secrets.token_hex(4)}"
        raws = [self.disk()[0] for _ in disks]
        vm = SourceVm(name, raws)
        vm.id = self.lab.openstack.add_server(self.namespace, name, raws, boot=boot, **traits)
        for raw in raws:
            os.truncate(raw, GIB)
        return vm

    def spec(self, vm, **more):
        source = {"apiVersion": IMPORT.api_version, "kind": "OpenstackSource", "name": "lab"}
        mapping = [{"sourceNetwork": "private", "destinationNetwork": "vlan"}]
        return super().spec(vm, sourceCluster=source, networkMapping=mapping) | more

    def act(self, vm, action, status):
        self.lab.openstack.act(self.namespace, vm.name, action, status)

    def leftovers(self):
        return self.lab.openstack.leftovers(self.namespace)
