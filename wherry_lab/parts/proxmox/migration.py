"""Moving a guest to another node. Why a move failed is only in its task's log."""

from wherry_lab.base import Object
from wherry_lab.parts.proxmox.access import ROOT
from wherry_lab.parts.proxmox.call import Call, GuestCalls
from wherry_lab.parts.proxmox.cluster import NODES, Guest, Refusal, Work, bad_parameter, no_work
from wherry_lab.parts.proxmox.settings import local_volumes

_PROGRESS_LINES = 60  # More than the log shows unless it is asked for all.


def _devices(guest: Guest) -> list[str]:
    return [key for key in guest.config if key.startswith("hostpci")]


def preconditions(call: Call, guest: Guest) -> Object:
    call.allow("target")
    disks = [
        {"volid": volume, "cdrom": int(cdrom), "is_unused": 0, "size": 0}
        for volume, cdrom in local_volumes(guest).items()
    ]
    # A node is listed whether it is up or not, and a replication target or not.
    return {
        "running": int(bool(guest.started)),
        "allowed_nodes": [node for node in NODES if node != guest.node],
        "not_allowed_nodes": {},
        "local_disks": disks,
        "local_resources": _devices(guest),
        "mapped-resources": [],
        "mapped-resource-info": {},
        "has-dbus-vmstate": 0,
    }


def migrate(call: Call, guest: Guest) -> str:
    call.allow("target", "online", "with-local-disks", "targetstorage", "bwlimit")
    cluster, target = call.cluster, call.params.get("target", "")
    if target == guest.node:
        raise bad_parameter("target", "target is local node.")
    if target not in NODES:
        raise Refusal(f"no such cluster node '{target}'")
    guest.check_unlocked()
    if guest.started and not call.flag("online"):
        raise Refusal("can't migrate running VM without --online")
    if guest.started and guest.replicas and target not in guest.replicas:
        raise Refusal(
            f"Cannot live-migrate replicated VM to node '{target}' - not a replication target."
        )

    def transfer(user: str) -> str:
        log: list[str] = []
        return cluster.spawn(guest, "qmigrate", user, _move(call, guest, target, log), log)

    def manager() -> Work:
        yield None
        transfer(ROOT)

    if not guest.ha:
        return transfer(call.user)
    # The caller's task ends once the request is queued; the HA manager acts later.
    cluster.spawn(guest, "hacrm", ROOT, manager())
    return cluster.spawn(guest, "hamigrate", call.user, no_work())


def _move(call: Call, guest: Guest, target: str, log: list[str]) -> Work:
    """No `finally`: a task that is killed leaves the lock, and the guest as it then was."""
    guest.check_unlocked()
    guest.config["lock"], started = "migrate", guest.started
    try:
        _check(call, guest)
        log += ["migration active, transferred 1.0 MiB of 1.0 GiB VM-state"] * _PROGRESS_LINES
        yield None
        if target in call.cluster.faults.down_nodes or guest.started != started:
            raise Refusal("online migrate failure - aborting")
    except Refusal as cause:
        log += [f"2026-01-01 12:00:00 ERROR: {cause.text}", "aborting phase 2 - cleanup resources"]
        yield "clean-up"
        del guest.config["lock"]
        raise Refusal("migration aborted") from None
    log.append("2026-01-01 12:00:00 migration status: completed")
    guest.node, guest.run_state = target, "paused"
    call.cluster.note(guest, "migrate")
    try:
        yield "switch"
    except Refusal as cause:
        log.append(f"2026-01-01 12:00:00 ERROR: {cause.text}")
        del guest.config["lock"]
        raise Refusal("migration problems") from None
    guest.run_state = "running"
    del guest.config["lock"]


def _check(call: Call, guest: Guest) -> None:
    if _devices(guest):
        raise Refusal("can't migrate VM which uses local devices")
    for volume, cdrom in local_volumes(guest).items():
        if cdrom and "cloudinit" not in volume:
            raise Refusal(f"can't migrate local disk '{volume}': local cdrom image")
        if guest.started and not call.flag("with-local-disks"):
            raise Refusal("can't live migrate attached local disks without with-local-disks option")


CALLS: GuestCalls = {
    ("GET", "migrate"): ("VM.Migrate", preconditions),
    ("POST", "migrate"): ("VM.Migrate", migrate),
}
