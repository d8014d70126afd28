"""What an operator can do to runs in Temporal, for many threads on one connection."""

import asyncio
import threading
import time
import uuid
from contextlib import suppress

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.service import RPCError

from tests.support.runs import connect

# Nothing is asserted about either: a game that does not rest is only judged more leniently.
_GLANCE_SECONDS, _PATIENCE = 0.7, 60


class Runs:
    def __init__(self, lab):
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.client = self.do(connect(lab))

    def close(self):
        self._loop.call_soon_threadsafe(self._loop.stop)

    def do(self, call):
        """None if Temporal refuses, as for a run that has ended."""
        with suppress(RPCError):
            return asyncio.run_coroutine_threadsafe(call, self._loop).result()
        return None

    def describe(self, workflow_id):
        return self.do(self.client.get_workflow_handle(workflow_id).describe())

    def is_open(self, workflow_id):
        run = self.describe(workflow_id)
        return run is not None and run.close_time is None

    def cancel(self, workflow_id):
        self.do(self.client.get_workflow_handle(workflow_id).cancel())

    def terminate(self, workflow_id):
        self.do(self.client.get_workflow_handle(workflow_id).terminate())

    def tasks(self, workflow_id):
        """The points that the latest run can be reset to."""
        done = "workflow_task_completed_event_attributes"
        return [event.event_id for event in self._events(workflow_id) if event.HasField(done)]

    def _events(self, workflow_id):
        history = self.do(self.client.get_workflow_handle(workflow_id).fetch_history())
        return history.events if history else []

    def reset(self, workflow_id, choose):
        if tasks := self.tasks(workflow_id):
            self.reset_to(workflow_id, "", choose(tasks))

    def reset_to_before(self, workflow_id, activity):
        """To the workflow task that scheduled it."""
        events = self._events(workflow_id)
        scheduled = (event.activity_task_scheduled_event_attributes for event in events)
        task = next(one for one in scheduled if one.activity_type.name == activity)
        return self.reset_to(workflow_id, "", task.workflow_task_completed_event_id)

    def reset_to(self, workflow_id, run_id, event_id):
        request = ResetWorkflowExecutionRequest(
            namespace=self.client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=workflow_id, run_id=run_id),
            workflow_task_finish_event_id=event_id,
            request_id=str(uuid.uuid4()),
        )
        return self.do(self.client.workflow_service.reset_workflow_execution(request))

    def come_to_rest(self, awaited):
        """Whether, at two looks in a row, each run has ended or says what it waits for."""
        before, deadline = None, time.monotonic() + _PATIENCE
        while time.monotonic() < deadline:
            now = {name: self._resting_at(name, owed) for name, owed in awaited().items()}
            if now == before and None not in now.values():
                return True
            before = now
            time.sleep(_GLANCE_SECONDS)
        return False

    def _resting_at(self, workflow_id, owed):
        run = self.describe(workflow_id)
        if run is None or run.close_time:
            return None if owed else "closed"
        raw = run.raw_description
        beats = [step.heartbeat_details.payloads for step in raw.pending_activities]
        working = any(not beat or b'"message":""' in beat[0].data for beat in beats)
        if working or raw.HasField("pending_workflow_task"):
            return None
        return run.run_id, run.history_length
