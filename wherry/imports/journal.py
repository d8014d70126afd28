"""An import's durable notes, in a Secret of the operator's namespace.

Workflow history is not enough. A terminated run takes its history with it, and
`kubectl delete -f` removes the source and its Secret together with the import, just when the
rollback needs them to switch the VM on again.

A journal that a newer release wrote is read as far as it is understood, and loses nothing when it
is changed. That is enough to roll back, but not to go on.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, ClassVar

from pydantic import Field, ValidationError

from wherry.contracts.base import Failure
from wherry.contracts.imports import JOURNAL_CLOSED, ResolvedImport
from wherry.errors import Permanent, Transient, explain
from wherry.imports.direct.records import DirectRecord
from wherry.imports.direct.warm_records import FailedCutover
from wherry.imports.guest.jobs import JobRecord, Occasion
from wherry.imports.manifest import source_mark
from wherry.imports.rollback.record import RollbackRecord
from wherry.kube.client import Kube
from wherry.kube.errors import Conflict
from wherry.kube.secrets import decode, encode
from wherry.kube.watch import ONLY_METADATA
from wherry.resources.external import SECRET
from wherry.resources.models import Model
from wherry.resources.objects import OWNER_LABEL, Object, labels
from wherry.resources.warm import RehearsalStatus
from wherry.util.names import digest

_FILE = "journal.json"
_PREFIX = "wherry-import-"
SHUT_DOWN_LABEL = "wherry.dev/source-shut-down"
"""On the journal of an import that has asked for a shutdown. Its value names the VM."""


def import_key(workflow_id: str) -> str:
    """Marks all that one import makes, across its runs."""
    return digest(workflow_id, length=16)


class JournalRecord(Model):
    """Each intent is written before it is carried out."""

    version: int = 1
    workflow_id: str
    resolved: ResolvedImport = Field(alias="plan")
    credentials: dict[str, str] = Field(repr=False)
    worker: str | None = None
    shutdown_asked_at: datetime | None = None
    """Set only if we found the source running."""
    guest_answered: bool = False
    """Whether it answered then, so that later silence means that it is shutting down."""
    shutdown_sent_at: datetime | None = None
    stopped_at: datetime | None = None
    """When we first saw it off."""
    target_started: bool = False
    runs_again: bool = False
    """Whether the VM has since been seen to run, on either side."""
    failure: Failure | None = None
    notes: dict[str, str] = Field(default={}, repr=False)
    direct: DirectRecord | None = None
    failed_cutover: FailedCutover | None = None
    rehearsal: RehearsalStatus | None = None
    conversion_pod_works: bool = False
    jobs: dict[Occasion, JobRecord] = {}
    proved: list[str] = []
    rollback: RollbackRecord | None = None
    """Only in the journal of a rollback, where the VM that is shut down is the new one."""

    OF_ONE_CUTOVER: ClassVar = (
        "shutdown_asked_at",
        "guest_answered",
        "shutdown_sent_at",
        "stopped_at",
        "target_started",
        "runs_again",
        "failure",
        "jobs",
        "proved",
    )
    """A warm import forgets these when it has returned to its passes."""

    @property
    def failed_cutovers(self) -> int:
        return self.failed_cutover.count if self.failed_cutover else 0

    @property
    def is_returning(self) -> bool:
        return bool(self.failed_cutover and self.failed_cutover.is_returning)

    def require_known_to(self, resolved: ResolvedImport) -> None:
        """A run that has missed a failed cutover would use that cutover's approval again."""
        if resolved.failed_cutovers < self.resolved.failed_cutovers:
            raise Permanent(JOURNAL_CLOSED, "a cutover has failed since this point of the run")


class Journal:
    """One attempt's view of it."""

    def __init__(self, kube: Kube, namespace: str, workflow_id: str) -> None:
        self._kube, self._namespace, self._workflow_id = kube, namespace, workflow_id
        self.key = import_key(workflow_id)
        self._name = _PREFIX + self.key
        self._failed_cutovers: int | None = None

    async def open(
        self,
        resolved: ResolvedImport,
        credentials: dict[str, str],
        rollback: RollbackRecord | None = None,
    ) -> None:
        entry = JournalRecord(
            workflow_id=self._workflow_id,
            resolved=resolved,
            credentials=credentials,
            rollback=rollback,
        )
        meta = {"namespace": self._namespace, "name": self._name, "labels": {OWNER_LABEL: self.key}}
        with suppress(Conflict):
            await self._kube.create(
                SECRET,
                {"metadata": meta, "data": _data({"version": entry.version} | entry.stored())},
            )
            return
        await self.update_unless_failed(resolved=resolved, credentials=credentials)

    async def read(self) -> JournalRecord | None:
        secret = await self._kube.get(SECRET, self._namespace, self._name)
        return _entry(secret) if secret else None

    async def write(self, **fields: Any) -> JournalRecord | None:
        return await self.change(lambda _: fields)

    async def update_unless_failed(self, **fields: Any) -> JournalRecord:
        """Record a step forward. Refuses an attempt that timed out and lives on past a rollback."""
        return await self.change_unless_failed(lambda _: fields)

    async def change_unless_failed(
        self, fields: Callable[[JournalRecord], dict[str, Any]]
    ) -> JournalRecord:
        """Likewise, for fields that depend on the record. It is replaced only as it was read."""

        def has_failed(entry: JournalRecord) -> bool:
            # The journal is open again after a failed cutover, but not for those who took part.
            if self._failed_cutovers is None:
                self._failed_cutovers = entry.failed_cutovers
            return bool(entry.failure) or entry.failed_cutovers != self._failed_cutovers

        entry = await self.change(lambda old: {} if has_failed(old) else fields(old), strict=True)
        if entry is None or has_failed(entry):
            raise Permanent(
                JOURNAL_CLOSED, f"the import is over, or Secret {self._name} was deleted"
            )
        return entry

    async def read_notes(self) -> dict[str, str]:
        entry = await self.read()
        return entry.notes if entry else {}

    async def write_note(self, name: str, value: str | None) -> None:
        await self.change(
            lambda old: {"notes": {k: v for k, v in (old.notes | {name: value}).items() if v}}
        )

    async def close(self) -> None:
        if secret := await self._kube.get(SECRET, self._namespace, self._name):
            await self._kube.delete(SECRET, secret)

    async def change(
        self, fields: Callable[[JournalRecord], dict[str, Any]], *, strict: bool = False
    ) -> JournalRecord | None:
        def edit(secret: Object) -> None:
            old = _entry(secret, strict=strict)
            new = old.model_copy(update=fields(old))
            if old.shutdown_asked_at:
                secret["metadata"]["labels"].pop(SHUT_DOWN_LABEL, None)
            if new.shutdown_asked_at:
                mark = source_mark(new.resolved.vm.identity or "")
                secret["metadata"]["labels"] = labels(secret) | {SHUT_DOWN_LABEL: mark}
            before, after = old.stored(), new.stored()
            changed = {name for name in before | after if before.get(name) != after.get(name)}
            written = json.loads(decode(secret)[_FILE])
            secret["data"] = _data(
                {name: value for name, value in written.items() if name not in changed}
                | {name: value for name, value in after.items() if name in changed}
            )

        secret = await self._kube.change(SECRET, self._namespace, self._name, edit)
        return _entry(secret) if secret else None


async def journal_keys(kube: Kube, namespace: str, selector: str) -> set[str]:
    secrets, _ = await kube.snapshot(SECRET, namespace, {"labelSelector": selector}, ONLY_METADATA)
    return {labels(secret)[OWNER_LABEL] for secret in secrets}


async def read_journals(kube: Kube, namespace: str, selector: str) -> list[JournalRecord]:
    entries = []
    for secret in await kube.list(SECRET, namespace, labels=selector):
        if secret["metadata"]["name"].startswith(_PREFIX):
            with suppress(Transient):
                entries.append(_entry(secret))
    return entries


def _data(fields: Object) -> dict[str, str]:
    return encode({_FILE: json.dumps(fields, separators=(",", ":"))})


def _entry(secret: Object, *, strict: bool = False) -> JournalRecord:
    try:
        return JournalRecord.model_validate_json(
            decode(secret)[_FILE], extra=None if strict else "ignore"
        )
    except ValidationError as error:
        message = f"the import needs a newer worker, which knows its journal: {explain(error)}"
        raise Transient("UpgradeNeeded", message) from None
