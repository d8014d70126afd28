"""Every place where a run takes another path than the first release's runs did.

Each function is true in a new run, and false while a history that lacks the change is replayed.
The code behind a false answer exists only for those histories, and can go when none is open.
"""

from temporalio import workflow


def import_confirms_target() -> bool:
    """An import looks at both VMs before it reports success, and tidies the source afterwards."""
    return workflow.patched("confirm-target")


def import_queues_for_each_copy() -> bool:
    """An import whose copy went stale waits for an export slot again."""
    return workflow.patched("slot-for-each-copy")


def machine_is_handed_over() -> bool:
    """No cancel destroys a VM once CreateMachine has begun to describe it to its caller."""
    return workflow.patched("hand-over")


def transfer_outlasts_deadline() -> bool:
    """A migration's deadline only warns of a transfer that is risky to stop."""
    return workflow.patched("outlast-deadline")


def evacuation_resumes_migration() -> bool:
    """An evacuation starts a migration again that someone has terminated."""
    return workflow.patched("resume-move")


def child_ids_are_shortened() -> bool:
    """An evacuation's migrations get ids that a SQL database can store."""
    return workflow.patched("short-ids")


def vino_refuses_hosts() -> bool:
    """A Vino whose BareMetalHosts a worker did not serve stalls, and is not reported as Ready."""
    return workflow.patched("no-hosts")


def vino_removes_hosts() -> bool:
    """RemoveVino looks for BareMetalHosts, and deletes them first."""
    return workflow.patched("remove-hosts")


def plan_keeps_its_run() -> bool:
    """A plan continues as new only when its history is long, so one page shows all its waves."""
    return workflow.patched("one-run")
