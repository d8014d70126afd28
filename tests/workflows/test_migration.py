"""The rare branches of a live migration, with mocked activities."""

import pytest

from tests.workflows.mocked import Cancel, Mocked, fails, owner
from wherry.contracts.migrations import (
    MIGRATE_VM,
    BeginResult,
    EarlierMigration,
    MigratableVm,
    MigrationRequest,
    MigrationStatus,
)
from wherry.resources.migrations import LIVE_MIGRATION, VIRTINK_MIGRATION

ARRIVED = MigrationStatus(phase="Succeeded", target_node="b")


@pytest.fixture
def play(temporal):
    async def run(kind=LIVE_MIGRATION, **answers):
        guest = MigratableVm(backend="Virtink", namespace="default", name="vm", uid="1", node="a")
        usual = {
            "RecoverMigration": EarlierMigration(),
            "InspectGuest": guest,
            "BeginMove": BeginResult(),
            "FollowMove": ARRIVED,
            "ReleaseGuest": True,
        }
        mocked = Mocked(temporal, usual | answers)
        request = MigrationRequest(owner=owner(kind), spec={"vmName": "vm", "retries": 0})
        return await mocked.run(MIGRATE_VM, request), mocked

    return run


async def test_a_cancel_that_comes_too_late_ends_in_a_result(play):
    result, mocked = await play(BeginMove=Cancel(BeginResult()))
    assert (result.outcome, result.target_node) == ("Migrated", "b")
    assert [request.abort for request in mocked.inputs["FollowMove"]] == [True]
    assert mocked.last_status.message.endswith("too late to stop")
    assert mocked.inputs["ChangeFinalizers"][-1].remove


async def test_a_failure_is_taken_back_if_the_guest_arrives_before_it_is_released(play):
    broken = MigrationStatus.failed("TransferFailed", "broken")
    result, mocked = await play(FollowMove=(broken, ARRIVED), ReleaseGuest=(False, True))
    assert result.outcome == "Migrated"
    assert [update.state for update in mocked.inputs["WriteStatus"][-2:]] == ["Stalled", "Ready"]


async def test_a_request_whose_answer_is_lost_is_followed_to_its_end(play):
    stopped = MigrationStatus.failed("Aborted", "stopped")
    error, mocked = await play(BeginMove=fails("Unreachable"), FollowMove=stopped)
    assert error.type == "Unreachable"
    assert mocked.after("BeginMove") == ["FollowMove", "ReleaseGuest"]


async def test_virtinks_own_kind_gets_no_finalizer_and_no_field_that_it_lacks(play):
    _, mocked = await play(VIRTINK_MIGRATION)
    assert not mocked.inputs["ChangeFinalizers"]
    written = {name for update in mocked.inputs["WriteStatus"] for name in update.fields}
    assert written == {"phase", "sourceNodeName", "targetNodeName"}
