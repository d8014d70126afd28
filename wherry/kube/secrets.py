"""Reading Secrets, and the rule on references that cross namespaces."""

import base64
from dataclasses import dataclass, field

from wherry.errors import Permanent, Transient
from wherry.kube.client import Kube
from wherry.resources.external import SECRET
from wherry.resources.models import SecretRef
from wherry.resources.objects import Object
from wherry.settings import Settings


class SecretMissing(Transient):
    """Transient, because manifests may be applied in any order."""


@dataclass(frozen=True)
class Credentials:
    origin: str
    values: dict[str, str] = field(repr=False)

    def require(self, key: str) -> str:
        if not self.values.get(key):
            raise Transient("BadSecret", f"{self.origin} has no key {key!r}; add it")
        return self.values[key]


def check_reference(settings: Settings, what: str, target: str, referrer: str | None) -> None:
    """Refuse to use `what` in namespace `target` for an object in namespace `referrer`.

    Only an administrator can make a cluster-scoped object, so those (None) may refer anywhere.
    """
    if referrer not in (None, target) and not settings.shared_namespaces & {target, "*"}:
        raise Permanent(
            "CrossNamespaceReference",
            f"{what} is outside namespace {referrer}; move it there, "
            f"or have the operator add {target} to WHERRY_SHARED_NAMESPACES",
        )


def decode(secret: Object) -> dict[str, str]:
    data = secret.get("data") or {}
    return {key: base64.b64decode(value).decode(errors="replace") for key, value in data.items()}


def encode(values: dict[str, str]) -> dict[str, str]:
    return {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}


async def read_credentials(
    kube: Kube, settings: Settings, ref: SecretRef, referrer: str | None
) -> Credentials:
    namespace = ref.namespace or referrer or settings.system_namespace
    origin = f"Secret {namespace}/{ref.name}"
    check_reference(settings, origin, namespace, referrer)
    secret = await kube.get(SECRET, namespace, ref.name)
    if secret is None:
        raise SecretMissing("SecretNotFound", f"{origin} does not exist; create it")
    return Credentials(origin, decode(secret))
