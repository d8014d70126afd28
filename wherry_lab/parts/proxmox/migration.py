"""Moving a guest to another node."""

from collections.abc import Callable

from wherry_lab.base import Object
from wherry_lab.parts.proxmox.cluster import NODES, Guest, Refusal, Work, bad_parameter, no_work
from wherry_lab.parts.proxmox.qemu import Call, local_disks


def _devices(guest: Guest) -> list[str]:
    return [key for key in guest.config if key.startswith("hostpci")]


def preconditions(call: Call, guest: Guest) -> Object:
    call.allow("target")
    disks = [{"volid": one, "cdrom": 0, "is_unused": 0, "size": 0} for one in local_disks(guest)]
    # A node is listed whether it is up or not.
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

    def move() -> Work:
        guest.check_unlocked()
        if _devices(guest):
            raise Refusal("can't migrate VM which uses local devices")
        if guest.started and local_disks(guest) and not call.flag("with-local-disks"):
            raise Refusal("can't live migrate attached local disks without with-local-disks option")
        guest.config["lock"], started = "migrate", guest.started
        try:
            yield
            if target in cluster.faults.down_nodes or guest.started != started:
                raise Refusal("migration aborted")
        finally:
            guest.config.pop("lock", None)
        guest.node = target
        cluster.note(guest, "migrate")

    def manager() -> Work:
        yield
        cluster.spawn(guest, "qmigrate", "root@pam", move())

    if not guest.ha:
        return cluster.spawn(guest, "qmigrate", call.user, move())
    # The caller's task ends once the request is queued; the HA manager acts later.
    cluster.spawn(guest, "hacrm", "root@pam", manager())
    return cluster.spawn(guest, "hamigrate", call.user, no_work())


CALLS: dict[tuple[str, str], Callable[[Call, Guest], object]] = {
    ("GET", "migrate"): preconditions,
    ("POST", "migrate"): migrate,
}
