"""The calls below /nodes/{node}/storage/{storage}: files, downloads and OCI images.

Nothing is really fetched. Unless `Cluster.published` says otherwise, a URL or an image exists and
its content is its own name, except on a host that ends in .invalid.
"""

import hashlib
import re
import time
from collections.abc import Callable

from wherry_lab.base import Object
from wherry_lab.parts.proxmox.call import Call
from wherry_lab.parts.proxmox.cluster import (
    CONTENT,
    SHARED_STORAGES,
    File,
    Refusal,
    Work,
    bad_parameter,
)

_ENDINGS = {
    "iso": r"\.(?i:iso|img)",
    "vztmpl": r"\.tar(\.(gz|xz|zst|bz2))?",
    "import": r"\.(ova|qcow2|raw|vmdk)",
}
_ALGORITHMS = ("md5", "sha1", "sha224", "sha256", "sha384", "sha512")
_REFERENCE = r"([-.a-zA-Z\d]+(:\d+)?/)?[a-z\d][-._/a-z\d]*:\w[-.\w]{0,127}"


def _may_look(call: Call, storage: str) -> None:
    if not call.account.may("Datastore.AllocateSpace", f"/storage/{storage}"):
        call.account.require("Datastore.Audit", f"/storage/{storage}")


def status(call: Call, node: str, storage: str) -> Object:
    _may_look(call, storage)
    content = ",".join(CONTENT[storage])
    return {
        "active": 1,
        "shared": int(storage in SHARED_STORAGES),
        "content": content,
        "type": "dir",
    }


def content(call: Call, node: str, storage: str) -> list[Object]:
    call.allow("content", "vmid")
    _may_look(call, storage)
    return [
        {"volid": volume, "format": file.format, "size": len(file.content), "ctime": file.ctime}
        for volume, file in call.cluster.files_on(node, storage).items()
        if volume.startswith(f"{storage}:{call.params.get('content', '')}")
    ]


def delete(call: Call, node: str, storage: str) -> str:
    call.allow("volume")
    call.account.require("Datastore.Allocate", f"/storage/{storage}")

    def work() -> Work:
        yield None
        call.cluster.files_on(node, storage).pop(call.params["volume"], None)

    return call.cluster.spawn_on(node, storage, "imgdel", call.user, work())


def _published(call: Call, name: str) -> str | None:
    return call.cluster.published.get(name, None if ".invalid" in name else name)


def _target(call: Call, node: str, storage: str, content: str, given: str) -> str:
    """The name under which a file is stored."""
    call.account.require("Datastore.AllocateTemplate", f"/storage/{storage}")
    call.account.require("Sys.AccessNetwork", f"/nodes/{node}")
    if "iso" not in CONTENT[storage]:
        raise Refusal("can't upload to storage type 'lvmthin', not a file based storage!")
    if content not in CONTENT[storage]:
        raise Refusal(f"storage '{storage}' is not configured for content-type '{content}'")
    name = re.sub(r"[^-\w.]", "_", given.rpartition("/")[2], flags=re.ASCII)
    if not re.fullmatch(f".+{_ENDINGS[content]}", name):
        raise bad_parameter("filename", "invalid filename or wrong extension")
    return name


def download(call: Call, node: str, storage: str) -> str:
    checks = "checksum", "checksum-algorithm", "verify-certificates"
    call.allow("url", "content", "filename", "compression", *checks)
    params, cluster, log = call.params, call.cluster, list[str]()
    url, kind, algorithm = params["url"], params["content"], params.get("checksum-algorithm")
    if ("checksum" in params) != (algorithm in _ALGORITHMS):
        raise bad_parameter("checksum-algorithm", "value is missing or not in the enumeration")
    name = _target(call, node, storage, kind, params["filename"])
    files, volume = cluster.files_on(node, storage), f"{storage}:{kind}/{name}"

    def check(content: str, remark: str = "") -> None:
        got = hashlib.new(algorithm, content.encode()).hexdigest() if algorithm else ""
        if got != (wanted := params.get("checksum", "").lower()):
            raise Refusal(f"checksum mismatch: got '{got}' != expect '{wanted}'{remark}")

    def work() -> Work:
        if "compression" in params and kind != "iso":
            raise Refusal(f"decompression not supported for {kind}")
        if volume in files and algorithm:
            return check(files[volume].content, ", aborting")
        if volume in files:
            raise Refusal(f"refusing to override existing file '{volume}'")
        log.append(f"downloading {url} to {volume}")
        yield None
        if url.startswith("https://self-signed.") and params.get("verify-certificates") != "0":
            log.append("ERROR: The certificate is not trusted.")
            raise Refusal("download failed: exit code 5")
        if (fetched := _published(call, url)) is None:
            log.append("HTTP request sent, awaiting response... 404 Not Found")
            raise Refusal("download failed: exit code 8")
        check(fetched)
        format_ = name.rpartition(".")[2]
        if format_ == "qcow2" and fetched.endswith((".raw", ".iso")):
            raise Refusal("failed to verify file: Image is not in qcow2 format")
        files[volume] = File(fetched, format_, int(time.time()))
        cluster.fetched.append(url)
        return None

    return cluster.spawn_on(node, name, "download", call.user, work(), log)


def pull(call: Call, node: str, storage: str) -> str:
    call.allow("reference", "filename")
    if not re.fullmatch(_REFERENCE, reference := call.params["reference"]):
        raise bad_parameter("reference", "value does not match the regex pattern")
    name = _target(call, node, storage, "vztmpl", f"{call.params.get('filename', reference)}.tar")
    files, volume = call.cluster.files_on(node, storage), f"{storage}:vztmpl/{name}"
    if volume in files:
        raise Refusal(f"refusing to override existing file '{name}'")

    def work() -> Work:
        yield None
        if (fetched := _published(call, reference)) is None:
            raise Refusal("command 'skopeo copy' failed: manifest unknown")
        files[volume] = File(fetched, "tar", int(time.time()))
        call.cluster.fetched.append(reference)

    id_ = "" if call.cluster.faults.anonymous_pulls else name
    return call.cluster.spawn_on(node, id_, "ociregistrypull", call.user, work())


CALLS: dict[tuple[str, str], Callable[[Call, str, str], object]] = {
    ("GET", "status"): status,
    ("GET", "content"): content,
    ("DELETE", "content/{volume}"): delete,
    ("POST", "download-url"): download,
    ("POST", "oci-registry-pull"): pull,
}
