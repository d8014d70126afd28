"""The DaemonSet whose pods run libvirt, define the domains, and serve their BMCs."""

from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.resources.objects import Object, annotations
from wherry.resources.vino import VALUES_ANNOTATION, NamespacedName
from wherry.settings import Settings
from wherry.util.names import digest
from wherry.vino import manifests, rollout, template
from wherry.vino.hosts import adoption, nodes, secrets
from wherry.vino.hosts.inventory import Inventory
from wherry.vino.hosts.spec import builder_input


async def load_template(kube: Kube, settings: Settings, seen: Inventory) -> Object:
    ref, marks = seen.spec.daemon_set_options.namespaced_name, seen.marks
    if not (ref.name or ref.namespace):
        ref = NamespacedName(name=template.DEFAULT_TEMPLATE, namespace=marks.namespace)
    # The pods run in the runtime namespace, so its templates are no secret from a Vino.
    referrer = marks.namespace if ref.namespace == marks.namespace else marks.target.namespace
    base = await template.load(kube, settings, ref, referrer)
    if not any(
        "sushy" in f"{one['name']} {one.get('image')}" for one in manifests.containers(base)
    ):
        raise Permanent(
            "BadTemplate",
            f"template ConfigMap {ref.namespace or referrer}/{ref.name} has no container named "
            "sushy, and without that Redfish emulator no host has a BMC",
        )
    return base


async def place(kube: Kube, seen: Inventory, base: Object) -> None:
    """Label the nodes that need a builder, and no others."""
    # Metal3 needs a host's BMC until the host is gone.
    occupied = adoption.nodes_with_hosts(seen)
    for name in seen.nodes:
        if name in occupied or (name in seen.selected and _can_build(seen, base, name)):
            await nodes.start_builder(kube, seen, name)
        else:
            await nodes.stop_builder(kube, seen, name)


def _can_build(seen: Inventory, base: Object, name: str) -> bool:
    """A builder without values is never ready, and would hold up the update of all others."""
    node = seen.nodes[name]
    if VALUES_ANNOTATION in annotations(node) and (name in seen.served or seen.our_builders(name)):
        return True
    # Nothing watches taints, so the DaemonSet's status has to announce that one was lifted.
    return rollout.exclusion(node, base) is not None


def is_expected(seen: Inventory, daemon_set: Object, name: str) -> bool:
    """Whether a selected node should have hosts. Only Kubernetes judges a template's affinity."""
    node = seen.nodes[name]
    has_affinity = rollout.required_affinity(daemon_set["spec"]["template"])
    kept_off = rollout.exclusion(node, daemon_set) or (has_affinity and seen.marks.selects(node))
    return bool(seen.our_builders(name)) or not kept_off


def fill(seen: Inventory, base: Object, revision: str, daemon_set: Object) -> None:
    marks, live = seen.marks, daemon_set if "spec" in daemon_set else None
    if live and not marks.has_daemon_set(live):
        raise marks.refusal(live)
    inputs = digest(builder_input(seen.spec, seen.layout), revision)
    made = manifests.from_template(base, seen.spec, live, marks.selector, inputs)
    login = [
        {
            "name": f"BASIC_AUTH_{key.upper()}",
            "valueFrom": {"secretKeyRef": {"name": secrets.builders_name(marks), "key": key}},
        }
        for key in secrets.LOGIN
    ]
    names = [variable["name"] for variable in login]
    for container in manifests.containers(made):
        others = [one for one in container.get("env", []) if one["name"] not in names]
        container["env"] = others + login
    made["spec"]["template"]["spec"]["nodeSelector"] = marks.node_selector
    manifests.overwrite(daemon_set, made)
    marks.put_on(daemon_set)


def ignored_fields(seen: Inventory, daemon_set: Object) -> list[str]:
    given = {
        "configuration.redfishCredentialSecret": seen.spec.configuration.redfish_credential_secret,
        "nodes.diskDrives": any(one.disk_drives for one in seen.layout.sets),
        "nodes.libvirtTemplate": any(one.libvirt_template for one in seen.layout.sets),
    }
    unused = manifests.unused_images(seen.spec, daemon_set)
    return sorted([*(path for path, value in given.items() if value), *unused])
