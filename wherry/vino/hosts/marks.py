"""The names of a Vino's objects in the runtime namespace, and the marks that make them its own.

No owner reference can cross namespaces. The marks follow from the Vino's name and not from its UID,
so a Vino that is restored from a backup finds its hosts again.
"""

from dataclasses import dataclass

from wherry.contracts.vino import VinoTarget
from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.resources.objects import OWNER_LABEL, Object, annotations, dig, finalizers, labels
from wherry.resources.vino import (
    BUILDER_LABEL,
    CR_NAME_LABEL,
    CR_NAMESPACE_LABEL,
    DAEMON_SET,
    HOLDER_ANNOTATION,
    HOSTS_FINALIZER,
)
from wherry.util.names import digest
from wherry.vino.template import VinoSettings


@dataclass(frozen=True)
class Marks:
    target: VinoTarget
    namespace: str
    """The runtime namespace."""

    @classmethod
    def of(cls, target: VinoTarget) -> "Marks":
        return cls(target, VinoSettings().vino_namespace)

    @property
    def holder(self) -> str:
        return f"{'Vino' if self.target.owner else 'workflow'} {self.target.path}"

    @property
    def prefix(self) -> str:
        """The DaemonSet's name, with which the names of all hosts and Secrets begin."""
        return f"{self.target.namespace}-{self.target.name}"

    @property
    def selector(self) -> dict[str, str]:
        """Upstream's labels of the builders."""
        return {CR_NAME_LABEL: self.target.name, CR_NAMESPACE_LABEL: self.target.namespace}

    @property
    def node_selector(self) -> dict[str, str]:
        """Not the Vino's own, or removing a node's label would take the BMCs from its hosts."""
        return {BUILDER_LABEL: digest(self.holder)}

    def selects(self, node: Object) -> bool:
        return self.node_selector.items() <= labels(node).items()

    def is_on(self, obj: Object) -> bool:
        return labels(obj).get(OWNER_LABEL) == digest(self.holder)

    def put_on(self, obj: Object) -> None:
        obj["metadata"]["labels"] = labels(obj) | self.selector | {OWNER_LABEL: digest(self.holder)}

    def may_adopt(self, obj: Object) -> bool:
        """Upstream marks nothing, and makes nothing without a Vino."""
        return self.target.owner is not None and OWNER_LABEL not in labels(obj)

    def holds(self, node: Object) -> bool:
        return annotations(node).get(HOLDER_ANNOTATION) == self.holder

    def has_daemon_set(self, daemon_set: Object) -> bool:
        selected = dig(daemon_set, "spec", "selector", "matchLabels", default={})
        upstreams = self.may_adopt(daemon_set) and self.selector.items() <= selected.items()
        return upstreams or self.is_on(daemon_set)

    def refusal(self, obj: Object) -> Permanent:
        named = f"{obj['kind']} {self.namespace}/{obj['metadata']['name']}"
        return Permanent("NameTaken", f"{named} belongs to something else and was left alone")


async def has_hosts(kube: Kube, target: VinoTarget, vino: Object) -> bool:
    """Whether a Vino asks for BareMetalHosts, or has had some. It needs no right on Metal3."""
    has_credentials = dig(vino, "spec", "bmcCredentials") is not None
    if HOSTS_FINALIZER in finalizers(vino) or (has_credentials and dig(vino, "spec", "nodes")):
        return True
    marks = Marks.of(target)
    found = await kube.get(DAEMON_SET, marks.namespace, marks.prefix)
    if found is None:
        return False
    return marks.has_daemon_set(found) if has_credentials else marks.is_on(found)
