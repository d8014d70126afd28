"""libvirt goes to two nodes and survives some accidents. Then the nodes get VMs with hosts."""

from collections.abc import Callable

from wherry_lab.base import Object, dig, wait_for
from wherry_lab.kinds import CONFIG_MAP, POD
from wherry_lab.objects import holds
from wherry_lab.parts.metal3 import BARE_METAL_HOST
from wherry_lab.parts.vino import DAEMON_SET, IP_POOL, RUNTIME_NAMESPACE, VINO, WORKERS
from wherry_lab.stage import Stage, manifest

_NAME = "libvirt"
_SPEC = {
    "nodeSelector": {"matchLabels": {"node-type": "worker"}},
    "configuration": {"cpuExclude": "0-1"},
}
_HOSTS = {
    "bmcCredentials": {"username": "admin", "password": "demo"},
    "networks": [
        {
            "name": "management",
            "subnet": "10.42.0.0/20",
            "staticAllocationStart": "10.42.0.10",
            "staticAllocationStop": "10.42.0.17",
            "dhcpAllocationStart": "10.42.4.0",
            "dhcpAllocationStop": "10.42.4.255",
        }
    ],
    "nodes": [
        {
            "name": "worker",
            "count": 2,
            "bootInterfaceName": "eth0",
            "networkInterfaces": [{"name": "eth0", "network": "management"}],
        }
    ],
}


def run(stage: Stage) -> None:
    _libvirt(stage)
    _hosts(stage)


def _libvirt(stage: Stage) -> None:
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


def _hosts(stage: Stage) -> None:
    lab, name = stage.lab, "rack"

    def follow(until: Callable[[Object], object]) -> Object:
        return stage.follow(VINO, name, lambda status: [status["message"]], until, 180)

    def hosts() -> list[Object]:
        return lab.api.list(BARE_METAL_HOST, RUNTIME_NAMESPACE)

    def addresses() -> list[str]:
        pools = lab.api.list(IP_POOL, RUNTIME_NAMESPACE)
        return [one["ip"] for pool in pools for one in pool["spec"]["allocatedIPs"]]

    stage.say("Now two VMs on each node, each with a BareMetalHost for Metal3.")
    lab.kubelet.misbehave(WORKERS[1], "slow")
    stage.apply(manifest(VINO, name, _SPEC | _HOSTS))
    follow(lambda vino: vino["status"].get("hosts") == 2)
    stage.say("Half of the hosts exist. Killing the worker with SIGKILL, and starting another.")
    lab.kill("worker")
    lab.kubelet.misbehave(WORKERS[1], None)
    vino = follow(lambda vino: holds(vino, "Ready"))
    wait_for(lambda: all("status" in host for host in hosts()), "Metal3 to register the hosts")
    stage.kubectl("get", "baremetalhosts", "-n", RUNTIME_NAMESPACE)
    states = [host["status"]["provisioning"]["state"] for host in hosts()]
    stage.check(states == ["available"] * 4, "Metal3 found a domain with each host's MAC")
    expected = [f"10.42.0.{last}" for last in range(10, 16)]
    stage.check(addresses() == expected, "two bridges and four VMs have one address each")
    stage.check(holds(vino, "PoolNearlyFull"), "status warns that a third node would not fit")

    stage.say("A cluster takes one host, and then somebody deletes the Vino:")
    used = hosts()[0]["metadata"]["name"]
    patch = ("patch", "baremetalhost", used, "-n", RUNTIME_NAMESPACE, "--type=merge", "-p")
    stage.kubectl(*patch, '{"spec":{"consumerRef":{"kind":"Metal3Machine","name":"cp-0"}}}')
    stage.kubectl("delete", "vino", name, "--wait=false")
    follow(lambda vino: holds(vino, "Stalled") and len(hosts()) == 1)
    has_bmc = lab.api.get(DAEMON_SET, RUNTIME_NAMESPACE, f"default-{name}")
    stage.check(has_bmc and hosts()[0]["metadata"]["name"] == used, "that host and its BMC stay")

    stage.say("The cluster releases the host:")
    stage.kubectl(*patch, '{"spec":{"consumerRef":null}}')
    wait_for(lambda: not lab.api.get(VINO, "default", name), "the Vino to go", 180)
    harm = [what for _, what in lab.host.timeline() if what.startswith("harm")]
    stage.check(not (hosts() or addresses() or harm), "the hosts went first, and then the rest")
