"""The DaemonSet whose pods run libvirt, define the domains, and serve their BMCs."""

from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.resources.objects import Object, dig
from wherry.resources.vino import NamespacedName
from wherry.settings import Settings
from wherry.util.names import digest
from wherry.vino import manifests, template
from wherry.vino.hosts import secrets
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


def node_selector(daemon_set: Object) -> dict[str, str]:
    return dict(dig(daemon_set, "spec", "template", "spec", "nodeSelector", default={}))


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
    # Metal3 needs a host's BMC until the host is gone, so the pod stays on its node until then.
    if live and (seen.occupied & seen.nodes.keys()) - set(seen.selected):
        made["spec"]["template"]["spec"]["nodeSelector"] = node_selector(live)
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
