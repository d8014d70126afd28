"""The features that an operator can switch on, and the Kubernetes rights that each needs.

The chart calls them `lifecycles`. Its roles, the lab's and `wherry doctor` come from this table.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from wherry.resources.registry import all_kinds
from wherry.resources.target_policy import target_policy

ROLES = ("worker", "starter")
FEATURE_LABEL = "wherry.dev/lifecycle"

Rules = Mapping[str, str]
"""Verbs by resource. A resource is spelt as for `kubectl auth can-i`: plural.group/subresource."""

_READ = "get list watch"
_EVENTS = {"events": "get create update"}
_HARVESTER = "migration.harvesterhci.io"
_VIRTINK = "virt.virtink.smartx.com"
_PROXMOX = "proxmox.alperen.cloud"


@dataclass(frozen=True)
class Feature:
    name: str
    worker: Rules
    """Besides reading `kinds`, and writing their status and Events."""
    starter: Rules = field(default_factory=dict)
    system: Rules = field(default_factory=dict)
    """The worker's rights in its own namespace."""
    opt_in: bool = False

    @property
    def kinds(self) -> list[str]:
        """What the starter watches."""
        return [kind.resource for kind in all_kinds() if self.name in kind.features]

    def rules(self, role: str) -> Rules:
        watched = dict.fromkeys(self.kinds, _READ) | {f"{k}/status": "update" for k in self.kinds}
        merged = watched | _EVENTS
        for resource, verbs in (self.worker if role == "worker" else self.starter).items():
            both = f"{merged.get(resource, '')} {verbs}".split()
            merged[resource] = " ".join(dict.fromkeys(both))
        return merged


_LOCKS = {"leases.coordination.k8s.io": f"{_READ} create update delete"}
_MOVES = {
    f"virtualmachines.{_VIRTINK}": _READ,
    f"virtualmachines.{_VIRTINK}/status": "update",
    "pods": "get",
    "persistentvolumeclaims": "get",
    "events": "list",
}

FEATURES = (
    Feature(
        "import",
        worker={
            f"virtualmachineimports.{_HARVESTER}": "create update delete",
            "importplans.wherry.dev": "update",
            "configmaps": "get create patch delete",
            "secrets": "get create delete",
            "pods": f"{_READ} create delete",
            "pods/log": "get",
            "nodes": "list",
            "networkpolicies.networking.k8s.io": "get create",
            "events": "list",
            "resourcequotas": "list",
            "persistentvolumeclaims": f"{_READ} create delete",
            "storageclasses.storage.k8s.io": "get list",
            "network-attachment-definitions.k8s.cni.cncf.io": "get list",
            "namespaces": "get list",
            "validatingadmissionpolicies.admissionregistration.k8s.io": "get",
            "validatingadmissionpolicybindings.admissionregistration.k8s.io": "get",
            "virtualmachineimages.harvesterhci.io": f"{_READ} create delete",
            "settings.harvesterhci.io": "get",
            "volumes.longhorn.io": "get",
            "datavolumes.cdi.kubevirt.io": f"{_READ} create delete",
            "storageprofiles.cdi.kubevirt.io": "get",
            "virtualmachines.kubevirt.io": f"{_READ} create update delete",
            "virtualmachineinstances.kubevirt.io": _READ,
        },
        system={**_LOCKS, "secrets": f"{_READ} create update delete"},
    ),
    # Whoever may create a Job may run anything, under any service account of its namespace.
    Feature(
        "import-jobs",
        worker={"cronjobs.batch": "get", "jobs.batch": "get list create delete"},
        opt_in=True,
    ),
    Feature(
        "migration",
        worker={
            **_MOVES,
            "livemigrations.wherry.dev": "update",
            "nodeevacuations.wherry.dev": "update",
            "nodes": "get update",
            f"virtualmachinemigrations.{_VIRTINK}": "get list",
            "virtualmachines.kubevirt.io": "get",
            "virtualmachineinstances.kubevirt.io": _READ,
            "virtualmachineinstancemigrations.kubevirt.io": f"{_READ} create delete",
            f"virtualmachines.{_PROXMOX}": "get list",
        },
        system=_LOCKS,
    ),
    Feature(
        "virtink",
        worker={
            **_MOVES,
            "livemigrations.wherry.dev": "get list",
            "nodeevacuations.wherry.dev": "get",
        },
        system=_LOCKS,
        opt_in=True,
    ),
    Feature(
        "proxmox",
        worker={
            f"virtualmachines.{_PROXMOX}": "create update delete",
            f"proxmoxconnections.{_PROXMOX}": "update",
            f"virtualmachinesets.{_PROXMOX}": "update",
            f"virtualmachinesnapshots.{_PROXMOX}": "create update delete",
            f"virtualmachinesnapshotpolicies.{_PROXMOX}": "update",
            f"virtualmachinetemplates.{_PROXMOX}": "update",
            f"storagedownloadurls.{_PROXMOX}": "update",
            f"containers.{_PROXMOX}": "update",
            "secrets": "get",
        },
        system=_LOCKS,
    ),
    Feature(
        "nutanix",
        worker={
            "machines.machine.openshift.io": "update",
            "infrastructures.config.openshift.io": "get",
            "secrets": "get",
            "nodes": "get list update delete",
            "pods": "list",
            "pods/eviction": "create",
        },
        system=_LOCKS,
        opt_in=True,
    ),
    Feature(
        "vino",
        worker={
            "vinoes.airship.airshipit.org": "update",
            "configmaps": "get create update delete",
            "daemonsets.apps": f"{_READ} create update delete",
            "pods": "list watch delete",
            "nodes": "get list update",
            "events": "list",
            "namespaces": "get",
            "secrets": "get create update delete",
            "customresourcedefinitions.apiextensions.k8s.io": "get",
            "ippools.airship.airshipit.org": "create update",
            "baremetalhosts.metal3.io": f"{_READ} create update delete",
        },
        starter=dict.fromkeys(
            ("configmaps", "daemonsets.apps", "nodes", "baremetalhosts.metal3.io"), "list watch"
        ),
    ),
)


def split(resource: str) -> tuple[str, str, str]:
    """Group, plural and subresource."""
    name, _, subresource = resource.partition("/")
    plural, _, group = name.partition(".")
    return group, plural, subresource


def rbac(namespace: str) -> Iterator[dict[str, Any]]:
    """The service accounts, and each feature's roles and bindings."""
    for role in ROLES:
        metadata = {"name": f"wherry-{role}", "namespace": namespace}
        yield {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}
    for feature in FEATURES:
        for role in ROLES:
            yield from _granted("ClusterRole", feature, role, feature.rules(role), namespace)
        if feature.system:
            yield from _granted("Role", feature, "worker", feature.system, namespace)


def policies() -> list[dict[str, Any]]:
    """What checks the rights of an import's author. Kubernetes has these kinds since 1.30."""
    return target_policy({FEATURE_LABEL: "import-namespaces"})


def _granted(
    kind: str, feature: Feature, role: str, rules: Rules, namespace: str
) -> Iterator[dict[str, Any]]:
    group, name = "rbac.authorization.k8s.io", f"wherry-{role}-{feature.name}"

    def manifest(kind: str, **body: object) -> dict[str, Any]:
        scope = {} if kind.startswith("Cluster") else {"namespace": namespace}
        metadata = {"name": name, **scope, "labels": {FEATURE_LABEL: feature.name}}
        return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": metadata, **body}

    def rule(resource: str) -> dict[str, list[str]]:
        api_group, *path = split(resource)
        names = ["/".join(filter(None, path))]
        return {"apiGroups": [api_group], "resources": names, "verbs": rules[resource].split()}

    yield manifest(kind, rules=[rule(resource) for resource in sorted(rules)])
    yield manifest(
        f"{kind}Binding",
        roleRef={"apiGroup": group, "kind": kind, "name": name},
        subjects=[{"kind": "ServiceAccount", "name": f"wherry-{role}", "namespace": namespace}],
    )
