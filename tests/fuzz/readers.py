"""Fuzzes one reader: `python -m tests.fuzz.readers NAME SEED ROUNDS`.

It has a process to itself, whose memory is capped. So is the processor time of each case.
"""

import hashlib
import io
import json
import random
import resource
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.fuzz.mutate import mangled, mangled_xml, with_tar_checksums
from tests.support.disks import as_xen_orchestra, compress, converted, qemu_img, raw_disk, zipped
from tests.support.files import SAMPLES
from wherry.disks.formats import decode_disk
from wherry.disks.vmdk import capacity
from wherry.disks.writer import DiskWriter
from wherry.errors import WherryError
from wherry.util.units import GIB, MIB
from wherry.vendors.ova.descriptor import Descriptor
from wherry.vendors.ova.files import LocalFile
from wherry.vendors.ova.inspect import preview
from wherry.vendors.ova.package import Package
from wherry_lab.images import blocks, same_disk, write_vmdk
from wherry_lab.packages import members, pack

_MEMORY, _SECONDS_FOR_A_CASE = 512 * MIB, 10


class Readers:
    """Each method plays one case. It raises WherryError, or says how it was judged."""

    def __init__(self, folder, noise):
        self.folder, self.noise, self.spool = folder, noise, folder / "spool"
        self.raw = raw = raw_disk(folder / "in.raw", 40 * MIB, [(0, 40), (33 * MIB, 900), (-9, 9)])
        vmware = write_vmdk(raw, folder / "vmware.vmdk").read_bytes()
        self.vmdks = [
            vmware,
            converted(raw, "vmdk", "-o", "subformat=streamOptimized").read_bytes(),
            as_xen_orchestra(raw, folder / "xo.vmdk", padding=2048).read_bytes(),
        ]
        self.qcow2s = [
            converted(raw, "qcow2", "-o", "cluster_size=4096", *options).read_bytes()
            for options in ((), ("-c",), ("-o", "compat=0.10"))
        ]
        name = "é" * 60 + ".vmdk"
        disk = {"href": name, "capacity": 40 * MIB, "size": len(vmware)}
        self.package = members("vm", [disk], {name: vmware})
        self.descriptors = [path.read_text() for path in sorted(SAMPLES.glob("*.ovf"))]

    def vmdk(self):
        return self._disk("vmdk", self.vmdks)

    def qcow2(self):
        return self._disk("qcow2", self.qcow2s)

    def _disk(self, name, images):
        image, writer = mangled(self.noise, self.noise.choice(images)), DiskWriter(self.spool)
        writer.largest = 64 * GIB
        decode_disk(io.BytesIO(image).read, writer, name)
        if same_disk(self.raw, self.spool / "data"):
            return "unchanged"
        if name == "vmdk" and (self.spool / "data").stat().st_size == capacity(image) != 40 * MIB:
            assert list(blocks(self.raw))[:-1] == list(blocks(self.spool / "data"))[:-1]
            return "resized"  # Only a footer could gainsay the header, and qemu-img writes none.
        # Neither format has checksums on its tables, so damage can make another sound disk.
        (self.folder / "mangled").write_bytes(image)
        try:
            qemu_img(
                "convert",
                "-f",
                name,
                "-O",
                "raw",
                self.folder / "mangled",
                self.folder / "qemu.raw",
            )
        except subprocess.CalledProcessError:
            assert name == "qcow2", "read as another disk, which qemu-img refuses"
            return (
                "not judged"  # It also checks refcounts and snapshots, which a reader can ignore.
            )
        if name == "qcow2" and int.from_bytes(image[24:32]) % 512:
            return "not judged"  # It drops a last, partial sector, which we keep.
        assert same_disk(self.folder / "qemu.raw", self.spool / "data"), (
            "qemu-img reads another disk"
        )
        return "as qemu-img"

    def tar(self):
        noise, files = self.noise, dict(self.package)
        if noise.random() < 0.5:
            del files["vm.mf"]
        tar = pack(files.items(), noise.choice([1, 2]))  # GNU or pax
        data = noise.choice(
            [
                lambda: with_tar_checksums(mangled(noise, tar)),
                lambda: compress(with_tar_checksums(mangled(noise, tar)), "zst"),
                lambda: mangled(noise, compress(tar, noise.choice(["gz", "xz", "bz2", "zst"]))),
                lambda: mangled(noise, zipped(files)),
            ]
        )()
        package = Package(LocalFile(io.BytesIO(data)))
        disks = package.describe().disks
        if [bool(disk.used) for disk in disks] != [True]:
            assert package.digest != hashlib.sha256(files["vm.ovf"]).hexdigest()
            return "another descriptor"
        package.export(0, DiskWriter(self.spool))
        assert list(blocks(self.raw)) == list(blocks(self.spool / "data"))
        assert (self.spool / "data").stat().st_size == disks[0].capacity >= 40 * MIB
        return "unchanged"

    def ovf(self):
        vm = Descriptor(mangled_xml(self.noise, self.noise.choice(self.descriptors))).appliance().vm
        assert vm.cpus > 0 and vm.memory_mib > 0 and all(disk.capacity > 0 for disk in vm.disks)
        assert len({disk.id for disk in vm.disks}) == len(vm.disks)
        cpu = preview(vm, "default", {})[0]["spec"]["template"]["spec"]["domain"]["cpu"]
        assert cpu["sockets"] * cpu["cores"] == vm.cpus
        return "read"


def fuzz(name, seed, rounds):
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, resource.RLIM_INFINITY))
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        readers = Readers(Path(folder), random.Random())
        for case in range(rounds):
            print(f"{name}, seed {seed}, case {case}", file=sys.stderr)
            readers.noise.seed(f"{seed} {case}")
            # Its signal ends the process.
            signal.setitimer(signal.ITIMER_PROF, _SECONDS_FOR_A_CASE)
            try:
                outcomes[getattr(readers, name)()] += 1
            except WherryError as error:
                assert len(error.message) < 3000 and "\n" not in error.message
                outcomes["refused"] += 1
    return outcomes


if __name__ == "__main__":
    print(json.dumps(fuzz(sys.argv[1], sys.argv[2], int(sys.argv[3]))))
