"""What people may do to each kind of lifecycle. An action is a method marked with `action`."""

from contextlib import suppress
from typing import NamedTuple

from tests.support.operator import Runs
from wherry_lab.api import ApiError
from wherry_lab.kinds import NAMESPACE
from wherry_lab.parts.witness import WITNESSED

AT_REST = "at rest"
"""On the timeline: wherry has had the time to notice all that people did before."""


class Action(NamedTuple):
    name: str
    argument: object = None
    hasty: bool = False
    """The next action follows without waiting for wherry to come to rest."""

    def __repr__(self):
        given = [self.name, self.argument, self.hasty][: 3 if self.hasty else 2]
        return f"Action({', '.join(map(repr, given))})".replace(", None)", ")")


def action(*arguments, weight=1):
    def mark(method):
        method.arguments, method.weight = arguments or (None,), weight
        return method

    return mark


class Game:
    """One sequence's own namespace and VMs, all with `tag` in their names."""

    variants = ()

    def __init__(self, lab, runs: Runs, directory, tag):
        self.lab, self.api, self.runs, self.directory, self.tag = lab, lab.api, runs, directory, tag
        self.api.create(NAMESPACE, {"metadata": {"name": tag, "labels": {WITNESSED: ""}}})
        self.workflow_ids = []

    @classmethod
    def actions(cls):
        members = {name: getattr(cls, name) for name in dir(cls)}
        return {name: one for name, one in members.items() if hasattr(one, "weight")}

    def take(self, action):
        # People are refused too, as in a namespace that is being deleted.
        with suppress(ApiError):
            getattr(self, action.name)(*[action.argument] * (action.argument is not None))
        if not action.hasty and self.runs.come_to_rest(self.awaited):
            self.record(self.tag, AT_REST)
        self.judge(self.timeline())

    def record(self, subject, what):
        self.lab.host.record(subject, what, "person")

    def timeline(self):
        return self.lab.host.timeline(self.tag)

    def follow(self, workflow_id):
        if workflow_id not in self.workflow_ids:
            self.workflow_ids.append(workflow_id)

    def _run(self, which):
        self.awaited()
        return self.workflow_ids[which % len(self.workflow_ids)] if self.workflow_ids else "none"

    @action(0, -1, weight=2)
    def cancel_run(self, which):
        self.runs.cancel(self._run(which))

    @action(0, -1, weight=2)
    def terminate_run(self, which):
        self.runs.terminate(self._run(which))

    @action(*((which, percent) for which in (0, -1) for percent in range(0, 100, 3)), weight=6)
    def reset_run(self, where):
        which, percent = where
        self.runs.reset(self._run(which), lambda tasks: tasks[len(tasks) * percent // 100])

    def begin(self, variant):
        raise NotImplementedError

    def awaited(self):
        """Each run by its id, with whether the starter still owes its object a run."""
        raise NotImplementedError

    def judge(self, timeline):
        """Fails an assertion if wherry has broken a rule."""
        raise NotImplementedError

    def finish(self):
        """Lift all that holds wherry up, and judge where things end."""
        raise NotImplementedError
