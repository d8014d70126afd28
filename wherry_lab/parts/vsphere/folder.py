"""`/folder`, the datastore's files over HTTP. It is of no use while a VM runs."""

import re
from urllib.parse import unquote

from wherry_lab.guest import MIB
from wherry_lab.parts.vsphere.content import Content
from wherry_lab.parts.vsphere.extents import split
from wherry_lab.parts.vsphere.machine import Machine
from wherry_lab.web import Reply, Request


def download(request: Request, machines: list[Machine]) -> Reply:
    path = f"[{request.query.get('dsName')}] {unquote(request.path.removeprefix('/folder/'))}"
    descriptor = re.sub(r"-(flat|delta|sesparse|ctk)\.vmdk$", ".vmdk", path)
    for vm in machines:
        if layer := vm.layer_at(descriptor):
            if vm.power != "poweredOff" or layer.handles:
                return Reply(500)
            # Of the files of a VM that is off, the lab has only the base's bytes.
            if path.endswith("-flat.vmdk") and not layer.parent and vm.behaviour.storage != "vSAN":
                return _flat(layer.content(), request.headers.get("Range", ""))
    return Reply(404)


def _flat(content: Content, wanted: str) -> Reply:
    start, end, headers = 0, content.capacity, {}
    if asked := re.fullmatch(r"bytes=(\d+)-(\d*)", wanted):
        start, end = int(asked[1]), min(end, int(asked[2] or end) + 1)
        if start >= end:
            return Reply(416)
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{content.capacity}"
    body = (bytes(content.read(*part)) for part in split([(start, end)], MIB))
    return Reply(206 if asked else 200, body, headers | {"Content-Length": str(end - start)})
