"""A plan's roster and imports in the cluster.

The roster is in one ConfigMap. Past `_PAGE` VMs, that ConfigMap only names the pages that hold
them, so that beginning a VM rewrites one page. A page is named after its content and never changes,
so writing the first ConfigMap switches from one whole roster to the next.
"""

import json
import operator
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from wherry.kube.client import Kube, path_of
from wherry.kube.errors import Conflict, Forbidden, NotFound
from wherry.kube.watch import Selection
from wherry.plans.members import metadata_for
from wherry.plans.roster import Roster, RosterEntry
from wherry.plans.snapshot import PlanSnapshot
from wherry.plans.waves import WaveCache
from wherry.resources.external import CONFIG_MAP
from wherry.resources.imports import IMPORT
from wherry.resources.kind import ObjectRef
from wherry.resources.models import Model
from wherry.resources.objects import OWNER_LABEL, Object
from wherry.util.names import digest, dns_label, suffixed
from wherry.util.threads import in_thread

_PAGE = 100
_WHOLE = "roster.json"
# Another key, because the first release would take a roster without entries for a finished plan.
_PAGED = "paged-roster.json"
_ENTRIES = "entries.json"


class _PagedRoster(Model):
    roster: Roster
    pages: list[str]


class _Page(Model):
    entries: list[RosterEntry]


class PlanStore:
    """Remembers what it last read or wrote, and reads only what has changed since."""

    def __init__(self, kube: Kube, plan: ObjectRef) -> None:
        self._kube, self.plan = kube, plan
        self._name = suffixed(dns_label(plan.name), f"roster-{digest(plan.uid, length=8)}")
        self.selection = Selection(IMPORT, plan.namespace, labels=f"{OWNER_LABEL}={plan.uid}")
        self._head: Object | None = None
        self._roster = Roster()
        self._pages: dict[str, list[RosterEntry]] = {}

    async def read(self) -> PlanSnapshot:
        """With each VM's whole import, and without the plan's spec."""
        roster = await self.roster()
        found, _ = await self._kube.snapshot(
            IMPORT, self.plan.namespace, {"labelSelector": self.selection.labels}, transform=as_text
        )
        waves = WaveCache(self.plan).waves(roster, {one["name"]: one["text"] for one in found})
        return PlanSnapshot(None, roster, waves, datetime.now(UTC))

    async def roster(self) -> Roster:
        """Empty if there is none, or if someone has deleted a part of it."""
        while not (self._head and await self._kube.is_latest(CONFIG_MAP, self._head)):
            head = await self._kube.get(CONFIG_MAP, self.plan.namespace, self._name)
            roster, pages = await self._assemble(head) if head else (Roster(), {})
            self._head, self._roster, self._pages = head, roster or Roster(), pages
            # A page may also be missing because a writer has just replaced it.
            if roster:
                break
        return self._roster

    async def save(self, roster: Roster) -> None:
        """Fails if the roster has changed since it was read here."""
        pages: dict[str, list[RosterEntry]] = {}
        if len(roster.entries) <= _PAGE:
            data = {_WHOLE: _text(roster)}
        else:
            for start in range(0, len(roster.entries), _PAGE):
                entries = roster.entries[start : start + _PAGE]
                pages[await self._write_page(entries)] = entries
            rest = roster.model_copy(update={"entries": []})
            data = {_PAGED: _text(_PagedRoster(roster=rest, pages=list(pages)))}
        head = await self._write_head(data)
        replaced = self._pages.keys() - pages.keys()
        self._head, self._roster, self._pages = head, roster, pages
        for name in replaced:
            # An older chart's role may not delete them. They go with the plan.
            with suppress(Forbidden, NotFound):
                await self._kube.request("DELETE", path_of(CONFIG_MAP, self.plan.namespace, name))

    async def _assemble(self, head: Object) -> tuple[Roster | None, dict[str, list[RosterEntry]]]:
        if whole := head["data"].get(_WHOLE):
            return await in_thread(lambda: Roster.model_validate_json(whole)), {}
        paged, pages = _PagedRoster.model_validate_json(head["data"][_PAGED]), {}
        for name in paged.pages:
            if name in self._pages:
                pages[name] = self._pages[name]
            elif page := await self._kube.get(CONFIG_MAP, self.plan.namespace, name):
                pages[name] = _Page.model_validate_json(page["data"][_ENTRIES]).entries
            else:
                return None, {}
        entries = [entry for page in pages.values() for entry in page]
        return paged.roster.model_copy(update={"entries": entries}), pages

    async def _write_page(self, entries: list[RosterEntry]) -> str:
        for name, known in self._pages.items():
            if _are_same(known, entries):
                return name
        text = _text(_Page(entries=entries))
        name = f"{self._name}.{digest(text)}"
        if name not in self._pages:
            page = {"metadata": metadata_for(self.plan, name), "data": {_ENTRIES: text}}
            with suppress(Conflict):
                await self._kube.create(CONFIG_MAP, page | {"immutable": True})
        return name

    async def _write_head(self, data: dict[str, str]) -> Object:
        metadata = metadata_for(self.plan, self._name)
        if self._head:
            metadata["resourceVersion"] = self._head["metadata"]["resourceVersion"]
        return await self._kube.apply(CONFIG_MAP, {"metadata": metadata, "data": data})


def as_text(obj: Object) -> Object:
    """An import in the form in which a plan keeps it."""
    return {"name": obj["metadata"]["name"], "text": json.dumps(obj)}


def _text(model: Model) -> str:
    return model.model_dump_json(exclude_defaults=True)


def _are_same(known: Sequence[RosterEntry], entries: Sequence[RosterEntry]) -> bool:
    return len(known) == len(entries) and all(map(operator.is_, known, entries))
