"""The import's rare branches, with mocked activities."""

from datetime import UTC, datetime, timedelta

import pytest
from temporalio.exceptions import CancelledError

from tests.workflows.mocked import Cancel, Hang, Mocked, fails, owner
from wherry.contracts.base import Failure
from wherry.contracts.imports import (
    IMPORT_VM,
    EarlierImport,
    ExportResult,
    ImportRequest,
    PreflightResult,
    ResolvedImport,
    ShutdownResult,
)
from wherry.resources.imports import IMPORT

ROLLBACK = ["NoteFailure", "RemoveTarget", "RestoreSource", "RemoveVolumes", "ReleaseSpool"]
CLOSING = ["TidySource", "ReleaseSource", "CloseJournal"]


def resolved(**spec):
    source = {"kind": "VmwareSource", "name": "lab"}
    disk = {"id": "0", "name": "disk", "capacity": 1, "used": 1}
    vm = {"id": "1", "name": "web", "running": True, "cpus": 1, "memoryMib": 1, "disks": [disk]}
    return ResolvedImport(
        namespace="default",
        spec={"virtualMachineName": "web", "sourceCluster": source} | spec,
        source=source | {"namespace": "default", "spec": {}},
        vm=vm,
        destination="Harvester",
        storage_class="",
        disks=[{"name": "disk", "volume": "web-disk", "bus": "sata", "capacity": 1}],
        manifest={"metadata": {"name": "web"}},
    )


@pytest.fixture
def play(temporal):
    async def run(spec=None, **answers):
        settled = resolved(**spec or {})
        passed = PreflightResult(resolved=settled, findings=[], generation=7)
        usual = {
            "RecoverImport": EarlierImport(),
            "Preflight": passed,
            "PreflightAgain": passed,
            "WaitAtGate": False,
            "WaitForExportSlot": False,
            "ShutDownSource": ShutdownResult(disk_revision="1", since=datetime.now(UTC)),
            "FindVolumes": [],
            "ExportDisk": ExportResult(directory="/spool", checksum="sha512:0"),
            "ConfirmTarget": True,
            "NoteFailure": True,
            "RestoreSource": "web is running at the source",
            "RemoveVolumes": [],
        }
        mocked = Mocked(temporal, usual | answers)
        request = ImportRequest(owner=owner(IMPORT), spec=settled.spec)
        return await mocked.run(IMPORT_VM, request), mocked

    return run


async def test_the_phases_run_in_order(play):
    result, mocked = await play({"gate": {"requireApproval": True}})
    assert result.outcome == "Running"
    assert mocked.calls == [
        *["RecoverImport", "Preflight", "ClaimSource", "WaitAtGate"],
        *["WaitForExportSlot", "ReserveSpool", "ShutDownSource"],
        *["FindVolumes", "ExportDisk", "SubmitVolume", "WaitForVolume"],
        *["CreateTarget", "ReleaseExportSlot", "StartTarget", "ReleaseSpool", "WaitForTarget"],
        *["ConfirmTarget", *CLOSING],
    ]


async def test_a_gate_that_shuts_in_the_queue_frees_the_slot_and_the_room(play):
    error, mocked = await play(
        ShutDownSource=fails("GateShut"), WaitAtGate=fails("WindowClosed"), NoteFailure=False
    )
    assert mocked.after("ShutDownSource")[:3] == ["ReleaseSpool", "ReleaseExportSlot", "WaitAtGate"]
    assert error.type == "WindowClosed"
    # The source was not touched, so an edit of the object tries again.
    status = mocked.last_status
    assert (status.fields["importStatus"], status.generation) == ("virtualMachineImportInvalid", 7)


async def test_a_copy_that_keeps_going_stale_is_made_three_times(play):
    error, mocked = await play(StartTarget=fails("StaleCopy"))
    assert error.type == "StaleCopy"
    assert [mocked.calls.count(name) for name in ("WaitForExportSlot", "ExportDisk")] == [3, 3]
    assert mocked.after("StartTarget") == ROLLBACK + CLOSING


async def test_the_loss_of_five_workers_ends_the_import(play):
    error, mocked = await play(ExportDisk=fails("WorkerLost"))
    assert (error.type, mocked.calls.count("ReserveSpool")) == ("WorkerLost", 5)
    assert "RestoreSource" in mocked.after("ExportDisk")


@pytest.mark.parametrize(
    ("spec", "reason"), [({"onFailure": "Keep"}, "TimedOut"), ({}, "BothRunning")]
)
async def test_nothing_is_undone_when_asked_or_when_both_vms_run(play, spec, reason):
    error, mocked = await play(spec, StartTarget=fails(reason))
    assert error.type == reason
    assert mocked.after("StartTarget") == ["NoteFailure", "ReleaseSpool", *CLOSING]
    assert mocked.inputs["ReleaseSpool"][-1].keep


async def test_a_cancel_rolls_back_even_under_keep(play):
    error, mocked = await play({"onFailure": "Keep"}, CreateTarget=Cancel())
    assert isinstance(error, CancelledError)
    assert mocked.after("CreateTarget") == ROLLBACK + CLOSING


async def test_a_cancel_during_the_rollback_does_not_cut_it_short(play):
    _, mocked = await play(StartTarget=fails("Refused"), RemoveTarget=Cancel(), RemoveVolumes=["v"])
    assert mocked.after("StartTarget") == ROLLBACK + CLOSING
    assert mocked.last_status.message.endswith("so these are kept: v")


async def test_a_run_that_resumes_a_rollback_goes_no_step_forward(play):
    earlier = EarlierImport(
        resolved=resolved(),
        off_since=datetime.now(UTC),
        failure=Failure(reason="VolumeFailed", message="earlier"),
    )
    error, mocked = await play(RecoverImport=earlier)
    assert error.type == "VolumeFailed"
    assert mocked.after("RecoverImport") == ROLLBACK[:-1] + CLOSING


async def test_a_resumed_run_whose_source_is_off_waits_for_no_gate_and_no_check(play):
    earlier = EarlierImport(resolved=resolved(paused=True), off_since=datetime.now(UTC))
    result, mocked = await play(RecoverImport=earlier, WaitForExportSlot=True)
    assert result.outcome == "Running"
    assert not {"Preflight", "PreflightAgain", "WaitAtGate"} & set(mocked.calls)


async def test_a_finished_import_is_only_tidied_up_even_if_it_is_cancelled(play):
    finished = EarlierImport(finished=True, resolved=resolved())
    _, mocked = await play(RecoverImport=(fails("Local"), Cancel(finished)))
    assert mocked.after("RecoverImport") == CLOSING
    assert not mocked.inputs["WriteStatus"]


@pytest.mark.parametrize(("seen", "rolled_back"), [(True, False), (fails("TimedOut"), True)])
async def test_the_limit_on_being_off_spares_a_vm_that_came_up_unseen(play, seen, rolled_back):
    earlier = EarlierImport(
        resolved=resolved(timeouts={"sourceOffSeconds": 60}),
        off_since=datetime.now(UTC) - timedelta(hours=1),
        target_started=True,
    )
    _, mocked = await play(RecoverImport=earlier, WaitForTarget=Hang(), ConfirmTarget=seen)
    assert ("RemoveTarget" in mocked.calls) == rolled_back
    assert mocked.last_status.reason == ("SourceOffTooLong" if rolled_back else "Running")


async def test_the_limit_on_being_off_also_bounds_a_resumed_runs_claim(play):
    earlier = EarlierImport(
        resolved=resolved(timeouts={"sourceOffSeconds": 60}),
        off_since=datetime.now(UTC) - timedelta(hours=1),
    )
    error, mocked = await play(RecoverImport=earlier, ClaimSource=Hang())
    assert error.type == "SourceOffTooLong"
    assert "RestoreSource" in mocked.calls
