"""A web server with OVA files, behind TLS and a password, on a connection that may break."""

import base64
import os
import re
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from wherry_lab.base import Object
from wherry_lab.guest import MIB, make_disk
from wherry_lab.kinds import OVA_SOURCE, SECRET
from wherry_lab.packages import members, pack
from wherry_lab.part import Host, Part, control, set_fields
from wherry_lab.web import HangUp, Reply, Request, Server

_USERNAME = "reader"
_BLOCK = 1 << 16


@dataclass
class Download:
    """One file, and how it is served."""

    path: Path
    ranges: bool = True
    cuts: list[int] = field(default_factory=list)
    """Offsets at which a connection breaks, once for each entry."""
    flips: list[int] = field(default_factory=list)
    """Offsets at which a bit is flipped, likewise."""
    rate: float | None = None
    """Bytes a second, for each GET."""
    starts: list[int] = field(default_factory=list)
    """Where each GET so far began."""

    def __call__(self, request: Request) -> Reply:
        if not self.path.exists():
            return Reply(404)
        stat = self.path.stat()
        asked = re.fullmatch(r"bytes=(\d+)-", request.headers.get("Range", ""))
        start = int(asked[1]) if asked and self.ranges else 0
        headers = {"ETag": f'"{stat.st_mtime_ns}"', "Content-Length": str(stat.st_size - start)}
        self.starts.append(start)
        if not (asked and self.ranges):
            return Reply(200, self._body(0), headers)
        if start >= stat.st_size:
            return Reply(416)
        headers["Content-Range"] = f"bytes {start}-{stat.st_size - 1}/{stat.st_size}"
        return Reply(206, self._body(start), headers)

    def _body(self, offset: int) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            while block := bytearray(os.pread(file.fileno(), _BLOCK, offset)):
                span = range(offset, offset + len(block))
                if (flip := _take(self.flips, span)) is not None:
                    block[flip - offset] ^= 1
                if (cut := _take(self.cuts, span)) is not None:
                    yield bytes(block[: cut - offset])
                    raise HangUp
                yield bytes(block)
                offset = span.stop
                if rate := self.rate:
                    time.sleep(len(block) / rate)


def _take(faults: list[int], span: range) -> int | None:
    found = next((offset for offset in faults if offset in span), None)
    if found is not None:
        faults.remove(found)
    return found


class OvaServer(Part):
    name = "ova"
    stories = ("import", "plan")

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._password = secrets.token_hex(8)
        self._files: dict[str, Download] = {}
        self._server = Server(self._handle, host.identity)

    def start(self) -> None:
        raw, size = self.directory / "appliance.raw", 64 * MIB
        vmdk = make_disk(raw, size, MIB, greeting="Hello from the appliance").read_bytes()
        disks: list[Object] = [
            {"href": "system.vmdk", "size": len(vmdk), "capacity": size},
            {"capacity": size},
        ]
        file = raw.with_suffix(".ova")
        file.write_bytes(pack(members("appliance", disks, {"system.vmdk": vmdk}).items()))
        secret, source = self.publish("default", "lab", str(file))
        self.api.apply(SECRET, secret)
        self.api.apply(OVA_SOURCE, source)

    @control
    def publish(self, namespace: str, name: str, file: str, **behaviour: Any) -> list[Object]:
        """Serve a file. Returns a Secret and an OvaSource that lead to it."""
        path = f"/{namespace}/{name}.ova"
        self._files[path] = Download(Path(file), **behaviour)
        secret = {"namespace": namespace, "name": f"{name}-ova"}
        login = {
            "username": _USERNAME,
            "password": self._password,
            "ca.crt": self.host.ca.cert.read_text(),
        }
        spec = {"url": self._server.url + path, "credentials": secret}
        return [
            {"metadata": secret, "stringData": login},
            {"metadata": {"namespace": namespace, "name": name}, "spec": spec},
        ]

    @control
    def behave(self, namespace: str, name: str, **behaviour: Any) -> None:
        set_fields(self._files[f"/{namespace}/{name}.ova"], behaviour)

    @control
    def starts(self, namespace: str, name: str) -> list[int]:
        return self._files[f"/{namespace}/{name}.ova"].starts

    def _handle(self, request: Request) -> Reply:
        login = base64.b64encode(f"{_USERNAME}:{self._password}".encode()).decode()
        if request.headers["Authorization"] != f"Basic {login}":
            return Reply(401, headers={"WWW-Authenticate": 'Basic realm="lab"'})
        download = self._files.get(unquote(request.path))
        return download(request) if download else Reply(404)
