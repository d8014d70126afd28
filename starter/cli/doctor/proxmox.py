"""The checks of Proxmox machines and their connections."""

import os
from contextlib import aclosing

from starter.cli.doctor.verdict import Verdict, some
from wherry.errors import WherryError
from wherry.kube.client import Kube
from wherry.resources.proxmox import PROXMOX_CONNECTION, PROXMOX_VM
from wherry.resources.proxmox_sets import PROXMOX_SET
from wherry.settings import Settings
from wherry.vendors.proxmox.api.connections import Connections
from wherry.vendors.proxmox.api.privileges import access_of


async def privileges(kube: Kube, settings: Settings) -> Verdict:
    names = [connection["metadata"]["name"] for connection in await kube.list(PROXMOX_CONNECTION)]
    names += [""] if os.environ.get("PROXMOX_ENDPOINT") else []
    lacking: dict[str, bool] = {}
    unanswered = []
    async with aclosing(Connections()) as connections:
        for name in names:
            what = name or "PROXMOX_ENDPOINT"
            try:
                access = await access_of(await connections.open(kube, settings, name))
                lacking |= {f"{what}: {access}": access.suffices} if access.missing else {}
            except WherryError as error:
                unanswered.append(f"{what}: {error.message}")
    finding = "; ".join([*lacking, *unanswered])
    if lacking:
        remedy = "grant them as docs/proxmox.md lists"
        return Verdict("warning" if all(lacking.values()) else "FAILED", finding, remedy)
    if unanswered:
        return Verdict("unknown", finding, "see the connection's status, or run this in a worker")
    return Verdict.ok(f"no login lacks any, of {len(names)}")


async def owners(kube: Kube, _: Settings) -> Verdict:
    found = {
        f"{owner['kind']} {owner['name']}"
        for machine in await kube.list(PROXMOX_VM)
        for owner in machine["metadata"].get("ownerReferences") or []
        if owner["kind"] != PROXMOX_SET.kind
    }
    if found:
        finding = (
            f"deleting {some(sorted(found))}, or its CRD, would destroy the guests that it owns"
        )
        return Verdict("warning", finding, "delete it with --cascade=orphan to keep them")
    return Verdict.ok("no object but a set owns a machine")


CHECKS = {"Proxmox privileges": privileges, "Proxmox owners": owners}
