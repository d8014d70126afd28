"""Deploying libvirt to the selected nodes, and removing it."""

from datetime import datetime

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from wherry.contracts import vino as contracts
from wherry.contracts.base import State
from wherry.contracts.vino import (
    ApplyInput,
    ApplyResult,
    AwaitRolloutInput,
    Rollout,
    RolloutMemo,
    VinoRequest,
    VinoResult,
    VinoTarget,
)
from wherry.resources.conditions import condition
from wherry.resources.objects import Object
from wherry.resources.vino import VINO_FINALIZER, VinoSpec
from workflows.common import patches
from workflows.common.activity import run_activity
from workflows.common.base import BaseWorkflow
from workflows.common.converging import ConvergingWorkflow
from workflows.common.failures import failure

_REASONS = {
    "Ready": "ReconciliationSucceeded",
    "Reconciling": "Progressing",
    "Stalled": "ReconciliationFailed",
}
# For causes whose end no watch announces, such as a full quota.
_RETRY_SECONDS = 300
# Bounds the history of a rollout over many nodes.
_PACE_SECONDS = 1
_MEMO = "rollout"
_NO_HOSTS = (
    "nodes and bmcCredentials ask for BareMetalHosts, which wherry does not make; "
    "remove bmcCredentials if libvirt alone will do"
)


@workflow.defn(name=contracts.DEPLOY_VINO.name)
class DeployVino(ConvergingWorkflow):
    """With a Vino, the run stays until that is ready or gone. Without one, a problem fails it."""

    def __init__(self) -> None:
        super().__init__()
        self.generation: int | None = None
        self.fields: Object = {}
        self.first_seen: dict[str, datetime] = {}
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
            await self._show("Stalled", error.message)
            if self.owner is None:
                raise
            await self.unless_changed(workflow.sleep(_RETRY_SECONDS, summary="Await a fix"))
            result = None
        if result is None:
            self.changed()
        return result

    async def _reconcile(self, request: VinoRequest) -> VinoResult | None:
        wanted = await run_activity(contracts.READ_VINO, request, "Read the Vino")
        self.generation = wanted.generation
        self.fields = dict.fromkeys(("configMapReady", "desiredNodes", "readyNodes"))
        if wanted.problem:
            raise failure(wanted.problem.reason, wanted.problem.message)
        if wanted.spec is None:
            removed = await run_activity(
                contracts.DELETE_OBJECTS, self.target, "Delete the DaemonSet and ConfigMap"
            )
            await self.change_finalizers(remove=[VINO_FINALIZER])
            return removed
        if wanted.lacks_finalizer and not await self.change_finalizers(add=[VINO_FINALIZER]):
            return None
        # Without a Vino nothing is repaired: that would fight a later deploy or remove.
        if self.owner or self.applied is None:
            self.applied = await self._apply(wanted.spec)
        return await self._follow(self.applied, wanted.spec)

    async def _apply(self, spec: VinoSpec) -> ApplyResult:
        desired, part = ApplyInput(**dict(self.target), spec=spec), "ConfigMap"
        try:
            await run_activity(
                contracts.APPLY_CONFIG_MAP, desired, f"Write ConfigMap {desired.path}"
            )
            reference = {"namespace": desired.namespace, "name": desired.name}
            self.fields |= {"configMapReady": True, "configMapRef": reference}
            part = "Daemonset"  # Upstream's spelling.
            applied = await run_activity(
                contracts.APPLY_DAEMON_SET, desired, f"Write DaemonSet {desired.path}"
            )
        except ApplicationError as error:
            message = f"Could not reconcile {part}: {error.message}"
            raise failure(error.type or "StepFailed", message) from None
        self.fields["ignoredFields"] = applied.ignored_fields or None
        return applied

    async def _follow(self, applied: ApplyResult, spec: VinoSpec) -> VinoResult | None:
        timeout = spec.ready_timeout_seconds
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
            await self._show("Ready", rollout.message)
            named = {"namespace": self.target.namespace, "name": self.target.name}
            facts = applied.model_dump(exclude={"revision"})
            return VinoResult(outcome="Ready", ready_nodes=rollout.ready, **named, **facts)

        since = self.first_seen.get(applied.revision, workflow.now())
        self.first_seen = {applied.revision: since}
        left = timeout - (workflow.now() - since).total_seconds()
        if rollout.blocked_by or left <= 0:
            late = "" if rollout.blocked_by else f"not ready after {timeout} s: "
            message = f"Could not reconcile Daemonset: {late}{rollout.message}"
            if self.owner is None:
                raise failure(rollout.blocked_by or "TimedOut", message)
            await self._show("Stalled", message)
        else:
            await self._show("Reconciling", rollout.message)
        await self.unless_changed(self._await(rollout, left if left > 0 else _RETRY_SECONDS))
        return None

    async def _await(self, seen: Rollout, seconds: float) -> None:
        await workflow.sleep(_PACE_SECONDS)
        watch = AwaitRolloutInput(**dict(self.target), seen=seen, seconds=seconds)
        await run_activity(contracts.AWAIT_ROLLOUT, watch, "Wait for the pods")

    async def _show(self, state: State, message: str) -> None:
        ready, reason = state == "Ready", _REASONS[state]
        pods = condition("DaemonSetReady", ready, reason, message)
        fields = self.fields | {
            # Upstream omits a boolean that is false.
            "daemonSetReady": ready or None,
            "conditions": [pods | {"observedGeneration": self.generation}],
        }
        await self.report(reason, message, fields, state=state, generation=self.generation)


@workflow.defn(name=contracts.REMOVE_VINO.name)
class RemoveVino(BaseWorkflow):
    """Removes what was deployed without a Vino. A Vino's own run does that when it is deleted."""

    @workflow.run
    async def run(self, target: VinoTarget) -> VinoResult:
        await self.report("Removing", f"removing {target.path}")
        result = await run_activity(
            contracts.DELETE_OBJECTS, target, "Delete the DaemonSet and ConfigMap"
        )
        await self.report("Removed", "; ".join(result.warnings) or "removed", state="Ready")
        return result
