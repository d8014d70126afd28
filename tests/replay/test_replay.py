"""Runs that an earlier release began must go on under today's code."""

import gzip
import re
from pathlib import Path

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

import workflows
from tests.replay.record import patches
from wherry.contracts.imports import IMPORT_VM, PREFLIGHT, ImportRequest
from wherry.temporal.converter import DATA_CONVERTER
from worker.main import all_workflows
from workflows.common.activity import run_activity

HISTORIES = sorted((Path(__file__).parent / "histories").glob("*.json.gz"))
# It refuses clocks, random numbers and files. The worker runs without it.
SANDBOX = SandboxedWorkflowRunner(SandboxRestrictions.default.with_passthrough_modules("wherry"))


def load(path):
    workflow_id, _, events = gzip.decompress(path.read_bytes()).decode().partition("\n")
    return WorkflowHistory.from_json(workflow_id, events)


def type_of(history):
    return history.events[0].workflow_execution_started_event_attributes.workflow_type.name


@pytest.mark.parametrize("path", HISTORIES, ids=lambda path: path.name)
async def test_a_recorded_history_replays(path):
    replayer = Replayer(
        workflows=all_workflows(), workflow_runner=SANDBOX, data_converter=DATA_CONVERTER
    )
    assert (await replayer.replay_workflow(load(path))).replay_failure is None


def test_every_workflow_has_a_history():
    names = {getattr(one, "__temporal_workflow_definition").name for one in all_workflows()}
    assert {type_of(load(path)) for path in HISTORIES} == names


@pytest.mark.parametrize(
    "sign",
    [
        "WorkerLost",
        "StaleCopy",
        "VolumeFailed",
        "GateShut",
        "PreflightFailed",
        "ExportFailed",
        "SourceOffTooLong",
        "TargetDeleted",
        '"keep":true',
    ],
)
def test_each_rare_branch_of_an_import_has_a_history(sign):
    imports = (load(path) for path in HISTORIES if path.name.startswith("import-"))
    stored = (event.SerializeToString() for history in imports for event in history.events)
    assert any(sign.encode() in event for event in stored)


def test_every_patch_has_a_history():
    code = "".join(path.read_text() for path in Path(workflows.__file__).parent.rglob("*.py"))
    asked = set(re.findall(r'workflow\.patched\("(.+?)"\)', code))
    assert len(asked) > 1
    assert asked <= {patch for path in HISTORIES for patch in patches(load(path))}


def test_both_ways_of_continuing_as_new_have_a_history():
    continued = {type_of(load(path)) for path in HISTORIES if "continued-as-new" in path.name}
    assert continued >= {"RunImportPlan", "ProbeSource"}


@workflow.defn(name=IMPORT_VM.name)
class Reordered:
    @workflow.run
    async def run(self, request: ImportRequest) -> None:
        await run_activity(PREFLIGHT, request, "Preflight first")


async def test_a_changed_order_of_steps_is_caught():
    history = next(one for one in map(load, HISTORIES) if type_of(one) == IMPORT_VM.name)
    replayer = Replayer(
        workflows=[Reordered],
        workflow_runner=UnsandboxedWorkflowRunner(),
        data_converter=DATA_CONVERTER,
    )
    with pytest.raises(workflow.NondeterminismError):
        await replayer.replay_workflow(history)
