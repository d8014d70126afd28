"""The contexts of the kubeconfig, read without the Kubernetes client, which is slow to import."""

import os
from pathlib import Path
from typing import Any

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def context_names() -> list[str]:
    return list(_contexts(_files()))


def default_namespace(context: str | None = None) -> str:
    from wherry.errors import Permanent

    files = _files()
    contexts = _contexts(files)
    if context and context not in contexts:
        raise Permanent("NoKubeconfig", f"the kubeconfig has no context named {context}")
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ
    if in_pod and _POD_NAMESPACE.exists():
        return _POD_NAMESPACE.read_text().strip()
    current = next((file["current-context"] for file in files if file.get("current-context")), "")
    return str(contexts.get(context or current, {}).get("namespace") or "default")


def _contexts(files: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """As in kubectl, the first file to define a name wins."""
    listed = (context for file in reversed(files) for context in file.get("contexts") or [])
    return {context["name"]: context.get("context") or {} for context in listed}


def _files() -> list[dict[str, Any]]:
    import yaml

    from wherry.errors import Permanent

    names = (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    files = []
    for path in (Path(name).expanduser() for name in names):
        try:
            file = yaml.safe_load(path.read_bytes()) if path.is_file() else None
        except yaml.YAMLError:
            raise Permanent("NoKubeconfig", f"the kubeconfig {path} is not valid YAML") from None
        if isinstance(file, dict):
            files.append(file)
    return files
