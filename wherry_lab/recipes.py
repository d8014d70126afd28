"""The command line of each real server, and the files that those need."""

import json
from pathlib import Path

from wherry_lab.base import LOOPBACK, Object
from wherry_lab.pki import Identity

PORTS = ("etcd", "etcd-peer", "apiserver", "temporal", "temporal-ui", "temporal-http", "control")

# Without the node lifecycle controller, nodes that have no kubelet stay as they are told.
_CONTROLLERS = (
    "garbagecollector,namespace,serviceaccount,daemonset,deployment,replicaset,disruption,"
    "podgc,pvc-protection,resourcequota,clusterrole-aggregation,job"
)


def write_kubeconfig(path: Path, server: str, ca: Path, token: str) -> Path:
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "wherry-lab",
        "contexts": [{"name": "wherry-lab", "context": {"cluster": "lab", "user": "lab"}}],
        "clusters": [
            {"name": "lab", "cluster": {"server": server, "certificate-authority": str(ca)}}
        ],
        "users": [{"name": "lab", "user": {"token": token}}],
    }
    path.write_text(json.dumps(config))
    path.chmod(0o600)
    return path


def server_commands(directory: Path, config: Object) -> dict[str, list[object]]:
    ports, programs, pki = config["ports"], config["programs"], directory / "pki"
    ca = Identity.at(pki, "ca").issue(None)
    server = Identity.at(pki, "server").issue(ca)
    accounts = Identity.at(pki, "accounts").issue(None)
    (pki / "tokens.csv").write_text(f"{config['token']},admin,admin,system:masters\n")
    address = f"https://{LOOPBACK}:{ports['apiserver']}"
    kubeconfig = write_kubeconfig(directory / "kubeconfig", address, ca.cert, config["token"])
    etcd, peer = (f"http://{LOOPBACK}:{ports[name]}" for name in ("etcd", "etcd-peer"))
    client = [f"--kubeconfig={kubeconfig}", "--secure-port=0", "--leader-elect=false"]
    return {
        "etcd": [
            programs["etcd"],
            f"--data-dir={directory / 'etcd'}",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--election-timeout=500",
            # The lab's processes get killed; its machine does not.
            "--unsafe-no-fsync",
        ],
        "apiserver": [
            programs["kube-apiserver"],
            f"--etcd-servers={etcd}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={ports['apiserver']}",
            f"--tls-cert-file={server.cert}",
            f"--tls-private-key-file={server.key}",
            f"--token-auth-file={pki / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={accounts.cert}",
            f"--service-account-signing-key-file={accounts.key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--endpoint-reconciler-type=none",
            "--allow-privileged",
            "--feature-gates=ImageVolume=true",
            "--kubelet-preferred-address-types=InternalIP",
            "--enable-priority-and-fairness=false",
        ],
        "controller-manager": [
            programs["kube-controller-manager"],
            *client,
            f"--controllers={_CONTROLLERS}",
            "--kube-api-qps=200",
            "--kube-api-burst=200",
        ],
        "scheduler": [programs["kube-scheduler"], *client],
        "temporal": [
            programs["temporal"],
            *("server", "start-dev", "--log-level=error"),
            f"--db-filename={directory / 'temporal.db'}",
            f"--ip={LOOPBACK}",
            f"--port={ports['temporal']}",
            f"--ui-port={ports['temporal-ui']}",
            f"--http-port={ports['temporal-http']}",
            # Together these more than double its throughput.
            "--sqlite-pragma=journal_mode=WAL",
            "--sqlite-pragma=synchronous=NORMAL",
        ],
    }
