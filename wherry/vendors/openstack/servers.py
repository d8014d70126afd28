"""Finding a Nova server, and switching it. Blocking."""

import re
from typing import Any

from openstack.exceptions import ConflictException, NotFoundException

from wherry.contracts.sources import SourceVm
from wherry.errors import Permanent, Transient
from wherry.imports.source import Power, VmGone
from wherry.util.names import did_you_mean
from wherry.vendors.openstack.cloud import Cloud

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
# Named, and not the others, so that an action unknown to us counts as a change.
_HARMLESS_ACTIONS = ("stop", "createImage", "lock", "unlock")


def find(cloud: Cloud, wanted: str) -> Any:
    if _UUID.fullmatch(wanted) and (server := _get(cloud, wanted.lower())):
        return server
    # The filter is a regular expression in the dialect of Nova's database.
    pattern = re.sub(r"[^A-Za-z0-9]+", ".*", wanted)
    found = [
        server.id for server in cloud.nova.servers(False, name=pattern) if server.name == wanted
    ]
    if len(found) > 1:
        message = f"notUniqueName: {wanted}; name it by its id, one of {', '.join(found)}"
        raise Permanent("SourceVmAmbiguous", message)
    if not found or not (server := _get(cloud, found[0])):
        near = did_you_mean(wanted, (server.name or "" for server in cloud.nova.servers(False)))
        remedy = near or "check the name and the Secret's project"
        raise Permanent("SourceVmNotFound", f"noServerFound: {wanted}; {remedy}")
    return server


def resolve(cloud: Cloud, vm: SourceVm) -> Any:
    if not (server := _get(cloud, vm.id)):
        raise VmGone("SourceVmNotFound", f"{vm.name} no longer exists in OpenStack")
    return server


def _get(cloud: Cloud, uuid: str) -> Any:
    try:
        server = cloud.nova.get_server(uuid)
    except NotFoundException as error:
        # A proxy that has lost Nova may answer 404 as well.
        if "itemNotFound" not in error.response.text:
            raise
        return None
    return None if server.status in ("DELETED", "SOFT_DELETED") else server


def power(server: Any) -> Power:
    if server.status == "SHUTOFF" and server.task_state != "powering-on":
        return Power.OFF
    # None of these says whether a guest runs.
    if server.status in ("SHUTOFF", "ERROR", "UNKNOWN", "SHELVED", "SHELVED_OFFLOADED"):
        raise busy(server)
    return Power.STOPPING if server.task_state == "powering-off" else Power.ON


def busy(server: Any) -> Transient:
    task = f", and busy with {server.task_state}" if server.task_state else ""
    return Transient("SourceVmBusy", f"{server.name} is {server.status} in Nova{task}")


def stop(cloud: Cloud, vm: SourceVm) -> None:
    try:
        cloud.nova.stop_server(resolve(cloud, vm))
    except ConflictException:
        # Also the answer to a second request.
        if power(resolve(cloud, vm)) is Power.ON:
            raise


def last_run(cloud: Cloud, server: Any) -> str:
    """Names the newest action after which the disks may differ."""
    for action in cloud.nova.server_actions(server):
        if action.action not in _HARMLESS_ACTIONS:
            return f"{action.action}-{action.request_id}"
    return "never"
