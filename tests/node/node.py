"""A real node for a lab: containerd, a kubelet, a bridge for the pods, and CoreDNS."""

import json
import resource
from pathlib import Path

from tests.node import images, sandbox
from tests.node.sandbox import sh
from tests.support.waiting import eventually
from wherry_lab.base import LOOPBACK
from wherry_lab.kinds import NODE
from wherry_lab.objects import holds
from wherry_lab.pki import API_SERVICE, NAME_FOR_PODS
from wherry_lab.programs import install

COREDNS = "coredns 1.8.*"
# A kubelet refuses a loopback address as its own, unless that is its name.
NAME = LOOPBACK
_PODS, _GATEWAY, _BRIDGE = "10.244.0.0/24", "10.244.0.1", "pods0"
_SOCKET = Path("/run/containerd/containerd.sock")
_MORE_CONTROLLERS = "statefulset,endpointslice,persistentvolume-binder,root-ca-cert-publisher"


def join(lab):
    sandbox.require_inside()
    (folder := lab.directory / "node").mkdir()
    programs = Path(lab.config["programs"]["kubectl"]).parent
    client = f"--kubeconfig={lab.env['KUBECONFIG']}"

    def start(name, *command):
        lab.process(name).define(command).start()

    start(
        "more-controllers",
        *(programs / "kube-controller-manager", client, "--secure-port=0", "--leader-elect=false"),
        *(f"--controllers={_MORE_CONTROLLERS}", f"--root-ca-file={lab.directory}/pki/ca.crt"),
    )
    _route_pods_to_the_lab(lab)
    start("coredns", install(COREDNS) / "bin/coredns", "-conf", _corefile(lab, folder))
    start("containerd", "containerd", "--config", _containerd_config(folder))
    eventually(_SOCKET.exists)
    for archive in images.ARCHIVES.values():
        sh("ctr", "--namespace=k8s.io", "images", "import", archive)
    start(
        "kubelet",
        *(programs / "kubelet", client, f"--config={_kubelet_config(folder)}"),
        *(f"--hostname-override={NAME}", "--node-labels=kubevirt.io/schedulable=true"),
    )
    eventually(lambda: holds(lab.api.get(NODE, None, NAME), "Ready"))
    # No node controller runs to lift the taint of a new node.
    lab.api.patch(NODE, None, NAME, {"spec": {"taints": None}})


def _route_pods_to_the_lab(lab):
    """The lab's servers stay on loopback. Pods reach them at their gateway's address."""
    Path("/proc/sys/net/ipv4/conf/all/route_localnet").write_text("1")
    rule = ["iptables", "-t", "nat", "-A", "PREROUTING", "-j", "DNAT"]
    api_server = f"{LOOPBACK}:{lab.config['ports']['apiserver']}"
    sh(*rule, "-d", API_SERVICE, "-p", "tcp", "--to-destination", api_server)
    sh(*rule, "-d", _GATEWAY, "--to-destination", LOOPBACK)
    # And the lab's stand-ins look names up as a pod would.
    sandbox.replace_file(
        "/etc/resolv.conf", f"nameserver {LOOPBACK}\nsearch cluster.local\noptions ndots:5\n"
    )


def _corefile(lab, folder):
    (file := folder / "Corefile").write_text(f"""\
. {{
    bind {LOOPBACK}
    hosts /dev/null {NAME_FOR_PODS} {{
        {_GATEWAY} {NAME_FOR_PODS}
    }}
    kubernetes cluster.local {{
        kubeconfig {lab.env["KUBECONFIG"]} wherry-lab
    }}
}}
""")
    return file


def _containerd_config(folder):
    addresses = {"type": "host-local", "subnet": _PODS, "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": _BRIDGE, "isGateway": True, "ipam": addresses}
    network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}
    (folder / "pods.conflist").write_text(json.dumps(network))
    (file := folder / "containerd.toml").write_text(f"""\
version = 2
root = "{folder}/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{folder}" }}
sandbox_image = "{images.PAUSE}"
device_ownership_from_security_context = true
# Root in a container may have neither AppArmor nor the right to lower an OOM score.
disable_apparmor = true
restrict_oom_score_adj = true
""")
    return file


def _kubelet_config(folder):
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": LOOPBACK,
        # The lab's API server has no certificate to show, and only the sandbox reaches the port.
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "containerRuntimeEndpoint": f"unix://{_SOCKET}",
        "clusterDNS": [_GATEWAY],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "podLogsDir": str(folder / "logs"),
        "volumePluginDir": str(folder / "plugins"),
        # It is to take the machine as it finds it.
        "protectKernelDefaults": True,
        "makeIPTablesUtilChains": False,
        "failSwapOn": False,
        "oomScoreAdj": int(Path("/proc/self/oom_score_adj").read_text()),
        "maxOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi"},
    }
    (file := folder / "kubelet.yaml").write_text(json.dumps(config))
    return file
