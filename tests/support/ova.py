"""Imports from OVA files on the lab's web server."""

import secrets

from tests.support.imports import Import, Site, SourceVm
from wherry_lab.guest import MIB
from wherry_lab.kinds import OVA_SOURCE, SECRET
from wherry_lab.packages import members, pack


class OvaImport(Import):
    def assert_source_is(self, power):
        """A file has no power state."""

    def assert_source_is_tidy(self):
        """A download leaves nothing at the server."""


class OvaSite(Site):
    """Each VM is a file with an OvaSource of its own, of the same name."""

    import_class = OvaImport

    def __init__(self, lab, namespace, directory):
        # No network and no vSphere, which a lab with plain KubeVirt lacks.
        self.lab, self.api, self.namespace, self.directory = lab, lab.api, namespace, directory

    def publish(self, name, file, spec=None, secret=None, **behaviour):
        login, source = self.lab.ova.publish(self.namespace, name, file, **behaviour)
        self.api.apply(SECRET, login | {"stringData": login["stringData"] | (secret or {})})
        self.api.apply(OVA_SOURCE, source | {"spec": source["spec"] | (spec or {})})
        return SourceVm(name, [])

    def vm(self, name=None, disks=({},), size=8 * MIB, data=MIB, **options):
        name = name or f"vm-{secrets.token_hex(4)}"
        made = [self.disk(size, data) for _ in disks]
        described = [
            {"href": vmdk.name, "size": vmdk.stat().st_size, "capacity": raw.stat().st_size} | disk
            for disk, (raw, vmdk) in zip(disks, made, strict=True)
        ]
        files = {vmdk.name: vmdk.read_bytes() for _, vmdk in made}
        file = self.directory / f"{name}.ova"
        file.write_bytes(pack(members(name, described, files).items()))
        self.publish(name, file, **options)
        return SourceVm(name, [raw for raw, _ in made])

    def spec(self, vm, **more):
        source = {"kind": "OvaSource", "name": vm.name}
        return {"virtualMachineName": vm.name, "sourceCluster": source} | more
