"""The activities that give a Vino its BareMetalHosts, and take them away."""

from wherry.contracts.base import ActivityDef, Failure
from wherry.contracts.vino import ApplyResult, Rollout, VinoTarget
from wherry.resources.models import Model
from wherry.resources.vino import PoolUsage, VinoSpec

SUPERSEDED = "Superseded"


class HostsInput(VinoTarget):
    """Says what the pass is for. An activity fails as SUPERSEDED if that is no longer wanted."""

    generation: int | None = None
    spec: VinoSpec | None = None
    """Only without an owner. An owner's spec is read by each activity."""
    removing: bool = False


class AwaitDeletionInput(HostsInput):
    seconds: float


class Surplus(Model):
    """The hosts that are no longer wanted, but still exist."""

    deleting: int = 0
    in_use: int = 0
    message: str = ""


class Allocation(Model):
    pools: list[PoolUsage] = []
    warnings: list[str] = []
    problem: Failure | None = None
    """Names the nodes that could not be served."""


class Builders(ApplyResult):
    daemon_set: VinoTarget


class Hosts(Model):
    rollout: Rollout
    desired: int = 0
    created: int = 0
    in_use: int = 0
    restarting: str | None = None
    """A node whose builder has yet to read the current annotation."""
    problem: Failure | None = None
    left_over: int = 0
    """Hosts that upstream made for this Vino, and failed to delete when it shrank."""


CHECK = ActivityDef("CheckVinoHosts", HostsInput, type(None), local_first=True)
APPLY_CREDENTIALS = ActivityDef("ApplyVinoCredentials", HostsInput, type(None), local_first=True)
ALLOCATE = ActivityDef("AllocateVinoAddresses", HostsInput, Allocation, local_first=True)
ANNOTATE_NODES = ActivityDef("AnnotateVinoNodes", HostsInput, type(None), local_first=True)
APPLY_BUILDERS = ActivityDef("ApplyVinoBuilders", HostsInput, Builders, local_first=True)
APPLY_HOSTS = ActivityDef("ApplyVinoHosts", HostsInput, Hosts, local_first=True)

BEGIN_REMOVAL = ActivityDef("BeginVinoRemoval", HostsInput, bool, local_first=True)
DELETE_HOSTS = ActivityDef("DeleteVinoHosts", HostsInput, Surplus, local_first=True)
AWAIT_DELETION = ActivityDef("AwaitVinoHostDeletion", AwaitDeletionInput, type(None))
RELEASE = ActivityDef("ReleaseVinoHosts", HostsInput, type(None), local_first=True)
