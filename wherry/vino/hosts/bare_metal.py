"""The BareMetalHost of a VM.

Its spec is written when it is created. After that `online`, `image`, `userData`, `networkData` and
`consumerRef` are its consumer's, and Metal3 refuses a change to the BMC address or the boot MAC.
"""

from wherry.errors import Permanent
from wherry.resources.objects import Object, annotations, dig, labels
from wherry.vino.hosts import nodes, secrets
from wherry.vino.hosts.inventory import NODE_ANNOTATION, Inventory, boot_mac
from wherry.vino.hosts.spec import Vm

_REDFISH_PORT = 8000
_OUR_LABELS = "wherry.dev/labels"
_LONGEST_NAME = 253


class Mismatch(Permanent):
    """A host has a VM's name, but is not what that VM needs."""


def bmc_address(node: Object, domain: str) -> str:
    if (ip := nodes.internal_ip(node)) is None:
        raise Permanent(
            "NoInternalIP", "it has no InternalIP, at which Metal3 could reach its BMCs"
        )
    host = f"[{ip}]" if ":" in ip else ip
    return f"redfish+http://{host}:{_REDFISH_PORT}/redfish/v1/Systems/{domain}"


def check_possible(seen: Inventory, vm: Vm) -> None:
    """Before the node is given any address."""
    bmc_address(seen.nodes[vm.node], vm.domain)
    if len(secrets.network_data_name(vm.host)) > _LONGEST_NAME:
        raise Permanent("NameTooLong", f"the name of host {vm.host} is too long for its Secrets")
    if other := seen.namesake(vm):
        message = f"{vm.host} is also the name of a VM on node {other}; rename a set"
        raise Permanent("NameTaken", message)


def used_by(host: Object) -> str | None:
    """Whatever has put data on the host, which Metal3 would wipe."""
    spec = host.get("spec") or {}
    if consumer := spec.get("consumerRef"):
        return f"{consumer.get('kind', 'consumer')} {consumer.get('name', '')}".strip()
    fields = ("image", "customDeploy", "externallyProvisioned")
    return next((f"its spec.{field}" for field in fields if spec.get(field)), None)


def confirm_boot_mac(seen: Inventory, vm: Vm, host: Object) -> None:
    _require(vm, "boot MAC", boot_mac(host), nodes.domain_of(seen, vm)["bootMACAddress"].lower())


def confirm(seen: Inventory, vm: Vm, host: Object) -> None:
    """A name alone does not show that a host is this VM's."""
    if not (seen.marks.is_on(host) or seen.marks.may_adopt(host)):
        raise seen.marks.refusal(host)
    confirm_boot_mac(seen, vm, host)
    wanted = bmc_address(seen.nodes[vm.node], vm.domain)
    _require(vm, "BMC address", dig(host, "spec", "bmc", "address"), wanted)


def _require(vm: Vm, what: str, found: str | None, wanted: str) -> None:
    if found != wanted:
        raise Mismatch(
            "HostMismatch",
            f"BareMetalHost {vm.host} has the {what} {found or '(none)'} and not {wanted}; "
            "it was left alone, so undo the change, or delete the host to have it made anew",
        )


def fill(seen: Inventory, vm: Vm, host: Object) -> None:
    node = seen.nodes[vm.node]
    if "uid" in host["metadata"]:
        confirm(seen, vm, host)
    else:
        host["spec"] = {
            "online": False,
            "bmc": {
                "address": bmc_address(node, vm.domain),
                "credentialsName": secrets.credentials_name(vm.host),
                "disableCertificateVerification": True,
            },
            "bootMACAddress": nodes.domain_of(seen, vm)["bootMACAddress"],
            "networkData": {
                "name": secrets.network_data_name(vm.host),
                "namespace": seen.marks.namespace,
            },
        }
    if not used_by(host):
        host["spec"].setdefault("rootDeviceHints", {})["deviceName"] = vm.set.root_device_name

    copied = seen.spec.node_label_keys_to_copy or []
    ours = {key: value for key, value in labels(node).items() if key in copied} | vm.set.bmh_labels
    earlier = annotations(host).get(_OUR_LABELS, "").split()
    theirs = {key: value for key, value in labels(host).items() if key not in earlier}
    host["metadata"]["labels"] = theirs | ours
    host["metadata"]["annotations"] = annotations(host) | {_OUR_LABELS: " ".join(sorted(ours))}
    mark(seen, vm.node, host)


def mark(seen: Inventory, node: str, host: Object) -> None:
    seen.marks.put_on(host)
    host["metadata"]["annotations"] = annotations(host) | {NODE_ANNOTATION: node}
