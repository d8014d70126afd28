"""How long a cutover would keep the VM off, going by what was measured. Pure."""

from datetime import datetime

from wherry.resources.conditions import find_condition
from wherry.resources.objects import Object


def last_pass_seconds(fixed: float, copying: float, changes_of: float) -> float:
    """From a pass that took `copying` seconds for the changes of `changes_of` seconds, and `fixed`
    seconds for all else, its snapshot's removal included.

    Before a cutover, each pass copies what was written during the one before. Their time t settles
    where t = fixed + t * copying / changes_of. If there is no such t, this pass is the best guess.
    """
    share = copying / changes_of if changes_of > 0 else 1
    return min(fixed / (1 - share), fixed + copying) if share < 1 else fixed + copying


def handover_seconds(transfer_pod: Object) -> float:
    """The volumes must leave the pod's node and reach the VM's. Each is taken to last as long as
    they took to reach the pod, which a kubelet reports from Kubernetes 1.29 on."""
    times = [
        find_condition(transfer_pod, name).get("lastTransitionTime")
        for name in ("PodScheduled", "PodReadyToStartContainers")
    ]
    if not (times[0] and times[1]):
        return 0
    attaching = datetime.fromisoformat(times[1]) - datetime.fromisoformat(times[0])
    return 2 * max(0, attaching.total_seconds())
