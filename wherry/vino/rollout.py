"""Whether a DaemonSet's current pods are available everywhere, and if not, where and why."""

from collections.abc import Iterable
from functools import partial

from wherry.contracts.vino import NO_MATCHING_NODES, Rollout
from wherry.kube.client import Kube
from wherry.kube.events import latest_event
from wherry.resources.conditions import find_condition
from wherry.resources.external import NODE, POD
from wherry.resources.objects import Object, annotations, dig, is_deleting, labels

_NAMED = 5
_LONGEST_CAUSE = 300
# The DaemonSet controller stamps each pod with the template generation that it came from.
_TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"
_POD_GENERATION = "pod-template-generation"
_POD_HASH = "controller-revision-hash"


def revision(daemon_set: Object) -> str:
    return f"{daemon_set['metadata']['uid']}/{daemon_set['metadata']['generation']}"


def _count(daemon_set: Object, counter: str) -> int:
    return int(dig(daemon_set, "status", counter, default=0))


def _selector(wanted: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted(wanted.items()))


def no_match(wanted: dict[str, str]) -> str:
    return f"no node matches the selector {_selector(wanted) or '(any)'}; label one or change it"


def pod_selector(daemon_set: Object) -> str:
    return _selector(dig(daemon_set, "spec", "selector", "matchLabels", default={}))


async def inspect(kube: Kube, daemon_set: Object) -> Rollout:
    metadata = daemon_set["metadata"]
    count = partial(_count, daemon_set)
    desired, updated = count("desiredNumberScheduled"), count("updatedNumberScheduled")

    def rollout(message: str, **facts: object) -> Rollout:
        known = {"revision": revision(daemon_set), "desired": desired, "message": message}
        return Rollout.model_validate(known | facts)

    if is_deleting(daemon_set):
        return rollout("waiting for the old DaemonSet to go")
    if count("observedGeneration") < metadata["generation"]:
        return rollout("waiting for Kubernetes to start the rollout")

    wanted = dig(daemon_set, "spec", "template", "spec", "nodeSelector", default={})
    matching = await kube.list(NODE, labels=_selector(wanted))
    nodes = {node["metadata"]["name"]: node for node in matching}
    if not nodes:
        return rollout(no_match(wanted), blocked_by=NO_MATCHING_NODES)
    selected = await kube.list(POD, metadata["namespace"], labels=pod_selector(daemon_set))
    pods = _owned(selected, daemon_set)
    bare = sorted(nodes.keys() - {_node_of(pod) for pod in pods})
    excluded = {name: why for name in bare if (why := exclusion(nodes[name], daemon_set))}
    left_out = some(f"{name} is left out by {why}" for name, why in excluded.items())
    if len(excluded) == len(nodes):
        return rollout(f"no selected node may run the pod: {left_out}", blocked_by="NoUsableNodes")
    if desired and updated == count("numberAvailable") == desired:
        message = f"{desired} of {desired} nodes ready" + (f"; {left_out}" if left_out else "")
        return rollout(message, ready=desired, complete=True)

    old = _outdated(pods, daemon_set)
    troubles = {_place(pod): _pod_problem(pod) for pod in pods}
    ready = sum(1 for pod in pods if pod not in old and not troubles[_place(pod)])
    ready = min(ready, count("numberAvailable"))
    if old and dig(daemon_set, "spec", "updateStrategy", "type") == "OnDelete":
        message = "the update strategy is OnDelete, so delete these pods to update them: "
        return rollout(message + some(sorted(map(_place, old))), ready=ready, blocked_by="OnDelete")

    causes = sorted(f"{place} {problem}" for place, problem in troubles.items() if problem)
    if waiting := [name for name in bare if name not in excluded]:
        refusal = await _refusal(kube, daemon_set)
        causes += [f"{name} has no pod{refusal}" for name in waiting]
    causes += sorted(f"{_place(p)} awaits its update" for p in old if not troubles[_place(p)])
    detail = some(causes) or "the pods do not count as available yet"
    return rollout(f"{ready} of {desired} nodes ready: {detail}", ready=ready)


def some(items: Iterable[str]) -> str:
    listed = list(items)
    more = [f"and {len(listed) - _NAMED} more"] if len(listed) > _NAMED else []
    return "; ".join(listed[:_NAMED] + more)


def _place(pod: Object) -> str:
    return f"pod {pod['metadata']['name']} on {_node_of(pod)}"


def _node_of(pod: Object) -> str:
    if name := dig(pod, "spec", "nodeName"):
        return str(name)
    # Until it is scheduled, a DaemonSet's pod names its node in its affinity.
    terms = dig(required_affinity(pod), "nodeSelectorTerms", default=[])
    names = (rule["values"][0] for term in terms for rule in term.get("matchFields", []))
    return str(next(names, "no node"))


def required_affinity(pod: Object) -> Object:
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    return dict(dig(pod, "spec", "affinity", "nodeAffinity", required, default={}))


def exclusion(node: Object, daemon_set: Object) -> str | None:
    """The taint that keeps the pod off a selected node."""
    tolerations = dig(daemon_set, "spec", "template", "spec", "tolerations", default=[])

    def tolerated(taint: Object) -> bool:
        return any(
            toleration.get("key") in (None, taint["key"])
            and toleration.get("effect") in (None, taint["effect"])
            and (
                toleration.get("operator") == "Exists"
                or toleration.get("value") == taint.get("value")
            )
            for toleration in tolerations
        )

    for taint in dig(node, "spec", "taints", default=[]):
        # The DaemonSet controller itself tolerates cordons and pressure.
        implied = taint["key"].startswith("node.kubernetes.io/") and taint["key"].endswith(
            ("unschedulable", "-pressure")
        )
        if taint["effect"] != "PreferNoSchedule" and not implied and not tolerated(taint):
            return f"its taint {taint['key']}"
    return None


def _outdated(pods: list[Object], daemon_set: Object) -> list[Object]:
    if _count(daemon_set, "updatedNumberScheduled") >= _count(daemon_set, "currentNumberScheduled"):
        return []
    current = annotations(daemon_set).get(_TEMPLATE_GENERATION)
    fresh = {labels(p).get(_POD_HASH) for p in pods if labels(p).get(_POD_GENERATION) == current}
    return [pod for pod in pods if labels(pod).get(_POD_HASH) not in fresh]


def ready_pods(pods: list[Object], daemon_set: Object) -> list[Object]:
    """Those of the DaemonSet's current template."""
    if _count(daemon_set, "observedGeneration") < daemon_set["metadata"]["generation"]:
        return []
    own = _owned(pods, daemon_set)
    old = _outdated(own, daemon_set)
    return [pod for pod in own if pod not in old and not _pod_problem(pod)]


def _owned(pods: list[Object], daemon_set: Object) -> list[Object]:
    uid = daemon_set["metadata"]["uid"]
    return [p for p in pods if uid in (o["uid"] for o in p["metadata"].get("ownerReferences", []))]


def _pod_problem(pod: Object) -> str | None:
    if is_deleting(pod):
        return "is terminating"
    if find_condition(pod, "Ready").get("status") == "True":
        return None
    scheduled = find_condition(pod, "PodScheduled")
    if scheduled.get("status") == "False":
        return f"cannot be scheduled ({_cause(scheduled)})"
    status = pod.get("status") or {}
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        if not container["ready"]:
            state = dig(container, "state", "waiting") or dig(container, "state", "terminated")
            cause = _cause(state) if state else "running, but not ready"
            if code := dig(container, "lastState", "terminated", "exitCode"):
                cause += f"; last exit code {code}"
            return f"is not ready (container {container['name']}: {cause})"
    return f"is not ready ({_cause(status) or status.get('phase', 'Pending')})"


def _cause(state: Object) -> str:
    return ": ".join(filter(None, (state.get("reason"), state.get("message"))))[:_LONGEST_CAUSE]


async def _refusal(kube: Kube, daemon_set: Object) -> str:
    """Admission's objection to the pods, as from Pod Security, shows only in an Event."""
    _, message = await latest_event(kube, daemon_set, "reason=FailedCreate")
    return message and f" ({message.rpartition('is forbidden: ')[2][:_LONGEST_CAUSE]})"
