"""What a VirtualMachineSet's members should be, and which to change next. No I/O."""

from contextlib import suppress
from dataclasses import dataclass, field

from wherry.errors import Permanent
from wherry.resources.conditions import holds_now
from wherry.resources.kind import ObjectRef
from wherry.resources.models import parse
from wherry.resources.objects import Object, annotations, dig, is_deleting, labels
from wherry.resources.proxmox import GuestSpec
from wherry.resources.proxmox_sets import SET_LABEL, SetSpec, is_ready

_INHERITED = "wherry.dev/inherited-labels"
_PROTECTION = "deletionProtection"
_LONGEST_LABEL = 63


class Members:
    """As the set asks for them."""

    def __init__(self, obj: Object) -> None:
        self._obj, self._name = obj, obj["metadata"]["name"]
        self.spec = parse(SetSpec, obj["spec"], "spec")
        if len(self._name) > _LONGEST_LABEL:
            raise Permanent("InvalidSpec", f"a set's name has at most {_LONGEST_LABEL} characters")
        self._common = self.spec.as_written() | {_PROTECTION: self.spec.deletion_protection}
        for own in ("replicas", "pciDevices"):
            self._common.pop(own, None)
        self._template = self.spec.template.for_member() if self.spec.template else {}
        if not self._template.get("name"):
            raise Permanent("InvalidSpec", "spec: template.name is required")
        parse(GuestSpec, self._spec_of(0), "spec")
        self.specs = {f"{self._name}-{i}": self._spec_of(i) for i in range(self.spec.replicas)}

    def _spec_of(self, index: int) -> Object:
        template = self._template
        if pci := self.spec.pci_devices:
            devices = pci.devices if pci.mode == "shared" else pci.devices[index : index + 1]
            template = template | {"pciDevices": [device.wire() for device in devices]}
        return self._common | {"name": f"{self._name}-{index}", "template": template}

    @property
    def caveat(self) -> str:
        """What is allowed, but seldom meant."""
        pci, replicas = self.spec.pci_devices, self.spec.replicas
        if pci and pci.mode == "dedicated":
            lacking = replicas - len(pci.devices)
            return f"{lacking} of {replicas} members get no PCI device" if lacking > 0 else ""
        shared = (
            pci.devices if pci else self.spec.template.pci_devices if self.spec.template else []
        )
        if replicas > 1 and any(device.type == "raw" for device in shared):
            return "the members share a raw PCI device, so only one of them can run"
        return ""

    def manifest(self, name: str) -> Object:
        owner = ObjectRef.of(self._obj).as_controller()
        member = {"metadata": {"name": name, "ownerReferences": [owner]}, "spec": self.specs[name]}
        self.touch_up(member)
        return member

    def touch_up(self, member: Object) -> None:
        """Make the changes that do nothing to a guest, and so need not wait their turn."""
        inherited = labels(self._obj) | {SET_LABEL: self._name}
        earlier = annotations(member).get(_INHERITED, "").split()
        own = {key: value for key, value in labels(member).items() if key not in earlier}
        member["metadata"] |= {
            "labels": own | inherited,
            "annotations": annotations(member) | {_INHERITED: " ".join(sorted(inherited))},
        }
        protect(member, self._obj)

    def needs_touching_up(self, member: Object) -> bool:
        copy = {"metadata": dict(member["metadata"]), "spec": dict(member["spec"])}
        self.touch_up(copy)
        return (copy["metadata"], copy["spec"]) != (member["metadata"], member["spec"])

    def is_up_to_date(self, member: Object) -> bool:
        wanted = self.specs[member["metadata"]["name"]]
        if (actual := member["spec"] | {_PROTECTION: wanted[_PROTECTION]}) == wanted:
            return True
        # kubemox's CRD has filled in defaults.
        with suppress(Permanent):
            return parse(GuestSpec, actual, "spec") == parse(GuestSpec, wanted, "spec")
        return False


def protect(member: Object, of: Object) -> None:
    """From the raw spec, because a set that is being deleted need not be valid."""
    if member["spec"].get(_PROTECTION, False) != (wanted := of["spec"].get(_PROTECTION, False)):
        member["spec"] = member["spec"] | {_PROTECTION: wanted}


@dataclass
class Pass:
    """What to do now, and how the members stand before it is done."""

    create: list[str] = field(default_factory=list)
    update: list[Object] = field(default_factory=list)
    touch_up: list[Object] = field(default_factory=list)
    surplus: list[Object] = field(default_factory=list)
    unready: list[Object] = field(default_factory=list)
    """Although they are up to date."""
    ready: int = 0
    updated: int = 0


def plan_pass(members: Members, existing: list[Object]) -> Pass:
    found = {member["metadata"]["name"]: member for member in existing}
    plan = Pass(surplus=[member for name, member in found.items() if name not in members.specs])
    outdated, in_flux = [], False
    for name in members.specs:
        if (member := found.get(name)) is None or is_deleting(member):
            plan.create += [] if member else [name]
            in_flux = True
            continue
        ready = is_ready(member)
        plan.ready += ready
        plan.touch_up += [member] * members.needs_touching_up(member)
        if members.is_up_to_date(member):
            plan.updated += 1
            plan.unready += [member] * (not ready)
        elif dig(member, "status", "status", "id"):
            outdated.append(member)
        else:
            plan.update.append(member)  # It has no guest that could be disturbed.
    if not (in_flux or plan.unready or plan.update):
        plan.update = _next_to_update(outdated)
    return plan


def _next_to_update(outdated: list[Object]) -> list[Object]:
    """One that is disturbed already goes first, so that taking a bad edit back spares the rest."""
    busy = [one for one in outdated if not (holds_now(one, "Ready") or holds_now(one, "Stalled"))]
    return [] if len(busy) > 1 else busy or sorted(outdated, key=is_ready)[:1]
