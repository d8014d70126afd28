"""A live migration or an evacuation on Virtink, held in each phase until `advance` lets it on."""

from tests.interference.games import Game, action
from tests.support.migrations import PHASES, Pool
from tests.support.waiting import eventually
from wherry.resources.migrations import is_finished


class LiveMigrationGame(Game):
    variants = ("migration", "evacuation")

    def begin(self, variant):
        self.pool, self.requests = Pool(self.lab, self.tag), []
        self.variant, self.stops = variant, [*PHASES, None]
        self.pool.add_vms("vm")
        self.advance(1)
        self.ask()

    @action(weight=2)
    def ask(self):
        if self.variant == "migration":
            request = self.pool.migrate("vm")
        else:
            request = self.pool.evacuate(name=f"{self.tag}-{len(self.requests)}", maxParallel=100)
        self.requests.append(request)
        self.follow(request.workflow_id)
        if self.variant == "evacuation":
            self.follow(f"{request.workflow_id}/Virtink/{self.tag}/vm")

    @action(1, 2, 4, 7, weight=10)
    def advance(self, count):
        *passed, phase = self.stops[:count] or [None]
        self.stops = self.stops[len(passed) + 1 :]
        self.pool.hold(phase)

    @action(weight=2)
    def cancel(self):
        self.requests[-1].cancel()

    @action(weight=2)
    def delete(self):
        self.requests[0].delete()

    def awaited(self):
        objs = {one.workflow_id: one.obj for one in self.requests}
        owed = {
            name: bool(obj["metadata"].get("finalizers")) or not is_finished(obj)
            for name, obj in objs.items()
            if obj
        }
        return dict.fromkeys(self.workflow_ids, False) | owed

    def judge(self, timeline):
        """The lab keeps a guest's own record, in place of entries on the timeline."""
        guest = self.pool.guest("vm")
        assert len(guest["nodes"]) <= 1, "the guest runs twice"
        assert guest["boot"] == self.pool.boots["vm"], "the guest was lost and restarted"

    def finish(self):
        def is_done():
            awaited = self.awaited()
            said = [one.status.get("message") for one in self.requests]
            assert not any(awaited.values()), f"it never ends: {said}"
            return not any(map(self.runs.is_open, awaited))

        self.pool.hold(None)
        eventually(is_done, pause=1)
        self.pool.at_rest("vm")
        self.pool.close()
