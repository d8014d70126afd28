"""One attempt's exclusive use of an import's volumes.

An attempt that timed out may live on, and wake at any line. So each takes a number from the
journal, and both the journal and the transfer pod refuse every number but the newest.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager, closing
from functools import partial
from typing import Any, Self

from activities.common.context import ActivityContext
from activities.imports.common import claims_of, conversion_pod_of, journal_of, transfer_pod_of
from activities.imports.guard import Guard
from wherry.contracts.imports import VOLUME_FAILED, ResolvedImport
from wherry.errors import Permanent, Transient
from wherry.imports.direct.records import DirectRecord, VolumeRecord
from wherry.imports.journal import JournalRecord
from wherry.imports.safety import GuardedAction
from wherry.net.dialer import Dialer
from wherry.transfer.client import PodClient, PodLost, ReconnectingClient
from wherry.transfer.keys import Keys
from wherry.transfer.protocol import FENCED
from wherry.util.threads import LoopCaller, await_despite_cancel, in_thread
from wherry.util.waiting import Waiting

# A pod that has just started needs a moment to listen, and no watch tells when it does.
_LONGEST_POLL_SECONDS = 1

_Work = Coroutine[Any, Any, None]


class Attempt:
    def __init__(self, ctx: ActivityContext, resolved: ResolvedImport) -> None:
        self._ctx, self._resolved = ctx, resolved
        self._pod = transfer_pod_of(ctx, resolved)
        self._number: int | None = None
        self._renumbering = asyncio.Lock()
        self.from_thread = LoopCaller()
        self.claim_uids: list[str] = []
        self.record: DirectRecord
        """As it was last written."""
        self.client: ReconnectingClient

    @classmethod
    async def taken_over(cls, ctx: ActivityContext, resolved: ResolvedImport) -> Self:
        """It has no `client`. No earlier attempt can change the journal or make a pod any more."""
        attempt = cls(ctx, resolved)
        await attempt._take_number()
        return attempt

    @classmethod
    @asynccontextmanager
    async def begun(cls, ctx: ActivityContext, resolved: ResolvedImport) -> AsyncIterator[Self]:
        """Once it is entered, no earlier attempt can change a volume."""
        # Before any guard is asked, so that one which stalls after its guard has lost by then.
        attempt = await cls.taken_over(ctx, resolved)
        begin_again = partial(attempt.from_thread, attempt._begin_again)
        attempt.client = ReconnectingClient(await attempt._begin(), begin_again)
        with closing(attempt):
            yield attempt

    def close(self) -> None:
        """Also makes every thread raise that waits for the pod."""
        self.client.close()
        self.from_thread.close()

    async def run_all(self, work: Iterable[_Work], beside: _Work) -> None:
        """`beside` runs until all `work` is done. A failure of any stops all, and is raised."""
        pending = set(map(asyncio.create_task, work))
        companion = asyncio.create_task(beside)
        try:
            while pending:
                either = {*pending, companion}
                ended, _ = await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                for task in ended:
                    task.result()
                pending -= ended
        finally:
            for task in (*pending, companion):
                task.cancel()
            if pending:
                self.close()
            stopped = asyncio.gather(*pending, companion, return_exceptions=True)
            await await_despite_cancel(stopped)

    async def update(self, **fields: object) -> None:
        """Raises if another attempt has taken over."""
        await self._change(lambda old: old.model_copy(update=fields))

    async def update_volume(self, index: int, **fields: object) -> None:
        def edit(old: DirectRecord) -> DirectRecord:
            volume = old.volumes.get(index) or VolumeRecord(claim_uid=self.claim_uids[index])
            volumes = old.volumes | {index: volume.model_copy(update=fields)}
            return old.model_copy(update={"volumes": volumes})

        await self._change(edit)

    async def forget_conversion(self) -> None:
        """From here on the volumes are no copy, until they are repaired."""
        await self._change(DirectRecord.without_conversion)

    async def _change(self, edit: Callable[[DirectRecord], DirectRecord]) -> None:
        def fields(entry: JournalRecord) -> dict[str, Any]:
            old = entry.direct or DirectRecord(keys=Keys.generate())
            if self._number not in (None, old.attempt):
                raise Transient(FENCED, f"attempt {old.attempt} has taken over")
            return {"direct": edit(old)}

        async with self._renumbering:
            entry = await journal_of(self._ctx).change_unless_failed(fields)
            assert entry.direct
            self.record, self._number = entry.direct, entry.direct.attempt

    async def _take_number(self) -> None:
        await self._change(lambda old: old.model_copy(update={"attempt": old.attempt + 1}))

    async def _begin_again(self) -> PodClient:
        lost = f"lost pod {self._pod.name}; the copy waits for the next"
        await self._ctx.report_message(lost, reason="TransferPodLost", warning=True)
        client = await self._begin()
        await self._ctx.report_message(f"going on with pod {self._pod.name}")
        return client

    async def _begin(self) -> PodClient:
        ctx, context = self._ctx, await in_thread(self.record.keys.worker_context)
        dialer = Dialer(context, ctx.settings.allow_loopback_urls, ca_key=None)

        async def begun() -> PodClient | Waiting:
            if isinstance(address := await self._address(), Waiting):
                return address
            client = PodClient(dialer, address)
            try:
                await in_thread(client.connect, client.close)
                # A number goes to one `begin`, or a restarted pod would let an old request in.
                await self._take_number()
                begin = partial(client.begin, self.record.attempt, self.record.volumes)
                await in_thread(begin, client.close)
                # A pod that has restarted does not know of a newer attempt, but the journal does.
                await self.update()
            except BaseException as error:
                client.close()
                if isinstance(error, PodLost):
                    return Waiting(f"pod {self._pod.name} to answer: {error.message}")
                raise
            return client

        return await ctx.wait_until(
            begun,
            seconds=self._resolved.spec.timeouts.transfer_pod_seconds,
            on=[self._pod.changes],
            poll=min(ctx.settings.poll_seconds, _LONGEST_POLL_SECONDS),
            from_now=True,
        )

    async def _address(self) -> str | Waiting:
        self.claim_uids = await claims_of(self._ctx, self._resolved).uids()
        require_same_claims(self._resolved, self.record, self.claim_uids)
        guard = Guard(self._ctx, self._resolved)
        if self.record.conversion:
            await guard.require(GuardedAction.OPEN_VOLUMES)
            await self.forget_conversion()
        if self._resolved.spec.convert_guest:
            await self.update()
            if leaving := await conversion_pod_of(self._ctx, self._resolved).remove():
                return leaving
        if pod := await self._pod.find():
            return await self._pod.address(pod)
        await guard.require(GuardedAction.OPEN_VOLUMES)
        await self.update()
        pod = await self._pod.create(self.record.keys)
        try:
            # The import may have moved on since the guard was asked.
            await guard.require(GuardedAction.OPEN_VOLUMES)
        except Permanent:
            await self._pod.remove()
            raise
        return await self._pod.address(pod)


def require_same_claims(resolved: ResolvedImport, record: DirectRecord, uids: list[str]) -> None:
    for index, (disk, uid) in enumerate(zip(resolved.disks, uids, strict=True)):
        if (volume := record.volumes.get(index)) and volume.claim_uid != uid:
            raise Permanent(VOLUME_FAILED, f"someone has replaced volume {disk.volume}")
