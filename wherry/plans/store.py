"""Reading a plan, its roster and its imports from the cluster."""

from collections.abc import Mapping
from datetime import UTC, datetime

from wherry.contracts.base import Failure
from wherry.contracts.plans import FailedAction
from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.kube.watch import Selection
from wherry.plans.decide import PlanSnapshot
from wherry.plans.members import Member, members_of, metadata_for, roster_of
from wherry.plans.roster import Roster
from wherry.resources.external import CONFIG_MAP
from wherry.resources.imports import IMPORT
from wherry.resources.kind import ObjectRef
from wherry.resources.models import parse
from wherry.resources.objects import OWNER_LABEL, Object, is_cancelled
from wherry.resources.plans import PlanSpec
from wherry.util.names import digest, dns_label, suffixed

_FILE = "roster.json"


class PlanStore:
    def __init__(self, kube: Kube, plan: ObjectRef) -> None:
        self._kube, self.plan = kube, plan
        self._name = suffixed(dns_label(plan.name), f"roster-{digest(plan.uid, length=8)}")
        self.selection = Selection(IMPORT, plan.namespace, labels=f"{OWNER_LABEL}={plan.uid}")

    async def roster(self) -> Roster:
        found = await self._kube.get(CONFIG_MAP, self.plan.namespace, self._name)
        return Roster.model_validate_json(found["data"][_FILE]) if found else Roster()

    async def save(self, roster: Roster, generation: int | None = None) -> None:
        roster = roster.model_copy(update={"generation": generation or roster.generation})
        data = {_FILE: roster.model_dump_json(exclude_defaults=True)}
        metadata = metadata_for(self.plan, self._name)
        await self._kube.apply(CONFIG_MAP, {"metadata": metadata, "data": data})

    async def imports(self) -> dict[str, Object]:
        found = await self._kube.list(IMPORT, self.plan.namespace, labels=self.selection.labels)
        return {obj["metadata"]["name"]: obj for obj in found}

    async def read(self) -> tuple[Roster, list[Member]]:
        roster = await self.roster()
        return roster, members_of(self.plan, roster, await self.imports())

    def snapshot(
        self,
        obj: Object,
        roster: Roster,
        imports: Mapping[str, Object],
        failed_action: FailedAction | None = None,
    ) -> PlanSnapshot:
        spec: PlanSpec | None = None
        problem: Failure | None = None
        if failed_action and failed_action.generation == obj["metadata"]["generation"]:
            problem = failed_action
        try:
            spec = parse(PlanSpec, obj["spec"], "spec")
        except Permanent as error:
            problem = Failure(reason=error.reason, message=error.message)
        if not roster.selection and (problem or is_cancelled(obj)):
            # Otherwise the VMs are selected anew.
            roster = roster_of(imports)
        members = members_of(self.plan, roster, imports)
        return PlanSnapshot(spec, roster, members, datetime.now(UTC), is_cancelled(obj), problem)
