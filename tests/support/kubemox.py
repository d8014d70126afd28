"""Making kubemox's other kinds in the lab, and reading what became of them."""

from tests.crash.programs import with_temporal
from tests.support.machines import KubemoxObject, ProxmoxGuest, guest_spec, unique
from tests.support.waiting import eventually
from wherry.temporal.schedules import has_schedule
from wherry_lab.objects import timestamp
from wherry_lab.parts.proxmox.part import (
    CONTAINER,
    DOWNLOAD,
    POLICY,
    PROXMOX_SET,
    PROXMOX_VM,
    SNAPSHOT,
    TEMPLATE,
)

LAB = {"connectionRef": {"name": "lab"}}


def url_of(filename):
    return f"https://images.example/{filename}"


def staged(lab, content):
    """The files on pve1 that have this in their content."""
    return [volume for volume, held in lab.proxmox.files().items() if content in held]


def _create(lab, resource, metadata, spec):
    return lab.api.create(resource, {"metadata": metadata, "spec": spec})


class MachineSet(KubemoxObject):
    def __init__(self, lab, replicas, name=None, metadata=None, **changes):
        spec = guest_spec(None, **changes) | {"replicas": replicas}
        metadata = {"name": name or unique("set"), **(metadata or {})}
        super().__init__(lab, PROXMOX_SET, "machine-set", _create(lab, PROXMOX_SET, metadata, spec))

    def members(self):
        return self.api.list(PROXMOX_VM, labelSelector=f"owner={self.name}")

    def guests(self):
        """In the order of their names."""
        names = {guest["name"] or "" for guest in self.lab.state()["proxmox"]["guests"]}
        own = sorted(name for name in names if name.startswith(f"{self.name}-"))
        return [guest for name in own for guest in self.lab.proxmox.guests(name)]


class Snapshot(KubemoxObject):
    def __init__(self, machine, namespace="default", name=None, **spec):
        lab, metadata = machine.lab, {"namespace": namespace, "name": name or unique("snap")}
        made = _create(lab, SNAPSHOT, metadata, {"virtualMachineName": machine.name} | spec)
        super().__init__(lab, SNAPSHOT, "snapshot", made)


class Policy(KubemoxObject):
    """Its own schedule never comes. `tick` triggers it."""

    def __init__(self, lab, selector, name=None, namespace="default", **spec):
        spec = {"snapshotSchedule": "0 0 29 2 *", "labelSelector": selector} | spec
        metadata = {"namespace": namespace, "name": name or unique("policy")}
        super().__init__(lab, POLICY, "snapshot-policy", _create(lab, POLICY, metadata, spec))
        self.schedule_id = f"snapshots/{namespace}/{self.name}/{self.uid}"

    def snapshots(self):
        return self.api.list(SNAPSHOT, self.namespace, labelSelector=f"wherry.dev/owner={self.uid}")

    def tick(self):
        """Returns what its status says of that run."""
        before = self.status.get("lastRun", {}).get("time", "")
        # A tick is known by its second.
        eventually(lambda: timestamp() > before)

        def has_run():
            if (last := self.status.get("lastRun", {})).get("time", "") > before:
                return last
            with_temporal(self.lab, trigger_unless_running)
            return None

        async def trigger_unless_running(client):
            schedule = client.get_schedule_handle(self.schedule_id)
            running = (await schedule.describe()).info.running_actions
            if not running and self.status.get("lastRun", {}).get("time", "") <= before:
                await schedule.trigger()

        return eventually(has_run, pause=0.3)

    def is_scheduled(self):
        return with_temporal(self.lab, lambda client: has_schedule(client, self.schedule_id))


class Download(KubemoxObject):
    def __init__(self, lab, name=None, metadata=None, **changes):
        name = name or unique("file")
        image = {"content": "iso", "filename": f"{name}.iso", "url": url_of(f"{name}.iso")}
        spec = LAB | image | {"node": "pve1"} | changes
        made = _create(lab, DOWNLOAD, {"name": name, **(metadata or {})}, spec)
        super().__init__(lab, DOWNLOAD, "download", made)
        self.url, self.volume = spec["url"], f"local:iso/{spec['filename']}"

    @property
    def content(self):
        return self.lab.proxmox.files().get(self.volume)


def template_spec(name, image=None, **changes):
    given = {"filename": f"{name}.img", "url": url_of(f"{name}.img")} | (image or {})
    return LAB | {"name": name, "node": "pve1", "imageConfig": given} | changes


class Template(ProxmoxGuest):
    def __init__(self, lab, name=None, metadata=None, **changes):
        name = name or unique("tpl")
        super().__init__(lab, TEMPLATE, name, metadata, template_spec(name, **changes))


def container_spec(name, image=None, template=None, **changes):
    """A clone of the lab's template, unless it has an image."""
    source = {"name": "debian-13-ct"}
    if image:
        root = {"storage": "local-lvm", "size": 4}
        source = {"image": {"reference": image, "storage": "local"}, "disk": [root]}
    return LAB | {"name": name, "nodeName": "pve1", "template": source | (template or {})} | changes


class Container(ProxmoxGuest):
    def __init__(self, lab, name=None, metadata=None, **changes):
        name = name or unique("ct")
        super().__init__(lab, CONTAINER, name, metadata, container_spec(name, **changes))
