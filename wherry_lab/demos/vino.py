"""libvirt goes to two nodes, one of which cannot pull its image; then things are broken."""

from collections.abc import Callable

from wherry_lab.base import Object, dig, wait_for
from wherry_lab.kinds import CONFIG_MAP, POD
from wherry_lab.parts.vino import DAEMON_SET, VINO, WORKERS
from wherry_lab.stage import Stage, manifest

_NAME = "libvirt"
_SPEC = {
    "nodeSelector": {"matchLabels": {"node-type": "worker"}},
    "configuration": {"cpuExclude": "0-1"},
}


def run(stage: Stage) -> None:
    lab, said = stage.lab, [""]

    # Not the stage's, which shows a line once: here the same messages come round again.
    def follow(until: Callable[[Object], object]) -> Object:
        def look() -> Object | None:
            status: Object = dig(lab.api.get(VINO, "default", _NAME), "status", default={})
            if status.get("message", "") != said[-1]:
                said.append(status["message"])
                stage.show(said[-1])
            return status if status and until(status) else None

        return wait_for(look, "the Vino's status", 180)

    def pods() -> dict[str, str]:
        found = lab.api.list(POD, "default", labelSelector=f"vino-id={_NAME}")
        return {pod["metadata"]["uid"]: dig(pod, "spec", "nodeName", default="") for pod in found}

    stage.say(f"Deploy libvirt to two nodes. {WORKERS[1]} cannot pull the image.")
    lab.kubelet.misbehave(WORKERS[1], "pull")
    stage.apply(manifest(VINO, _NAME, _SPEC))
    status = follow(lambda s: s.get("readyNodes") == 1 and "ImagePullBackOff" in s["message"])
    stage.check(WORKERS[1] in status["message"], "status names the node, the pod and the cause")

    stage.say("Killing the worker with SIGKILL, starting another, and mending the node.")
    lab.kill("worker")
    lab.kubelet.misbehave(WORKERS[1], None)
    follow(lambda s: s.get("daemonSetReady"))
    stage.kubectl("get", "vinoes")
    first = pods()
    stage.check(sorted(first.values()) == list(WORKERS), "each node runs one pod")

    stage.say("An edit reaches the running pods:")
    edit = '{"spec":{"configuration":{"cpuExclude":"0-3"}}}'
    stage.kubectl("patch", "vino", _NAME, "--type=merge", "-p", edit)
    follow(lambda s: s.get("daemonSetReady") and s["observedGeneration"] == 2)
    stage.check(not first.keys() & pods().keys(), "Ready came only after every pod was replaced")

    stage.say("Somebody deletes the DaemonSet:")
    second = pods()
    stage.kubectl("delete", "daemonset", _NAME)
    follow(lambda s: s.get("daemonSetReady") and len(pods()) == len(pods().keys() - second) == 2)
    stage.check(lab.api.get(DAEMON_SET, "default", _NAME), "it is back")

    stage.say("Remove it all:")
    stage.kubectl("delete", "vino", _NAME, "--timeout=120s")
    left = [kind for kind in (DAEMON_SET, CONFIG_MAP) if lab.api.get(kind, "default", _NAME)]
    stage.check(not left, "the DaemonSet and the ConfigMap are gone")
