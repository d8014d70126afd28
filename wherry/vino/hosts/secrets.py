"""The Secrets of a Vino: one for its builders, and two for each host."""

from collections.abc import Collection
from dataclasses import dataclass, field
from secrets import token_urlsafe

from wherry.contracts.vino_hosts import HostsInput
from wherry.errors import Permanent, Transient
from wherry.kube.client import Kube
from wherry.kube.secrets import decode, encode, read_credentials
from wherry.resources.external import SECRET
from wherry.resources.models import SecretRef
from wherry.resources.objects import Object, dig
from wherry.resources.vino import BARE_METAL_HOST, VinoSpec
from wherry.settings import Settings
from wherry.vino.hosts.marks import Marks

LOGIN = ("username", "password")


def credentials_name(host: str) -> str:
    return f"{host}-credentials"


def network_data_name(host: str) -> str:
    return f"{host}-network-data"


def builders_name(marks: Marks) -> str:
    return f"{marks.prefix}-builders"


@dataclass(frozen=True)
class BuilderSecret:
    login: dict[str, str] = field(repr=False)
    vnc_password: str = field(repr=False)
    """Not the BMC's password, as upstream has it: whoever may read Nodes can read this one."""
    revision: str
    """Changes with the login, and can restart the pods without telling anything about it."""


async def read_keys(
    kube: Kube, settings: Settings, ref: SecretRef, referrer: str, keys: Collection[str]
) -> dict[str, str]:
    """What is missing stalls the Vino. Retrying here would keep the run from seeing an edit."""
    try:
        found = await read_credentials(kube, settings, ref, referrer)
        return {key: found.require(key) for key in keys}
    except Transient as error:
        if error.reason not in ("SecretNotFound", "BadSecret"):
            raise
        raise Permanent(error.reason, error.message) from None


async def wanted_login(
    kube: Kube, settings: Settings, request: HostsInput, spec: VinoSpec
) -> dict[str, str]:
    given = spec.bmc_credentials
    if given and given.secret_ref and not (given.username or given.password):
        return await read_keys(kube, settings, given.secret_ref, request.namespace, LOGIN)
    if given and given.username and given.password and not given.secret_ref:
        return {"username": given.username, "password": given.password}
    choices = "either secretRef, or username and password"
    if request.owner is None:
        choices = "secretRef alone, because no password is sent through Temporal"
    raise Permanent("InvalidSpec", f"spec.bmcCredentials needs {choices}")


async def apply_builder_secret(kube: Kube, marks: Marks, login: dict[str, str]) -> None:
    def edit(secret: Object) -> None:
        if "uid" in secret["metadata"] and not marks.is_on(secret):
            raise marks.refusal(secret)
        marks.put_on(secret)
        # VNC uses no more than eight characters.
        data = {"vncPassword": token_urlsafe(6)} | decode(secret)
        if "revision" not in data or not login.items() <= data.items():
            data |= login | {"revision": token_urlsafe(6)}
        secret.update(type="Opaque", data=encode(data))

    await kube.ensure(SECRET, marks.namespace, builders_name(marks), edit)


async def read_builder_secret(kube: Kube, marks: Marks) -> BuilderSecret:
    secret = await kube.get(SECRET, marks.namespace, builders_name(marks))
    data = decode(secret) if secret and marks.is_on(secret) else {}
    if not data.keys() >= {*LOGIN, "vncPassword", "revision"}:
        named = f"Secret {marks.namespace}/{builders_name(marks)}"
        raise Permanent("SecretNotFound", f"{named} was deleted or edited, and will be restored")
    return BuilderSecret({key: data[key] for key in LOGIN}, data["vncPassword"], data["revision"])


def is_upstreams(secret: Object, marks: Marks, keys: Collection[str]) -> bool:
    """Known by its shape. Metal3 may have made the host its owner."""
    owners = {one["kind"] for one in dig(secret, "metadata", "ownerReferences", default=[])}
    same_keys = set(secret.get("data") or {}) == set(keys)
    return marks.may_adopt(secret) and same_keys and owners <= {BARE_METAL_HOST.kind}


async def apply_host_secret(kube: Kube, marks: Marks, name: str, data: dict[str, str]) -> None:
    """Keeps the label, the owner reference and the finalizer that Metal3 adds."""

    def edit(secret: Object) -> None:
        exists = "uid" in secret["metadata"]
        if exists and not (marks.is_on(secret) or is_upstreams(secret, marks, data)):
            raise marks.refusal(secret)
        marks.put_on(secret)
        secret.update(type="Opaque", data=encode(data))

    await kube.ensure(SECRET, marks.namespace, name, edit)


async def update_login(kube: Kube, marks: Marks, host: str, login: dict[str, str]) -> None:
    """Creates nothing, because the host may be gone by now."""

    def edit(secret: Object) -> None:
        if marks.is_on(secret) or is_upstreams(secret, marks, LOGIN):
            secret["data"] = encode(login)

    await kube.change(SECRET, marks.namespace, credentials_name(host), edit)


async def delete_if_ours(kube: Kube, marks: Marks, name: str) -> None:
    secret = await kube.get(SECRET, marks.namespace, name)
    if secret and marks.is_on(secret):
        await kube.delete(SECRET, secret)
