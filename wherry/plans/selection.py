"""Which VMs a plan's spec selects. Pure."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from wherry.contracts.sources import ListedVm
from wherry.errors import Permanent
from wherry.plans.roster import Place, Roster, RosterEntry
from wherry.resources.models import Model
from wherry.resources.objects import Object
from wherry.resources.plans import MOST_VMS, PlannedVm, PlanSpec, too_many
from wherry.resources.sources import VMWARE_SOURCE
from wherry.util.names import did_you_mean, digest, dns_label
from wherry.util.units import KIB

# A page of the roster must fit into a ConfigMap.
_LARGEST_OPTIONS = 8 * KIB
_MOST_ABSENT = 20


def is_cluster_agent(name: str) -> bool:
    """vSphere's own vCLS VMs: `vCLS (1)` in 7.0 U1, and `vCLS-UUID` later."""
    return bool(re.fullmatch(r"vCLS( \(\d+\)|-[0-9a-f]{8}(-[0-9a-f]{4,12}){4})?", name))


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
    roster = old.model_copy(
        update={"selection": spec.selection, "retries": spec.retries, "shared": shared}
    )
    before = {entry.place: entry for entry in old.entries}
    entries = {place: entry for place, entry in before.items() if place in kept}
    chosen = list(_chosen(spec, inventory, strict=not old.frozen))
    if not old.frozen and spec.source_cluster.kind.lower() == VMWARE_SOURCE.kind.lower():
        _require_most_present(spec, chosen, inventory)
    # A new wave with no VM left to move is an old one under another name.
    unmoved = {
        entry.wave for entry in chosen if entry.place not in kept and entry.place not in spent
    }
    renamed = spec.wave_named.keys() - old.waves.keys() - unmoved
    for entry in chosen:
        last = before.get(entry.place, entry)
        if entry.place in kept:
            wave = entry.wave if entry.wave in renamed else last.wave
            entries[entry.place] = replace(last.with_warm_of(entry), wave=wave)
            continue
        if entry.place in syncing:
            _require_same_options(entry, old.import_spec(last), roster.import_spec(entry))
            entries[entry.place] = replace(last, wave=entry.wave, options=entry.options)
            continue
        again = entry.place in failed and spec.retries != old.retries
        if entry.place in spent and not again:
            entries[entry.place] = replace(last, wave=entry.wave)
            continue
        attempt = last.attempt + again
        revision = digest(json.dumps([roster.import_spec(entry), entry.wave, attempt]))
        entries[entry.place] = replace(
            entry,
            attempt=attempt,
            revision=revision,
            approved=last.approved,
            approved_by=last.approved_by,
            earlier_attempts=last.earlier_attempts,
        )
    _require_room(entries.values())
    _require_distinct_targets(entries.values(), spec.defaults.target_namespace)
    waves = {wave.name: wave.all_or_nothing for wave in spec.waves}
    dropped = {entry.wave: False for entry in entries.values() if entry.wave not in waves}
    return roster.model_copy(update={"waves": dropped | waves, "entries": list(entries.values())})


def known_vms(roster: Roster) -> list[ListedVm]:
    """All that the folders and patterns of a frozen roster may select."""
    return [ListedVm(name=entry.name, folder=entry.folder) for entry in roster.entries]


def names_to_look_up(spec: PlanSpec, roster: Roster) -> set[str]:
    """Of the VMs that were added with no folder."""
    named = {vm.name for wave in spec.waves for vm in wave.vms if vm.folder is None}
    return named - {entry.name for entry in roster.entries}


def _require_most_present(
    spec: PlanSpec, chosen: Sequence[RosterEntry], inventory: Sequence[ListedVm]
) -> None:
    """The preflight of each absent VM would read all of vSphere, to say where else it may be."""
    present = {(vm.folder, vm.name) for vm in inventory}
    absent = [entry for entry in chosen if entry.place not in present]
    if len(absent) > max(_MOST_ABSENT, spec.failure_budget):
        first = absent[0]
        folders = [repr(folder or "/") for folder, name in sorted(present) if name == first.name]
        hint = f"its folder is {' or '.join(folders[:3])}" if folders else "`wherry vms` lists them"
        message = f"{len(absent):,} VMs are not where the plan says, the first being {first.path}"
        raise Permanent("BadSelection", f"{message}; {hint}")


def _require_same_options(entry: RosterEntry, before: Object, after: Object) -> None:
    """A new import would lose a copy that may have taken days, so a person must ask for that."""
    changed = {name for name in before | after if before.get(name) != after.get(name)}
    if changed := changed - ({"warm"} & after.keys()):
        message = (
            f"{entry.path} is being copied, so its {', '.join(sorted(changed))} cannot change; "
            "undo that edit, or take the VM out of the plan and put it back, which copies it anew"
        )
        raise Permanent("BadSelection", message)


def _require_room(entries: Collection[RosterEntry]) -> None:
    if len(entries) > MOST_VMS:
        raise Permanent("BadSelection", too_many(len(entries)))
    for entry in entries:
        if len(json.dumps(entry.options)) > _LARGEST_OPTIONS:
            message = f"the fields of {entry.path} take over {_LARGEST_OPTIONS // KIB} KiB"
            raise Permanent("BadSelection", f"{message}; move some to defaults")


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
        found = {("folder", one): _below(ordered, one) for one in wave.folders}
        found |= {("pattern", one): _matching(ordered, one) for one in wave.patterns}
        for (word, selector), vms in found.items():
            if strict and not vms:
                known = (vm.folder if word == "folder" else vm.name for vm in ordered)
                message = f"wave {wave.name}: {word} {selector!r} matches no VM"
                hint = did_you_mean(selector, known)
                raise Permanent("BadSelection", f"{message}; {hint}" if hint else message)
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


def _require_distinct_targets(entries: Collection[RosterEntry], namespace: str | None) -> None:
    """Dry runs claim nothing, so no single preflight would notice."""
    seen: dict[tuple[str | None, str], RosterEntry] = {}
    for entry in entries:
        target = entry.options.get("targetName") or dns_label(entry.name)
        place = entry.options.get("targetNamespace") or namespace, target
        if (other := seen.setdefault(place, entry)) is not entry:
            message = f"{other.path} and {entry.path} would both become {target}"
            raise Permanent("BadSelection", f"{message}; list one under vms with a targetName")


def _typed(model: Model, exclude: set[str] | None = None) -> Object:
    """Only what the user wrote."""
    return model.model_dump(mode="json", exclude_unset=True, exclude=exclude)
