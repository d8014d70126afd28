"""Deploying libvirt to the selected nodes, with or without hosts, and removing a deleted Vino."""

from collections.abc import Sequence

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts import vino as contracts
from wherry.contracts import vino_hosts
from wherry.contracts.vino import (
    ApplyInput,
    ApplyResult,
    AwaitRolloutInput,
    ReadVinoResult,
    Rollout,
    RolloutMemo,
    VinoRequest,
    VinoResult,
    VinoTarget,
)
from wherry.contracts.vino_hosts import HostsInput
from wherry.resources.objects import Object
from wherry.resources.vino import HOSTS_FINALIZER, VINO_FINALIZER, VinoSpec
from workflows.common import patches
from workflows.common.activity import run_activity
from workflows.common.failures import failure
from workflows.vino import hosts
from workflows.vino.status import PACE_SECONDS, RETRY_SECONDS, VinoWorkflow

_MEMO = "rollout"
_NO_HOSTS = (
    "nodes and bmcCredentials ask for BareMetalHosts, which need a newer worker; "
    "remove bmcCredentials if libvirt alone will do"
)


@workflow.defn(name=contracts.DEPLOY_VINO.name)
class DeployVino(VinoWorkflow):
    """With a Vino, the run stays until that is ready or gone. Without one, a problem fails it."""

    def __init__(self) -> None:
        super().__init__()
        self.applied: ApplyResult | None = None

    @workflow.run
    async def run(self, request: VinoRequest) -> VinoResult:
        self.owner = request.owner
        self.target = VinoTarget(owner=self.owner, namespace=request.namespace, name=request.name)
        earlier = workflow.memo_value(_MEMO, RolloutMemo(), type_hint=RolloutMemo)
        self.first_seen, self.applied = earlier.first_seen, earlier.applied
        result = await self.converge(request, lambda: self._pass(request))
        assert result, "a pass without a result asks for another"
        return result

    def memo(self) -> Object:
        return {_MEMO: RolloutMemo(first_seen=self.first_seen, applied=self.applied)}

    async def _pass(self, request: VinoRequest) -> VinoResult | None:
        try:
            result = await self._reconcile(request)
        except ApplicationError as error:
            if self.owner and error.type == vino_hosts.SUPERSEDED:
                self.changed()
                return None
            await self.show_state("Stalled", error.message)
            if self.owner is None:
                raise
            await self.unless_changed(workflow.sleep(self.retry_seconds(), summary="Await a fix"))
            result = None
        if result is None:
            self.changed()
        return result

    async def _reconcile(self, request: VinoRequest) -> VinoResult | None:
        wanted = await run_activity(contracts.READ_VINO, request, "Read the Vino")
        self.begin_pass(wanted.generation, wanted.has_hosts)
        if wanted.problem:
            raise failure(wanted.problem.reason, wanted.problem.message)
        if wanted.spec is None:
            if wanted.has_hosts and not await self._remove_hosts():
                return None
            removed = await run_activity(
                contracts.DELETE_OBJECTS, self.target, "Delete the DaemonSet and ConfigMap"
            )
            await self.change_finalizers(remove=[VINO_FINALIZER, HOSTS_FINALIZER])
            return removed
        if wanted.has_hosts:
            return await self._serve_hosts(wanted, wanted.spec)
        if wanted.lacks_finalizer and not await self.change_finalizers(add=[VINO_FINALIZER]):
            return None
        # Without a Vino nothing is repaired: that would fight a later deploy or remove.
        if self.owner or self.applied is None:
            self.applied = await self._apply(wanted.spec)
        return await self._follow(self.applied, wanted.spec)

    async def _apply(self, spec: VinoSpec) -> ApplyResult:
        desired, part = ApplyInput(**dict(self.target), spec=spec), "ConfigMap"
        try:
            await self._apply_config_map(desired)
            part = "Daemonset"  # Upstream's spelling.
            applied = await run_activity(
                contracts.APPLY_DAEMON_SET, desired, f"Write DaemonSet {desired.path}"
            )
        except ApplicationError as error:
            message = f"Could not reconcile {part}: {error.message}"
            raise failure(error.type or "StepFailed", message) from None
        self.fields["ignoredFields"] = applied.ignored_fields or None
        return applied

    async def _apply_config_map(self, desired: ApplyInput) -> None:
        await run_activity(contracts.APPLY_CONFIG_MAP, desired, f"Write ConfigMap {desired.path}")
        reference = {"namespace": desired.namespace, "name": desired.name}
        self.fields |= {"configMapReady": True, "configMapRef": reference}

    async def _follow(self, applied: ApplyResult, spec: VinoSpec) -> VinoResult | None:
        rollout = await run_activity(contracts.INSPECT_ROLLOUT, self.target, "Look at the pods")
        if rollout.revision != applied.revision:
            if self.owner:
                return None
            raise failure("Superseded", f"DaemonSet {self.target.path} was changed or removed")
        self.fields |= {"desiredNodes": rollout.desired, "readyNodes": rollout.ready}
        if rollout.complete:
            self.first_seen = {}
            if spec.bmc_credentials and spec.nodes and patches.vino_refuses_hosts():
                raise failure("HostsNotServed", f"{rollout.message}, but {_NO_HOSTS}")
            await self.show_state("Ready", rollout.message)
            return self._result(applied, ready_nodes=rollout.ready)

        seconds = await self.show_waiting(
            applied.revision,
            rollout.message,
            part="Daemonset",
            blocked_by=rollout.blocked_by,
            timeout=spec.ready_timeout_seconds,
        )
        await self.unless_changed(_await_pods(self.target, rollout, seconds))
        return None

    async def _serve_hosts(self, wanted: ReadVinoResult, spec: VinoSpec) -> VinoResult | None:
        given = None if self.owner else spec
        request = HostsInput(**dict(self.target), generation=self.generation, spec=given)
        # A program's spec is recorded once, so that a later deploy or remove supersedes this run.
        if self.owner or self.applied is None:
            await self._apply_config_map(ApplyInput(**dict(self.target), spec=spec))
        await run_activity(vino_hosts.CHECK, request, "Check the spec, the templates and Metal3")
        both = [VINO_FINALIZER, HOSTS_FINALIZER]
        if wanted.lacks_finalizer and not await self.change_finalizers(add=both):
            return None
        status = await hosts.reconcile(request)
        builders, pods = status.builders, status.hosts.rollout
        self.applied = builders
        self.fields |= status.fields()
        if status.is_ready:
            await self.show_state("Ready", status.message)
            counts = {"ready_nodes": pods.ready, "hosts": status.hosts.created}
            return self._result(builders, status.warnings, **counts)

        reason = status.problem.reason if status.problem else pods.blocked_by
        seconds = await self.show_waiting(
            builders.revision,
            status.message,
            part="hosts",
            blocked_by=reason,
            timeout=spec.ready_timeout_seconds,
        )
        if status.problem:
            seconds = min(seconds, self.retry_seconds())
        if not pods.complete or (status.problem and not status.surplus.deleting):
            await self.unless_changed(_await_pods(builders.daemon_set, pods, seconds))
        else:
            await self.unless_changed(hosts.await_deletion(request, seconds))
        return None

    async def _remove_hosts(self) -> bool:
        """Returns whether they are gone."""
        request = HostsInput(**dict(self.target), removing=True)
        if (surplus := await hosts.remove(request)) is None:
            return True
        left = surplus.deleting + surplus.in_use
        self.fields |= {"desiredHosts": 0, "hosts": left, "hostsInUse": surplus.in_use}
        if surplus.in_use:
            raise failure(hosts.IN_USE, surplus.message)
        await self.show_state("Reconciling", surplus.message)
        await self.unless_changed(hosts.await_deletion(request, RETRY_SECONDS))
        return False

    def _result(
        self, applied: ApplyResult, warnings: Sequence[str] = (), **counts: int
    ) -> VinoResult:
        named = {"outcome": "Ready", "namespace": self.target.namespace, "name": self.target.name}
        facts = {
            "ignored_fields": applied.ignored_fields,
            "warnings": [*applied.warnings, *warnings],
        }
        return VinoResult.model_validate(named | facts | counts)


async def _await_pods(daemon_set: VinoTarget, seen: Rollout, seconds: float) -> None:
    await workflow.sleep(PACE_SECONDS)
    watch = AwaitRolloutInput(**dict(daemon_set), seen=seen, seconds=seconds)
    await run_activity(contracts.AWAIT_ROLLOUT, watch, "Wait for the pods")
