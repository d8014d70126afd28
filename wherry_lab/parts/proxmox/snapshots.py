"""A guest's snapshots. Most refusals come only as the outcome of the task."""

import re
import time

from wherry_lab.base import Object
from wherry_lab.parts.proxmox import settings
from wherry_lab.parts.proxmox.call import Call, GuestCalls
from wherry_lab.parts.proxmox.cluster import Guest, Refusal, Work, bad_parameter


def listing(call: Call, guest: Guest) -> list[Object]:
    call.allow()
    here = {"name": "current", "description": "You are here!", "running": int(bool(guest.started))}
    return [here, *({"name": name} | row for name, row in sorted(guest.snapshots.items()))]


def take(call: Call, guest: Guest) -> str:
    call.allow("snapname", "description", "vmstate")
    name, text = call.params.get("snapname", ""), call.params.get("description", "")
    if not re.fullmatch(r"[a-zA-Z][-\w]{1,39}", name):
        raise bad_parameter("snapname", f"invalid format - invalid configuration ID '{name}'")
    if name.lower() in ("current", "pending"):
        raise Refusal(f"unable to use snapshot name '{name}' (reserved name)")

    def work() -> Work:
        if "template" in guest.config:
            raise Refusal("you can't take a snapshot if it's a template")
        guest.check_unlocked()
        if name in guest.snapshots:
            raise Refusal(f"snapshot name '{name}' already used")
        # The lab's one file storage holds raw images.
        if any(settings.is_disk(k, v) and v.startswith("local:") for k, v in guest.config.items()):
            raise Refusal("snapshot feature is not available")
        row = {"description": text and f"{text}\n", "snaptime": int(time.time()), "vmstate": 0}
        guest.config["lock"], guest.snapshots[name] = "snapshot", row | {"snapstate": "prepare"}
        try:
            yield None
        except Refusal:
            del guest.snapshots[name], guest.config["lock"]
            raise
        del guest.config["lock"]
        guest.config["parent"], guest.snapshots[name] = name, row
        call.cluster.note(guest, "snapshot")

    return call.cluster.spawn(guest, "qmsnapshot", call.user, work())


def delete(call: Call, guest: Guest) -> str:
    call.allow("snapname", "force")
    name = call.params["snapname"]

    def work() -> Work:
        guest.check_unlocked()
        if name not in guest.snapshots:
            raise Refusal(f"snapshot '{name}' does not exist")
        if "snapstate" in guest.snapshots[name] and not call.flag("force"):
            raise Refusal(f"could not find the snapshot '{name}' of a disk")
        guest.config["lock"], guest.snapshots[name]["snapstate"] = "snapshot-delete", "delete"
        yield None  # A failure leaves the lock, as Proxmox does.
        del guest.snapshots[name], guest.config["lock"]
        call.cluster.note(guest, "delete-snapshot")

    return call.cluster.spawn(guest, "qmdelsnapshot", call.user, work())


CALLS: GuestCalls = {
    ("GET", "snapshot"): ("VM.Audit", listing),
    ("POST", "snapshot"): ("VM.Snapshot", take),
    ("DELETE", "snapshot/{snapname}"): ("VM.Snapshot", delete),
}
