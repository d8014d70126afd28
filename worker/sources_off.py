"""Looks after the imports that have shut a source down, whether or not a run is open for them.

It counts them for Prometheus, and keeps a working password in their journals: the Secret may be
deleted with the import, just when the rollback needs it.
"""

import asyncio
import logging
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from typing import NoReturn

from temporalio.common import MetricMeter

from activities.common.environment import WorkerEnvironment
from activities.imports.common import current_source
from wherry.errors import WherryError
from wherry.imports.journal import SHUT_DOWN_LABEL, Journal, JournalRecord, read_journals
from wherry.imports.probe import Prober
from wherry.imports.source import SourceContext
from wherry.kube.errors import Forbidden
from wherry.kube.wakeups import WatchTarget
from wherry.resources.external import SECRET
from wherry.vendors.registry import open_source

log = logging.getLogger(__name__)


class SourcesOff:
    def __init__(self, env: WorkerEnvironment, meter: MetricMeter) -> None:
        self._env, self._namespace = env, env.settings.system_namespace
        self._count = meter.create_gauge("wherry_sources_off", "VMs that an import keeps off")
        self._longest = meter.create_gauge(
            "wherry_source_off_longest_seconds", "For how long the first of them has been off"
        )
        pause = env.settings.resync_seconds
        self._probers: dict[str, Prober] = defaultdict(lambda: Prober(open_source, pause, pause))

    async def watch_for_ever(self) -> NoReturn:
        settings = self._env.settings
        while True:
            try:
                await self._look()
                await self._follow()
            except Forbidden:
                log.debug("may not list journals: imports are off, or the roles are older")
                await asyncio.sleep(settings.sweep_seconds)
            except WherryError as error:
                log.warning("cannot look at the sources that are off: %s", error.message)
                await asyncio.sleep(settings.poll_seconds)

    async def _follow(self) -> NoReturn:
        changes = WatchTarget(SECRET, self._namespace, labels=SHUT_DOWN_LABEL)
        with self._env.wakeups.subscribe([changes]) as woken:
            while True:
                await woken.wait()
                woken.clear()
                # Watching users' Secrets would need the right to list them all.
                while await self._look():
                    await asyncio.sleep(self._env.settings.poll_seconds)

    async def _look(self) -> bool:
        """Returns whether there are any."""
        entries = await read_journals(self._env.kube, self._namespace, SHUT_DOWN_LABEL)
        since = [entry.shutdown_asked_at for entry in entries if not entry.runs_again]
        now = datetime.now(UTC)
        self._count.set(len(since))
        self._longest.set(
            max(0, int((now - min(filter(None, since), default=now)).total_seconds()))
        )
        by_source: dict[str, list[JournalRecord]] = {}
        for entry in entries:
            by_source.setdefault(entry.resolved.source.model_dump_json(), []).append(entry)
        for group in by_source.values():
            with suppress(WherryError):
                await self._renew_credentials(group)
        return bool(entries)

    async def _renew_credentials(self, entries: list[JournalRecord]) -> None:
        kube, settings = self._env.kube, self._env.settings
        address, credentials = await current_source(kube, settings, entries[0].resolved.source)
        if credentials is None:
            return
        outdated = [entry for entry in entries if entry.credentials != credentials.values]
        if outdated and await self._works(SourceContext(address, credentials, settings)):
            for entry in outdated:
                journal = Journal(kube, self._namespace, entry.workflow_id)
                await journal.write(credentials=credentials.values)

    async def _works(self, context: SourceContext) -> bool:
        """A mistyped password must not replace the right one."""
        return await self._probers[str(context.address)].problem_with(context) is None
