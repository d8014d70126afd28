"""The checks that ask Kubernetes."""

import asyncio
import os
import re
import shutil
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from starter.cli.doctor.verdict import Verdict, some
from starter.watcher.enabled import enabled_features
from wherry.errors import WherryError
from wherry.features import ROLES, split
from wherry.kube.client import Kube
from wherry.resources.crds import all_crds
from wherry.resources.external import CRD, LEASE, PVC
from wherry.resources.kind import Kind, ObjectRef
from wherry.resources.objects import Object, dig
from wherry.settings import Settings
from wherry.util.units import GIB, human_size

_DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
_STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets")
_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
_REVIEWS = "/apis/authorization.k8s.io/v1"
_LITTLE_ROOM = 10 * GIB

_RIVAL_IMAGES = {
    "import": r"vm-import-controller",
    "proxmox": r"kubemox",
    "vino": r"(^|/)vino([:@]|$)",
    "virtink": r"smartxworks/virt-controller",
    "nutanix": r"machine-api-provider-nutanix|nutanix-machine-controllers",
}
# OpenShift names its images by digest alone.
_RIVAL_LEASES = {"nutanix": "cluster-api-provider-nutanix-leader"}


async def installed_settings(kube: Kube, settings: Settings) -> Settings:
    """Unless WHERRY_KINDS is set here, what counts is the installed starter's."""
    with suppress(WherryError):
        starter = await kube.get(_DEPLOYMENT, settings.system_namespace, "wherry-starter")
        for variable in (v for container in _containers(starter) for v in container.get("env", [])):
            if variable["name"] == "WHERRY_KINDS" and not settings.kinds:
                return Settings(kinds=variable.get("value", ""))
    return settings


def _containers(deployment: Object | None) -> list[Object]:
    return list(dig(deployment, "spec", "template", "spec", "containers", default=[]))


async def crds(kube: Kube, settings: Settings) -> Verdict:
    def schemas(crd: Object) -> Object:
        return {version["name"]: version.get("schema") for version in crd["spec"]["versions"]}

    wanted = {kind for feature in enabled_features(settings) for kind in feature.kinds}
    ours = {name: crd for crd in all_crds() if (name := crd["metadata"]["name"]) in wanted}
    problems = []
    for name, crd in ours.items():
        if (live := await kube.get(CRD, None, name)) is None:
            problems.append(f"{name} is missing")
        elif not schemas(crd).items() <= schemas(live).items():
            problems.append(f"{name} is upstream's or another release's")
    if problems:
        remedy = "wherry crds | kubectl apply --server-side --force-conflicts -f -"
        return Verdict.failed(some(problems), remedy)
    return Verdict.ok(f"{len(ours)} are current")


async def permissions(kube: Kube, settings: Settings) -> Verdict:
    system, at_once = settings.system_namespace, asyncio.Semaphore(8)
    installed = await kube.get(_ACCOUNT, system, "wherry-worker") is not None
    needed: set[tuple[str, str, str, str]] = set()
    for feature in enabled_features(settings):
        grants = [
            *((role, "", feature.rules(role)) for role in ROLES),
            ("worker", system, feature.system),
        ]
        for role, namespace, rules in grants:
            needed |= {(role, v, r, namespace) for r in rules for v in rules[r].split()}

    async def refusal(role: str, verb: str, resource: str, namespace: str) -> str | None:
        asked = dict(zip(("group", "resource", "subresource"), split(resource), strict=True))
        spec: Object = {"resourceAttributes": asked | {"verb": verb, "namespace": namespace}}
        path = f"{_REVIEWS}/selfsubjectaccessreviews"
        if installed:
            path = f"{_REVIEWS}/subjectaccessreviews"
            spec["user"] = f"system:serviceaccount:{system}:wherry-{role}"
        async with at_once:
            review = await kube.request("POST", path, body={"spec": spec})
        return None if review["status"]["allowed"] else f"the {role} may not {verb} {resource}"

    answers = await asyncio.gather(*(refusal(*permission) for permission in sorted(needed)))
    if refused := list(filter(None, answers)):
        remedy = "enable the lifecycle in the chart, or apply its roles from `wherry rbac`"
        return Verdict.failed(some(refused), remedy)
    holder = "the service accounts have" if installed else f"{system} has no accounts, but you have"
    return Verdict.ok(f"{holder} all {len(needed)} rights")


async def spool(kube: Kube, settings: Settings) -> Verdict:
    """This machine's if it has one or is told of one, or else the chart's volumes."""
    path = settings.spool_dir.absolute()
    if not path.exists() and "spool_dir" not in settings.model_fields_set:
        claims = await kube.list(PVC, settings.system_namespace, labels="app=wherry-worker")
        names = {c["metadata"]["name"]: dig(c, "status", "phase") == "Bound" for c in claims}
        if unbound := [name for name, bound in names.items() if not bound]:
            return Verdict.failed(f"{some(unbound)}: not bound", "set worker.spool.storageClass")
        if names:
            return Verdict.ok(f"{some(names)}: bound; run this in a worker to see its free room")
        if await kube.get(_STATEFUL_SET, settings.system_namespace, "wherry-worker"):
            return Verdict.ok("the workers have none, which suits Direct transfers")
    nearest = next(directory for directory in (path, *path.parents) if directory.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return Verdict.failed(f"cannot write to {path}", "set WHERRY_SPOOL_DIR to another folder")
    room = shutil.disk_usage(nearest).free
    room = room if settings.spool_limit is None else min(room, settings.spool_limit)
    finding = f"{path} has room for {human_size(room)}"
    if room < _LITTLE_ROOM and settings.default_transfer == "Image":
        return Verdict("warning", finding, "give it room for the data of all VMs imported at once")
    return Verdict.ok(finding)


async def rivals(kube: Kube, settings: Settings) -> Verdict:
    enabled = {feature.name for feature in enabled_features(settings)}
    patterns = [_RIVAL_IMAGES[name] for name in enabled & _RIVAL_IMAGES.keys()]
    found = [
        deployment
        for deployment in await kube.list(_DEPLOYMENT)
        if deployment["spec"]["replicas"]
        and any(
            re.search(p, container["image"])
            for p in patterns
            for container in _containers(deployment)
        )
    ]
    for name in enabled & _RIVAL_LEASES.keys():
        leases = await kube.list(LEASE, fields=f"metadata.name={_RIVAL_LEASES[name]}")
        found += filter(_is_held, leases)
    if found:
        named = some(str(ObjectRef.of(rival)) for rival in found)
        return Verdict.failed(
            f"an upstream controller is at work: {named}",
            "stop it, or switch that lifecycle off; see docs/taking-over.md",
        )
    return Verdict.ok("none found")


def _is_held(lease: Object) -> bool:
    if not (dig(lease, "spec", "holderIdentity") and (renewed := dig(lease, "spec", "renewTime"))):
        return False
    lasts = timedelta(seconds=dig(lease, "spec", "leaseDurationSeconds", default=0))
    return datetime.fromisoformat(renewed) + lasts > datetime.now(UTC)


CHECKS = {"CRDs": crds, "permissions": permissions, "spool": spool, "other controllers": rivals}
