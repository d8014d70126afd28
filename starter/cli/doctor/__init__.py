"""Checks an installation. Changes nothing."""

from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from temporalio.service import RPCError

from starter.cli.doctor import cluster, proxmox, services
from starter.cli.doctor.verdict import Verdict
from starter.watcher.enabled import enabled_features
from wherry.errors import WherryError
from wherry.kube import client as kube_client
from wherry.settings import Settings
from wherry.temporal.connection import connect_to_temporal


async def examine(settings: Settings, context: str | None) -> AsyncIterator[tuple[str, Verdict]]:
    try:
        client = await connect_to_temporal()
    except WherryError as error:
        yield "Temporal", Verdict.failed(error.message, "see docs/temporal.md for its settings")
    else:
        for name, ask in services.CHECKS.items():
            yield name, await _attempt(partial(ask, client, settings))
    try:
        async with kube_client.connect(context) as kube:
            version = await kube.request("GET", "/version")
            yield "Kubernetes", Verdict.ok(version["gitVersion"])
            installed = await cluster.installed_settings(kube, settings)
            has_proxmox = any(feature.name == "proxmox" for feature in enabled_features(installed))
            for name, check in (cluster.CHECKS | (proxmox.CHECKS if has_proxmox else {})).items():
                yield name, await _attempt(partial(check, kube, installed))
    except WherryError as error:
        yield "Kubernetes", Verdict.failed(error.message, "check KUBECONFIG and --context")


async def _attempt(check: Callable[[], Awaitable[Verdict]]) -> Verdict:
    try:
        return await check()
    except (WherryError, RPCError) as error:
        return Verdict("unknown", error.message, "run this again, with an administrator's rights")
