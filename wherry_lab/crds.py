"""Other projects' CRDs: the real ones where they are at hand, else ones that accept anything."""

from dataclasses import dataclass

import yaml

from wherry_lab.api import Api, Resource
from wherry_lab.base import Object, upstream_dir, wait_for
from wherry_lab.kinds import CRD
from wherry_lab.objects import holds


@dataclass(frozen=True)
class ForeignCrd:
    resource: Resource
    upstream: str | None = None
    """The real CRD's path below WHERRY_UPSTREAM_DIR."""
    status_subresource: bool = True
    short_names: tuple[str, ...] = ()

    def manifest(self) -> Object:
        root = upstream_dir()
        crd = self._minimal()
        if root and self.upstream:
            documents = yaml.load_all((root / self.upstream).read_text(), yaml.CSafeLoader)
            crd = next(filter(None, documents))
        for version in crd["spec"]["versions"] if self.status_subresource else []:
            # KubeVirt's operator adds it when it installs; the generated files lack it.
            version.setdefault("subresources", {})["status"] = {}
        return {"metadata": {"name": crd["metadata"]["name"]}, "spec": crd["spec"]}

    def _minimal(self) -> Object:
        resource = self.resource
        anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {
            "name": resource.api_version.rpartition("/")[2],
            "served": True,
            "storage": True,
            "schema": {"openAPIV3Schema": anything},
        }
        names = {"kind": resource.kind, "plural": resource.plural, "shortNames": self.short_names}
        return {
            "metadata": {"name": f"{resource.plural}.{resource.group}"},
            "spec": {
                "group": resource.group,
                "names": names,
                "scope": "Namespaced" if resource.namespaced else "Cluster",
                "versions": [version],
            },
        }


def install_crds(api: Api, manifests: list[Object]) -> None:
    names = [api.create(CRD, manifest)["metadata"]["name"] for manifest in manifests]
    wait_for(
        lambda: all(holds(api.get(CRD, None, name), "Established") for name in names),
        "the CRDs to be established",
    )
