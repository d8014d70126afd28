"""What must change in a container's config to make it as specified. No I/O."""

from wherry.machines.marker import with_notes
from wherry.resources.objects import Object
from wherry.resources.proxmox_containers import ContainerNetwork, ContainerSpec
from wherry.util.units import GIB
from wherry.vendors.proxmox.api.config import (
    ConfigDiff,
    add_tags,
    inherits_protection,
    plan_growth,
    size_of,
)


def diff_container(
    spec: ContainerSpec, config: Object, *, tag: str, notes: dict[str, str]
) -> ConfigDiff:
    """`config` is empty for a container that is about to be made from its image."""
    have = {key: str(value) for key, value in config.items()}
    template, changes = spec.template, ConfigDiff()
    wanted = {"hostname": spec.name, "cores": template.cores, "memory": template.memory}
    networks = template.network
    if not have:
        wanted |= {"cores": template.cores or 1, "memory": template.memory or 512}
        networks = networks or [ContainerNetwork()]
        # Before release 9, a container is privileged unless it is told otherwise.
        changes.write = {"rootfs": f"{template.root.storage}:{template.root.size}"}
        changes.write["unprivileged"] = "1"
    for index, network in enumerate(networks):
        # A write replaces the whole value, so carry over the MAC, the address and the rest.
        nic = have.get(f"net{index}", f"name=eth{index},ip=dhcp")
        options = dict(part.split("=", 1) for part in nic.split(","))
        if options.get("bridge") != network.bridge:
            options["bridge"] = network.bridge
            wanted[f"net{index}"] = ",".join(map("=".join, options.items()))
    changes.write |= {
        key: str(value) for key, value in wanted.items() if value and str(value) != have.get(key)
    }
    add_tags(changes, have, tag)
    if inherits_protection(have):
        changes.write["protection"] = "0"
    description = with_notes(have.get("description"), **notes)
    if description != have.get("description", "").strip():
        changes.write["description"] = description
    asked, now = template.root.size, size_of(have.get("rootfs", ""))
    # kubemox ignored a clone's size, so manifests that ask for less than it has are in use.
    if asked and now and (template.image or asked * GIB > now):
        plan_growth(changes, "rootfs", now, str(asked))
    return changes
