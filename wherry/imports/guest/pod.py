"""The conversion pod. It runs once, and cannot start before it is released.

Its request is in a Secret that only this very pod names, and that `release` makes. So the journal
can record the pod before it writes, and a pod that a stale attempt has made never runs.
"""

import copy
import json
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from wherry.contracts.guest import CONVERSION_INTERRUPTED
from wherry.contracts.imports import ResolvedDisk
from wherry.conversion.protocol import REQUEST_FILE, Line, Nic, Report, Request
from wherry.errors import Permanent, WherryError
from wherry.imports.destination import create_unless_there
from wherry.imports.direct import holder
from wherry.imports.drivers import is_windows
from wherry.imports.networks import mapping_for
from wherry.kube.client import path_of
from wherry.kube.secrets import encode
from wherry.kube.specs import merge
from wherry.resources.external import NETWORK_POLICY, NODE, POD, SECRET
from wherry.resources.guest import ConvertGuest
from wherry.resources.objects import Object, dig, is_deleting, labels
from wherry.util.names import digest, suffixed
from wherry.util.waiting import Waiting

Role = Literal["convert", "rehearse", "try"]
"""The last has no disks. It shows before the shutdown that the first would run."""

CONVERSION_LABEL = "wherry.dev/conversion"
"""Its value is that of this pod alone. It also ends the names of its Secret and NetworkPolicy."""

_CONTAINER = "convert"
_KVM = "devices.kubevirt.io/kvm"
# The appliance has 1.5 GiB, and QEMU's emulation keeps up to 1 GiB of translated code.
_RESOURCES = {"requests": {"cpu": "1", "memory": "3Gi"}, "limits": {"cpu": "4", "memory": "3Gi"}}
_LOG = {"container": _CONTAINER, "tailLines": "20", "limitBytes": "200000"}
_LINE = TypeAdapter(Line)


@dataclass(frozen=True)
class ConversionPod(holder.Holder):
    role: Role = "convert"
    originals: Sequence[ResolvedDisk] = ()
    """A rehearsal's pod first copies these, which it can only read."""

    @property
    def name(self) -> str:
        return suffixed(self.resolved.target, f"{self.role}-{digest(self.key, length=6)}")

    async def create(self) -> Object:
        return await self.kube.create(POD, await self.manifest())

    async def release(self, pod: Object) -> None:
        """Kubernetes deletes both objects with the pod."""
        token = labels(pod)[CONVERSION_LABEL]
        owner = {"apiVersion": "v1", "kind": "Pod", "name": self.name}
        metadata = self._metadata(token) | {
            "name": suffixed(self.name, token),
            "ownerReferences": [owner | {"uid": pod["metadata"]["uid"]}],
        }
        no_traffic = {
            "podSelector": {"matchLabels": {CONVERSION_LABEL: token}},
            "policyTypes": ["Ingress", "Egress"],
        }
        policy = {"metadata": metadata, "spec": no_traffic}
        await create_unless_there(self.kube, NETWORK_POLICY, policy)
        data = encode({REQUEST_FILE: json.dumps(asdict(self._request()))})
        secret = {"metadata": metadata, "immutable": True, "data": data}
        await create_unless_there(self.kube, SECRET, secret)

    async def started(self, uid: str) -> Waiting | None:
        pod = await self.require(uid)
        if dig(pod, "status", "phase") != "Pending":
            return None
        return await holder.waiting_for_start(self.kube, pod, _CONTAINER)

    async def outcome(self, uid: str) -> Report | Waiting:
        """Raises CONVERSION_INTERRUPTED where another pod might do better."""
        pod = await self.require(uid)
        ended = holder.container_state(pod, _CONTAINER).get("terminated")
        if not ended and dig(pod, "status", "phase") != "Failed":
            doing = None
            with suppress(WherryError):
                doing = (await self._last_line()).progress
            return Waiting(": ".join(filter(None, [f"pod {self.name}", doing])))
        ended = ended or {}
        # Above 128, a signal has ended it.
        if 0 <= ended.get("exitCode", -1) <= 128:
            last = await self._last_line()
            if last.report:
                return last.report
            if last.refusal:
                raise Permanent(last.refusal.reason, last.refusal.message)
            cause = " ".join(ended.get("message", "").split())[-500:]
            raise Permanent("ConversionFailed", f"pod {self.name} has crashed: {cause}")
        if ended.get("reason") == "OOMKilled":
            remedy = "have the operator give it more in WHERRY_CONVERSION_POD"
            raise Permanent("ConversionFailed", f"pod {self.name} ran out of memory; {remedy}")
        cause = dig(pod, "status", "reason", default="it was killed")
        raise Permanent(CONVERSION_INTERRUPTED, f"pod {self.name} has not finished: {cause}")

    async def remove(self) -> Waiting | None:
        """Take the next step in deleting it. Never by force, since it may still be writing."""
        if (pod := await self.find()) and not is_deleting(pod):
            await self.kube.delete(POD, pod)
        return holder.waiting_for_end(pod) if pod else None

    async def manifest(self) -> Object:
        options, token = self.settings.conversion_pod, secrets.token_hex(4)
        resources = copy.deepcopy(options.resources or _RESOURCES)
        if has_kvm := await self._is_kvm_offered():
            resources = merge(resources, {"limits": {_KVM: "1"}})
        args = ["--kvm"] * has_kvm
        container = {
            "name": _CONTAINER,
            "image": self.settings.conversion_image,
            "command": ["python3", "-m", "wherry.conversion"],
            "args": args,
            "resources": resources,
        }
        pod = holder.PodBuilder(self.settings, container)
        request = {"secret": {"secretName": suffixed(self.name, token)}}
        args += [
            f"--request={pod.mount('request', '/etc/wherry/request', request)}/{REQUEST_FILE}",
            f"--scratch={pod.mount('scratch', '/var/tmp', {'emptyDir': {}}, read_only=False)}",
        ]
        # virt-v2v and QEMU each insist on one of the two.
        pod.mount("tmp", "/tmp", {"emptyDir": {}}, read_only=False)
        luks_secret = self._asked.luks_secret
        for name, source in {
            "keys": luks_secret and {"secret": {"secretName": luks_secret}},
            "packages": options.packages and options.packages.volume_source(),
            "virtio-win": options.virtio_win and options.virtio_win.volume_source(),
        }.items():
            if source:
                args.append(f"--{name}={pod.mount(name, f'/etc/wherry/{name}', source)}")
        for index, disk in enumerate(self.originals):
            args.append(f"--copy-from={pod.attach(f'original-{index}', disk, read_only=True)}")
        for index, disk in enumerate(self.resolved.disks if self.role != "try" else ()):
            args.append(pod.attach(f"disk-{index}", disk))
        return {"metadata": self._metadata(token), "spec": pod.spec() | {"restartPolicy": "Never"}}

    @property
    def _asked(self) -> ConvertGuest:
        return self.resolved.spec.convert_guest or ConvertGuest()

    def _request(self) -> Request:
        vm = self.resolved.vm
        nics = [
            Nic(
                nic.mac.lower(),
                nic.likely_name,
                nic.addresses,
                nic.gateway,
                nic.name_servers,
                is_mapped=mapping_for(nic, self.resolved.spec) is not None,
            )
            for nic in vm.nics
            if nic.mac
        ]
        return Request(nics, vm.firmware == "efi", is_windows(vm), self._asked.root)

    def _metadata(self, token: str) -> Object:
        own = holder.pod_labels(self.settings, self.key) | {CONVERSION_LABEL: token}
        return {"namespace": self.resolved.namespace, "name": self.name, "labels": own}

    async def _is_kvm_offered(self) -> bool:
        wanted = ",".join(map("=".join, holder.node_selector(self.settings).items()))
        return any(
            dig(node, "status", "allocatable", _KVM, default="0") != "0"
            for node in await self.kube.list(NODE, labels=wanted)
        )

    async def require(self, uid: str) -> Object:
        pod = await self.find()
        if not pod or pod["metadata"]["uid"] != uid or is_deleting(pod):
            raise Permanent(CONVERSION_INTERRUPTED, f"someone has deleted pod {self.name}")
        return pod

    async def _last_line(self) -> Line:
        path = path_of(POD, self.resolved.namespace, self.name) + "/log"
        async with self.kube.open("GET", path, params=_LOG) as response:
            lines = (await response.read()).splitlines()
        # The log has libguestfs's own complaints too.
        for line in reversed(lines):
            with suppress(ValidationError):
                return _LINE.validate_json(line)
        return Line()
