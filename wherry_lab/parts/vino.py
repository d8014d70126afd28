"""The nodes that examples/vino.yaml selects."""

from wherry_lab.api import Resource
from wherry_lab.part import Part
from wherry_lab.parts.kubelet import Kubelet

VINO = Resource("airship.airshipit.org/v1", "Vino", "vinoes")
DAEMON_SET = Resource("apps/v1", "DaemonSet", "daemonsets")
WORKERS = ("worker-1", "worker-2")


class VinoNodes(Part):
    name = "vino"
    stories = ("vino",)

    def start(self) -> None:
        for node in WORKERS:
            # A real kubelet still sets the beta label, and upstream's samples select by it.
            labels = {"node-type": "worker", "beta.kubernetes.io/os": "linux"}
            self.host.part(Kubelet).add_node(node, labels)
