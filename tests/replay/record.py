"""Adds a history for each workflow and ending that has none: `python -m tests.replay.record`.

Existing files are never replaced. They stand for runs that users have open.
"""

import asyncio
import gzip
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from google.protobuf.message import Message
from temporalio.api.common.v1 import Payload

from tests.crash.harness import SCENARIOS, Stage, play_all
from tests.support.runs import connect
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


async def save(lab, stages):
    client = await connect(lab)
    async for run in client.list_workflows():
        scenario = next((stage.scenario for stage in stages if stage.tag in run.id), "other")
        kind = re.sub(r"(?<!^)(?=[A-Z])", "-", run.workflow_type)
        path = HISTORIES / f"{kind}.{scenario}.{run.status.name}.json.gz".lower().replace("_", "-")
        # One is enough of a workflow that has no branches of its own.
        if path.exists() or (run.history_length < 20 and any(HISTORIES.glob(f"{kind.lower()}.*"))):
            continue
        history = await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
        for event in history.events:
            scrub(event, lab.directory)
        path.write_bytes(gzip.compress(f"{run.id}\n{history.to_json()}".encode(), mtime=0))
        print(path.name)


if __name__ == "__main__":
    with Lab.temporary() as lab, tempfile.TemporaryDirectory() as scratch:
        played = play_all([Stage(lab, Path(scratch), name, {"kind": "none"}) for name in SCENARIOS])
        asyncio.run(save(lab, played))
