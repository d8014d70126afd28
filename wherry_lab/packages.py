"""The lab's own writer of OVF descriptors and OVA files."""

import hashlib
import io
import tarfile
from collections.abc import Iterable, Mapping, Sequence
from xml.sax.saxutils import escape, quoteattr

STREAM_VMDK = "http://www.vmware.com/interfaces/specifications/vmdk.html#streamOptimized"

_CIM = "http://schemas.dmtf.org/wbem/wscim/1/cim-schema/2"
_ENVELOPE = """<?xml version="1.0" encoding="UTF-8"?>
<Envelope xmlns="http://schemas.dmtf.org/ovf/envelope/1"
    xmlns:ovf="http://schemas.dmtf.org/ovf/envelope/1"
    xmlns:rasd="{cim}/CIM_ResourceAllocationSettingData"
    xmlns:vmw="http://www.vmware.com/schema/ovf">
  <References>{files}</References>
  <DiskSection><Info>Disks</Info>{disks}</DiskSection>
  <VirtualSystem ovf:id={name}>
    <Info>A virtual machine</Info>
    <VirtualHardwareSection>
      <Info>Hardware</Info>
      {items}
    </VirtualHardwareSection>
  </VirtualSystem>
</Envelope>
"""


def item(instance: int, kind: int, **fields: object) -> str:
    every = sorted({"InstanceID": instance, "ResourceType": kind, **fields}.items())
    body = "".join(f"<rasd:{key}>{escape(str(value))}</rasd:{key}>" for key, value in every)
    return f"<Item>{body}</Item>"


def descriptor(name: str, disks: Sequence[Mapping[str, object]], more: str = "") -> str:
    """A disk is the attributes of its Disk and, if it has an `href`, of its File."""
    files, listed = [], []
    items = [
        item(1, 3, VirtualQuantity=2),
        item(2, 4, AllocationUnits="byte * 2^20", VirtualQuantity=1024),
        item(3, 6, ResourceSubType="VirtualSCSI"),
        item(4, 10, ResourceSubType="VmxNet3", Connection="VM Network"),
    ]
    for index, given in enumerate(disks):
        disk = {"diskId": f"disk{index}", "format": STREAM_VMDK, **given}
        file: dict[str, object] = {
            k: disk.pop(k) for k in ("href", "size", "compression", "chunkSize") if k in disk
        }
        if file:
            files.append(_element("File", {"id": f"file{index}", **file}))
            disk["fileRef"] = f"file{index}"
        listed.append(_element("Disk", disk))
        items.append(item(10 + index, 17, Parent=3, HostResource=f"ovf:/disk/disk{index}"))
    return _ENVELOPE.format(
        cim=_CIM,
        name=quoteattr(name),
        files="".join(files),
        disks="".join(listed),
        items="\n      ".join([*items, more]),
    )


def _element(tag: str, attributes: Mapping[str, object]) -> str:
    pairs = (f"ovf:{key}={quoteattr(str(value))}" for key, value in attributes.items())
    return f"<{tag} {' '.join(pairs)}/>"


def manifest(files: Mapping[str, bytes], algorithm: str = "sha256") -> bytes:
    return "".join(
        f"{algorithm.upper()}({name})= {hashlib.new(algorithm, data).hexdigest()}\n"
        for name, data in files.items()
    ).encode()


def pack(members: Iterable[tuple[str, bytes]], flavour: int = tarfile.PAX_FORMAT) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=flavour) as archive:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return packed.getvalue()


def members(
    name: str, disks: Sequence[Mapping[str, object]], files: Mapping[str, bytes]
) -> dict[str, bytes]:
    """In the standard's order: descriptor, manifest, disks."""
    first = {f"{name}.ovf": descriptor(name, disks).encode()}
    return {**first, f"{name}.mf": manifest({**first, **files}), **files}
