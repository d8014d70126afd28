"""One disk in an OVA on a web server, read by the adapter with no lab around it."""

from wherry.contracts.sources import SourceAddress
from wherry.disks.writer import DiskWriter
from wherry.imports.source import SourceContext
from wherry.kube.secrets import Credentials
from wherry.net.dialer import Dialer
from wherry.net.tls import tls_context
from wherry.resources.imports import ImportSpec
from wherry.settings import Settings
from wherry.vendors.ova.package import Package
from wherry.vendors.ova.remote import RemoteFile
from wherry.vendors.ova.source import OvaSource
from wherry_lab.guest import MIB, make_disk
from wherry_lab.images import same_disk
from wherry_lab.packages import members, pack
from wherry_lab.parts.ova import Download

SIZE = 8 * MIB
SPEC = ImportSpec(source_cluster={"kind": "OvaSource", "name": "b"}, virtual_machine_name="new")
DIALER = Dialer(tls_context(None), allow_loopback=True)


class Bench:
    def __init__(self, directory, server):
        self.raw, self.spool = directory / "in.raw", directory / "spool"
        self.vmdk = make_disk(self.raw, SIZE, 2 * MIB).read_bytes()
        self.file, self.server = directory / "a.ova", server

    def members(self, files=None, href="d.vmdk", **disk):
        disk = {"href": href, "capacity": SIZE} | disk
        return members("vm", [disk], {href: self.vmdk} if files is None else files)

    def serve(self, archive, **behaviour):
        self.file.write_bytes(archive if isinstance(archive, bytes) else pack(archive.items()))
        self.server.handle = Download(self.file, **behaviour)
        return self.server.handle

    def export(self, silence=None, writer=None):
        writer = writer or DiskWriter(self.spool)
        with RemoteFile(DIALER, self.server.url, {}, silence) as remote:
            writer.on_stop(remote.interrupt)
            return Package(remote).export(0, writer)

    def describe(self):
        with RemoteFile(DIALER, self.server.url, {}, None) as remote:
            return Package(remote).describe()

    def source(self):
        address = SourceAddress(
            kind="OvaSource", namespace="a", name="b", spec={"url": self.server.url}
        )
        settings = Settings(allow_loopback_urls=True)
        return OvaSource(SourceContext(address, Credentials("", {}), settings))

    def gives_the_disk(self, archive, **behaviour):
        self.serve(archive, **behaviour)
        digest = self.export()
        assert same_disk(self.raw, self.spool / "data")
        return digest
