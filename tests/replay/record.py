"""Adds a history for each workflow, ending and set of patches that has none.

`python -m tests.replay.record` plays all scenarios and branches, or those that it is given.
Existing files are never replaced. They stand for runs that users have open.
"""

import asyncio
import gzip
import json
import re
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from google.protobuf.message import Message
from temporalio.api.common.v1 import Payload

from tests.crash.harness import SCENARIOS, Stage, play_all
from tests.replay.branches import BRANCHES
from tests.support import waiting
from tests.support.imports import Site
from tests.support.runs import connect
from wherry_lab.kinds import NAMESPACE
from wherry_lab.lab import Lab

HISTORIES = Path(__file__).parent / "histories"


def scrub(message, directory):
    """Remove what tells of the recording machine."""
    if isinstance(message, Payload):
        message.data = message.data.replace(str(directory).encode(), b"/lab")
    for field, value in message.ListFields():
        if field.name in ("identity", "stack_trace", "worker_instance_key"):
            message.ClearField(field.name)
        elif field.name == "task_queue" and getattr(value, "normal_name", ""):
            value.name = "sticky"
        elif field.message_type:
            many = value.values() if isinstance(value, Mapping) else value
            for child in [value] if isinstance(value, Message) else many:
                if isinstance(child, Message):
                    scrub(child, directory)


def patches(history):
    markers = (event.marker_recorded_event_attributes for event in history.events)
    data = (one.details["patch-data"] for one in markers if "patch-data" in one.details)
    return sorted({json.loads(one.payloads[0].data)["id"] for one in data})


async def save(lab, names):
    """`names` gives what was played, by the tag that its workflow ids hold."""
    client = await connect(lab)
    async for run in client.list_workflows():
        scenario = next((name for tag, name in names.items() if tag in run.id), "other")
        kind = re.sub(r"(?<!^)(?=[A-Z])", "-", run.workflow_type)
        history = await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
        name = ".".join([kind, scenario, run.status.name, *patches(history), "json.gz"])
        path = HISTORIES / name.lower().replace("_", "-")
        # One is enough of a workflow that has no branches of its own.
        plain = run.history_length < 20 and not (
            scenario in BRANCHES and run.status.name == "FAILED"
        )
        alike = ".".join([kind.lower(), "*", *patches(history), "json.gz"])
        if path.exists() or (plain and any(HISTORIES.glob(alike))):
            continue
        for event in history.events:
            scrub(event, lab.directory)
        path.write_bytes(gzip.compress(f"{run.id}\n{history.to_json()}".encode(), mtime=0))
        print(path.name)


def play(lab, directory, wanted):
    stages = [Stage(lab, directory, name, {"kind": "none"}) for name in wanted if name in SCENARIOS]
    names = {stage.tag: stage.scenario for stage in play_all(stages)}
    # One after the other, since some kill the worker.
    for number, name in enumerate(name for name in wanted if name not in SCENARIOS):
        names[tag := f"branch-{number:02}"] = name
        lab.api.create(NAMESPACE, {"metadata": {"name": tag}})
        BRANCHES[name](Site(lab, tag, directory).connect())
    return names


if __name__ == "__main__":
    waiting.PATIENCE = 240
    with Lab.temporary() as lab, tempfile.TemporaryDirectory() as scratch:
        played = play(lab, Path(scratch), sys.argv[1:] or [*SCENARIOS, *BRANCHES])
        asyncio.run(save(lab, played))
