"""The chart's service accounts, under which the lab's worker and starter run."""

import json
from pathlib import Path

from wherry_lab.api import Api, Resource
from wherry_lab.base import Object
from wherry_lab.kinds import NAMESPACE, SERVICE_ACCOUNT

SYSTEM_NAMESPACE = "wherry-system"
_TOKEN_SECONDS = 365 * 86400


def kubeconfig(directory: Path, account: str) -> Path:
    return directory / "pki" / f"{account}.kubeconfig"


def install(api: Api, manifests: list[Object], directory: Path) -> None:
    """Create the accounts, roles and policies, and write a kubeconfig for each account."""
    api.apply(NAMESPACE, {"metadata": {"name": SYSTEM_NAMESPACE}})
    for manifest in manifests:
        kind, name = manifest["kind"], manifest["metadata"]["name"]
        plural = f"{kind.lower()}s".replace("policys", "policies")
        resource = Resource(manifest["apiVersion"], kind, plural)
        api.create(resource, manifest)
        if kind == "ServiceAccount":
            account = {"namespace": SYSTEM_NAMESPACE, "name": name}
            write_kubeconfig_of(api, account, directory, kubeconfig(directory, name))


def write_kubeconfig_of(api: Api, account: Object, directory: Path, file: Path) -> None:
    """The kubeconfig of the lab in `directory`, with a token of that service account."""
    path = SERVICE_ACCOUNT.path(account["namespace"], account["name"])
    issued = api.call("POST", f"{path}/token", {"spec": {"expirationSeconds": _TOKEN_SECONDS}})
    config = json.loads((directory / "kubeconfig").read_text())
    config["users"][0]["user"]["token"] = issued["status"]["token"]
    file.touch(mode=0o600)
    file.write_text(json.dumps(config))
