"""The VMs that a plan has selected. Pure."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase

from wherry.contracts.sources import ListedVm
from wherry.errors import Permanent
from wherry.kube.specs import merge
from wherry.plans.approvals import Approval
from wherry.resources.models import Model
from wherry.resources.objects import Object
from wherry.resources.plans import PlannedVm, PlanSpec
from wherry.util.names import digest, dns_label
from wherry.util.units import MIB

Place = tuple[str, str]
"""A VM's folder and name."""

_GROWTH = len(',"begun":true,"bytes":1000000000000,"approved":true')


class RosterEntry(Model):
    name: str
    folder: str = ""
    wave: str
    options: Object = {}
    """Its own fields, to lay over the shared ones."""
    attempt: int = 0
    revision: str = ""
    """Marks its import. One that never began, or failed, is replaced when this changes."""
    begun: bool = False
    bytes: int = 0
    approved: bool = False
    """By the approval of the whole plan."""
    approved_by: int | None = None
    """The place in `Roster.approvals` of the approval that covers it."""

    @property
    def place(self) -> Place:
        return self.folder, self.name

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.name}".removeprefix("/")

    def with_warm_of(self, other: "RosterEntry") -> "RosterEntry":
        """The only options that an import reads after its preflight."""
        options = {name: value for name, value in self.options.items() if name != "warm"}
        options |= {name: value for name, value in other.options.items() if name == "warm"}
        return self.model_copy(update={"options": options})


class Roster(Model):
    selection: str = ""
    """The digest of the spec that this was selected by."""
    generation: int = 0
    """The plan's, when the VMs or their approval last changed."""
    approval: int | None = None
    """The one that the entries are marked by."""
    approvals: list[Approval] = []
    """All that were ever given, oldest first."""
    retries: int = 0
    frozen: bool = False
    """Once a VM has begun, folders and patterns add none that nobody has reviewed."""
    shared: Object = {}
    waves: dict[str, bool] = {}
    """In order, each with whether it is all-or-nothing."""
    entries: list[RosterEntry] = []

    def approving(self, approval: int | None) -> "Roster":
        marked = [
            entry.model_copy(update={"approved": approval is not None}) for entry in self.entries
        ]
        return self.model_copy(update={"approval": approval, "entries": marked})

    def approval_of(self, entry: RosterEntry) -> Approval | None:
        return None if entry.approved_by is None else self.approvals[entry.approved_by]

    def import_spec(self, entry: RosterEntry) -> Object:
        own = {"virtualMachineName": entry.name, "folder": entry.folder or None}
        return merge(merge({}, self.shared), entry.options | own)


def is_cluster_agent(name: str) -> bool:
    """vSphere's own vCLS VMs: `vCLS (1)` in 7.0 U1, and `vCLS-UUID` later."""
    return bool(re.fullmatch(r"vCLS( \(\d+\)|-[0-9a-f]{8}(-[0-9a-f]{4,12}){4})?", name))


def selection_of(spec: PlanSpec) -> str:
    """Changes with the fields that say which VMs move, and how."""
    chosen = spec.model_dump_json(
        include={"source_cluster", "waves", "exclude", "defaults", "retries"},
        exclude={"waves": {"__all__": {"window"}}},
        exclude_unset=True,
    )
    return digest(chosen)


def select(
    spec: PlanSpec,
    inventory: Sequence[ListedVm],
    old: Roster,
    *,
    kept: Collection[Place] = (),
    syncing: Collection[Place] = (),
    spent: Collection[Place] = (),
    failed: Collection[Place] = (),
) -> Roster:
    """The roster for `spec`.

    `kept` are moving or have moved, and stay whatever the spec says. `syncing` may still be moved
    to another wave, or taken out. `spent` have had their turn, and no edit gives them another. A
    retry does that for `failed`.
    """
    shared = _typed(spec.defaults) | {"sourceCluster": _typed(spec.source_cluster)}
    roster = Roster(selection=selection_of(spec), retries=spec.retries, frozen=old.frozen)
    roster = roster.model_copy(update={"shared": shared, "approval": old.approval})
    before = {entry.place: entry for entry in old.entries}
    entries = {place: entry for place, entry in before.items() if place in kept}
    for entry in _chosen(spec, inventory, strict=not old.frozen):
        last = before.get(entry.place, entry)
        if entry.place in kept:
            entries[entry.place] = last.with_warm_of(entry)
            continue
        if entry.place in syncing:
            _require_same_options(entry, old.import_spec(last), roster.import_spec(entry))
            entries[entry.place] = last.model_copy(
                update={"wave": entry.wave, "options": entry.options}
            )
            continue
        again = entry.place in failed and spec.retries != old.retries
        if entry.place in spent and not again:
            entries[entry.place] = last.model_copy(update={"wave": entry.wave})
            continue
        attempt = last.attempt + again
        revision = digest(json.dumps([roster.import_spec(entry), entry.wave, attempt]))
        entries[entry.place] = entry.model_copy(
            update={"attempt": attempt, "revision": revision, "approved": last.approved}
        )
    _require_distinct_targets(list(entries.values()))
    waves = {wave.name: wave.all_or_nothing for wave in spec.waves}
    dropped = {entry.wave: False for entry in entries.values() if entry.wave not in waves}
    roster = roster.model_copy(update={"waves": dropped | waves, "entries": list(entries.values())})
    _require_room(roster)
    return roster


def _require_same_options(entry: RosterEntry, before: Object, after: Object) -> None:
    """A new import would lose a copy that may have taken days, so a person must ask for that."""
    changed = {name for name in before | after if before.get(name) != after.get(name)}
    if changed := changed - ({"warm"} & after.keys()):
        message = (
            f"{entry.path} is being copied, so its {', '.join(sorted(changed))} cannot change; "
            "undo that edit, or take the VM out of the plan and put it back, which copies it anew"
        )
        raise Permanent("BadSelection", message)


def _require_room(roster: Roster) -> None:
    """A roster grows as its VMs begin, and must not outgrow its ConfigMap halfway."""
    size = len(roster.model_dump_json(exclude_defaults=True).encode())
    size += _GROWTH * sum(not entry.begun for entry in roster.entries)
    if size > MIB:
        count = len(roster.entries)
        message = f"a plan has room for about {count * MIB // size} such VMs, and this has {count}"
        raise Permanent("BadSelection", f"{message}; split it into several plans")


def _chosen(
    spec: PlanSpec, inventory: Sequence[ListedVm], *, strict: bool
) -> Iterator[RosterEntry]:
    """A VM that is named belongs to the wave that names it; any other, to the first that fits."""
    folders: defaultdict[str, list[str]] = defaultdict(list)
    for listed in inventory:
        folders[listed.name].append(listed.folder)
    taken: dict[Place, str] = {}
    for wave in spec.waves:
        for vm in wave.vms:
            place = _folder_of(vm, folders[vm.name]), vm.name
            if place in taken:
                message = f"{vm.name} is listed twice, in waves {taken[place]} and {wave.name}"
                raise Permanent("BadSelection", message)
            taken[place] = wave.name
            options = _typed(vm, exclude={"name", "folder"})
            yield RosterEntry(name=vm.name, folder=place[0], wave=wave.name, options=options)
    ordered = sorted(inventory, key=lambda vm: (vm.folder, vm.name))
    for wave in spec.waves:
        found = {f"folder {folder!r}": _below(ordered, folder) for folder in wave.folders}
        found |= {f"pattern {pattern!r}": _matching(ordered, pattern) for pattern in wave.patterns}
        for selector, vms in found.items():
            if strict and not vms:
                raise Permanent("BadSelection", f"wave {wave.name}: {selector} matches no VM")
            for listed_vm in vms:
                unwanted = any(_matching([listed_vm], pattern) for pattern in spec.exclude)
                template = any(finding.reason == "Template" for finding in listed_vm.findings)
                unwanted |= is_cluster_agent(listed_vm.name)
                if not (unwanted or template or (listed_vm.folder, listed_vm.name) in taken):
                    taken[listed_vm.folder, listed_vm.name] = wave.name
                    yield RosterEntry(name=listed_vm.name, folder=listed_vm.folder, wave=wave.name)


def _folder_of(vm: PlannedVm, found: list[str]) -> str:
    if vm.folder is not None:
        return vm.folder.strip("/")
    if len(set(found)) > 1:
        options = " or ".join(repr(folder or "/") for folder in found)
        raise Permanent(
            "BadSelection", f"several VMs are named {vm.name}; set its folder to {options}"
        )
    # One that is absent is left for its preflight to report, beside all other blockers.
    return found[0] if found else ""


def _below(vms: Sequence[ListedVm], folder: str) -> list[ListedVm]:
    top = f"{folder.strip('/')}/".removeprefix("/")
    return [vm for vm in vms if f"{vm.folder}/".startswith(top)]


def _matching(vms: Sequence[ListedVm], pattern: str) -> list[ListedVm]:
    # Brackets are common in VMs' names, so only * and ? are special.
    return [vm for vm in vms if fnmatchcase(vm.name, pattern.replace("[", "[[]"))]


def _require_distinct_targets(entries: list[RosterEntry]) -> None:
    """Dry runs claim nothing, so no single preflight would notice."""
    seen: dict[str, RosterEntry] = {}
    for entry in entries:
        target = entry.options.get("targetName") or dns_label(entry.name)
        if (other := seen.setdefault(target, entry)) is not entry:
            message = f"{other.path} and {entry.path} would both become {target}"
            raise Permanent("BadSelection", f"{message}; list one under vms with a targetName")


def _typed(model: Model, exclude: set[str] | None = None) -> Object:
    """Only what the user wrote."""
    return model.model_dump(mode="json", exclude_unset=True, exclude=exclude)
