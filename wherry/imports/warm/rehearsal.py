"""The throwaway VM of a rehearsal. It cannot write to the volumes, nor reach their network."""

import copy
import json
from dataclasses import dataclass

from wherry.contracts.imports import ResolvedImport
from wherry.errors import Permanent
from wherry.imports.direct.claims import Claims
from wherry.imports.guest.pod import ConversionPod
from wherry.imports.manifest import volume_name
from wherry.kube.client import Kube
from wherry.kube.errors import NotServed
from wherry.kube.wakeups import WatchTarget
from wherry.resources.external import KUBEVIRT_VM, KUBEVIRT_VMI, NETWORK
from wherry.resources.objects import OWNER_LABEL, Object, dig, is_deleting, labels
from wherry.settings import Settings
from wherry.util.names import digest, suffixed
from wherry.util.waiting import Waiting

REHEARSAL_LABEL = "wherry.dev/rehearsal-of"
# The keys by which CNI plug-ins name a segment.
_DEVICE_KEYS, _VLAN_KEYS = ("bridge", "master", "device", "provider"), ("vlan", "vlanId")


@dataclass(frozen=True)
class RehearsalVm:
    kube: Kube
    settings: Settings
    resolved: ResolvedImport
    key: str

    @property
    def name(self) -> str:
        return suffixed(self.resolved.target, f"rehearsal-{digest(self.key, length=6)}")

    @property
    def changes(self) -> list[WatchTarget]:
        namespace = self.resolved.namespace
        changes = [WatchTarget(kind, namespace, self.name) for kind in (KUBEVIRT_VM, KUBEVIRT_VMI)]
        if self.resolved.spec.convert_guest:
            changes += [self.own_claims.changes, self.conversion_pod.changes]
        return changes

    @property
    def own_claims(self) -> Claims:
        """A conversion writes, so it gets a copy of the volumes. The VM then boots from that."""
        target, manifest = self.resolved.target, copy.deepcopy(self.resolved.manifest)
        disks = [
            disk.model_copy(update={"volume": volume_name(target, "rehearsal", index, self.key)})
            for index, disk in enumerate(self.resolved.disks)
        ]
        for disk, volume in zip(
            disks, manifest["spec"]["template"]["spec"]["volumes"], strict=True
        ):
            volume["persistentVolumeClaim"]["claimName"] = disk.volume
        resolved = self.resolved.model_copy(update={"disks": disks, "manifest": manifest})
        return Claims(self.kube, resolved, f"{self.key}-rehearsal")

    @property
    def conversion_pod(self) -> ConversionPod:
        copied, originals = self.own_claims.resolved, self.resolved.disks
        return ConversionPod(self.kube, self.settings, copied, self.key, "rehearse", originals)

    async def find(self) -> Object | None:
        vm = await self.kube.get(KUBEVIRT_VM, self.resolved.namespace, self.name)
        return vm if vm and labels(vm).get(OWNER_LABEL) == self.key else None

    async def checked_manifest(self, network: str | None) -> Object:
        """Raises unless it is isolated, also after the cluster's webhooks have had their say."""
        network = network and self._qualified(network)
        if network:
            await self._require_test_network(network)
        manifest = self._manifest(network)
        admitted = await self.kube.create(KUBEVIRT_VM, manifest, dry_run=True)
        if _reach(admitted) != _reach(manifest):
            message = "the cluster would give the copy other networks or volumes than were asked"
            raise Permanent("NotIsolated", message)
        return manifest

    async def remove(self) -> Waiting | None:
        """Take the next step in deleting it."""
        if (vm := await self.find()) and not is_deleting(vm):
            await self.kube.delete(KUBEVIRT_VM, vm)
        instance = await self.kube.get(KUBEVIRT_VMI, self.resolved.namespace, self.name)
        deleting = Waiting(f"VirtualMachine {self.name} to be deleted") if vm or instance else None
        if not self.resolved.spec.convert_guest:
            return deleting
        # All at once, for a caller that does not wait. Kubernetes keeps a claim while it is in use.
        await self.own_claims.delete(list((left := await self.own_claims.existing()).values()))
        claims = Waiting(f"{', '.join(left)} to be deleted") if left else None
        return await self.conversion_pod.remove() or deleting or claims

    def _manifest(self, network: str | None) -> Object:
        vm = copy.deepcopy(self.resolved.manifest)
        # Without the marks of an imported VM, so that nothing takes it for the source's successor.
        marks = {OWNER_LABEL: self.key, REHEARSAL_LABEL: self.resolved.target}
        vm["metadata"] = {"namespace": self.resolved.namespace, "name": self.name, "labels": marks}
        vm["spec"]["runStrategy"] = "RerunOnFailure"
        vm["spec"]["template"]["metadata"] = {"labels": {"harvesterhci.io/vmName": self.name}}
        spec = vm["spec"]["template"]["spec"]
        # KubeVirt puts a layer of its own over such a claim, which stays on its node.
        spec["evictionStrategy"] = "None"
        for volume in spec["volumes"]:
            claim = volume.pop("persistentVolumeClaim") | {"readOnly": True}
            volume["ephemeral"] = {"persistentVolumeClaim": claim}
        devices = spec["domain"]["devices"]
        for state in (dig(spec, "domain", "firmware", "bootloader", "efi"), devices.get("tpm")):
            (state or {}).pop("persistent", None)
        devices["autoattachPodInterface"] = False
        interfaces = devices["interfaces"] if network else []
        for interface in interfaces:
            interface.pop("masquerade", None)
            interface["bridge"] = {}
        devices["interfaces"] = interfaces
        spec["networks"] = [
            {"name": interface["name"], "multus": {"networkName": network}}
            for interface in interfaces
        ]
        return vm

    async def _require_test_network(self, network: str) -> None:
        if not self.settings.may_name(network.partition("/")[0], self.resolved.namespace):
            message = f"the network {network} is outside namespace {self.resolved.namespace}"
            raise Permanent("CrossNamespaceReference", message)
        if (definition := await self._definition(network)) is None:
            raise Permanent(
                "NetworkNotFound", f"NetworkAttachmentDefinition {network} does not exist"
            )
        for mapping in self.resolved.spec.network_mapping:
            mapped = self._qualified(mapping.destination_network)
            if mapped == network or _segments(definition) & _segments(
                await self._definition(mapped)
            ):
                relation = (
                    "is" if mapped == network else f"shares a segment with {mapped}, which is"
                )
                message = (
                    f"{network} {relation} in networkMapping, so the copy would meet its source"
                )
                raise Permanent("NotIsolated", f"{message}; name a network for tests, or none")

    async def _definition(self, network: str) -> Object | None:
        namespace, _, name = network.partition("/")
        try:
            return await self.kube.get(NETWORK, namespace, name)
        except NotServed:
            return None

    def _qualified(self, network: str) -> str:
        return network if "/" in network else f"{self.resolved.namespace}/{network}"


def _segments(definition: Object | None) -> set[tuple[str, str]]:
    """Each as a device and a VLAN."""
    try:
        config = json.loads(dig(definition, "spec", "config") or "{}")
    except ValueError:
        raise Permanent("NotIsolated", "a network's spec.config is not JSON") from None
    return {
        (str(plugin[device]), str(next(filter(None, map(plugin.get, _VLAN_KEYS)), 0)))
        for plugin in config.get("plugins", [config])
        for device in _DEVICE_KEYS
        if plugin.get(device)
    }


def _reach(vm: Object) -> object:
    spec = vm["spec"]["template"]["spec"]
    networks = [dig(one, "multus", "networkName") for one in spec.get("networks") or []]
    gets_pod_network = (
        not networks and dig(spec, "domain", "devices", "autoattachPodInterface") is not False
    )
    return networks, gets_pod_network, ["ephemeral" in volume for volume in spec["volumes"]]
