"""The real worker, with faults around its steps: `python -m tests.crash.faulty_worker DIR`.

DIR/TAG.json holds the fault for workflows with TAG in their id. Each step that such a workflow
reaches, and each fault that strikes, is appended to DIR/TAG.log.
"""

import asyncio
import json
import sys
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from temporalio import activity, worker
from temporalio.exceptions import ApplicationError

from tests.crash import effects, sabotage
from wherry.runtime.process import run_service
from worker.main import serve

# Progress is written to one path again and again. Without a limit the step would never end.
_DEATHS_FOR_EACH_EFFECT = 3


def death():
    return ApplicationError("the attempt died", next_retry_delay=timedelta(milliseconds=20))


class Fault:
    def __init__(self, path, info):
        self.rule, self.info = json.loads(path.read_text()), info
        self.log = path.with_suffix(".log")
        self.effects = Counter()

    @classmethod
    def of(cls, directory, info):
        paths = [path for path in directory.glob("*.json") if path.stem in info.workflow_id]
        return cls(paths[0], info) if paths else None

    def concerns(self, request=None):
        """All of a plan's moves are one step, and a rule's `action` picks one of them."""
        return self.rule.get("action") in (None, getattr(request, "action", None))

    def note(self, what):
        """Returns whether this is news."""
        line = f"{self.info.activity_type} {what}\n"
        with self.log.open("a+") as log:
            log.seek(0)
            if news := line not in log.readlines():
                log.write(line)
        return news

    def after_effect(self, effect):
        self.effects[effect] += 1
        nth = self.effects[effect]
        wanted = self.rule["kind"] == "die-inside" and nth <= _DEATHS_FOR_EACH_EFFECT
        if wanted and self.note(f"die-inside {effect} {nth}"):
            raise effects.Died

    async def strike(self, moment):
        kind, step = self.rule["kind"], self.rule.get("step")
        if step not in (None, self.info.activity_type) or self.rule.get("moment") not in (
            None,
            moment,
        ):
            return
        if kind in ("none", "die-inside") or not self.note(f"{kind} {moment}"):
            return
        if kind == "die":
            raise death()
        run = activity.client().get_workflow_handle(self.info.workflow_id)
        await (run.cancel() if kind == "cancel" else run.terminate())
        if kind == "terminate":
            raise ApplicationError("the run is over", non_retryable=True)


class Faults(worker.Interceptor):
    def __init__(self, directory):
        self.directory = directory

    def intercept_activity(self, next):
        directory = self.directory

        class Inbound(worker.ActivityInboundInterceptor):
            async def execute_activity(self, input):
                fault = Fault.of(directory, activity.info())
                if fault is None or not fault.concerns(*input.args):
                    return await super().execute_activity(input)
                fault.note("reached")
                sabotage.ACTIVE.set(fault.rule.get("sabotage", False))
                await fault.strike("before")
                effects.AFTER_EACH.set(fault.after_effect)
                try:
                    result = await super().execute_activity(input)
                except effects.Died:
                    raise death() from None
                # A cancel that reaches the attempt now comes too late to stop its effect.
                with suppress(asyncio.CancelledError):
                    await fault.strike("after")
                return result

        return Inbound(next)


if __name__ == "__main__":
    effects.install()
    sabotage.install()
    run_service(lambda settings: serve(settings, [Faults(Path(sys.argv[1]))]))
