"""Parts of a new VM that some clusters refuse, and how it does without each.

The cluster's own dry run decides, so no list of versions and feature gates is kept here.
"""

import copy
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from wherry.errors import Permanent
from wherry.resources.findings import Finding
from wherry.resources.objects import Object, dig

Fallback = Callable[[Object], Finding | None]
"""Edits a VM's `domain`, and returns a warning if there was anything to edit."""


def _one_socket(domain: Object) -> Finding | None:
    # Harvester 1.6.1 to 1.8 sets maxSockets to 1, and KubeVirt then refuses a second socket.
    cpu = domain["cpu"]
    if (sockets := cpu["sockets"]) == 1:
        return None
    cpu |= {"sockets": 1, "cores": sockets * cpu["cores"]}
    message = (
        f"the cluster refuses {sockets} sockets, so the VM gets one, with {cpu['cores']} cores"
    )
    return Finding.warning("TopologyChanged", message, "check licences that count sockets or cores")


def _no_persistent_state(domain: Object) -> Finding | None:
    # It needs KubeVirt's feature gate VMPersistentState, which Harvester opens from 1.5 on.
    holders = (dig(domain, "firmware", "bootloader", "efi"), dig(domain, "devices", "tpm"))
    if not [holder.pop("persistent") for holder in holders if holder]:
        return None
    message = "the cluster keeps no EFI variables or TPM contents, so each start empties them"
    return Finding.warning("StateNotPersistent", message, "enable VMPersistentState in KubeVirt")


def _no_serial(domain: Object) -> Finding | None:
    # KubeVirt 1.5 and earlier refuse the spaces in VMware's.
    if not (serial := domain.get("firmware", {}).pop("serial", None)):
        return None
    message = f"the cluster refuses the serial number {serial!r}, so the guest sees another"
    return Finding.warning("SerialChanged", message, "check licences and agents that depend on it")


def _all_links_up(domain: Object) -> Finding | None:
    # KubeVirt has had `state: down` since 1.5.
    if not [
        interface.pop("state")
        for interface in domain["devices"]["interfaces"]
        if "state" in interface
    ]:
        return None
    message = "the cluster cannot keep a NIC disconnected, so each will be live"
    return Finding.warning("NicConnected", message, "remove a NIC that must not be, at the source")


_FALLBACKS: tuple[Fallback, ...] = (_one_socket, _no_persistent_state, _no_serial, _all_links_up)


async def negotiate(
    manifest: Object, dry_run: Callable[[Object], Awaitable[Object]]
) -> tuple[Object, Object, list[Finding]]:
    """The most faithful manifest that the cluster takes, the VM that it would store for that, and
    what was given up. Raises the refusal that remains when all is given up."""

    async def attempt(fallbacks: Sequence[Fallback]) -> tuple[Object, Object, list[Finding]]:
        edited, findings = _with(manifest, fallbacks)
        return edited, await dry_run(edited), findings

    try:
        return await attempt([])
    except Permanent:
        needed = [fallback for fallback in _FALLBACKS if _with(manifest, [fallback])[1]]
    accepted = await attempt(needed)
    for fallback in list(needed):
        if fewer := [mapping for mapping in needed if mapping is not fallback]:
            with suppress(Permanent):
                accepted, needed = await attempt(fewer), fewer
    return accepted


def _with(manifest: Object, fallbacks: Sequence[Fallback]) -> tuple[Object, list[Finding]]:
    edited = copy.deepcopy(manifest)
    domain = edited["spec"]["template"]["spec"]["domain"]
    return edited, [finding for fallback in fallbacks if (finding := fallback(domain))]
