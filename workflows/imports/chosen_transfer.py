"""The transfer that an import's spec names, which is known only after preflight."""

from wherry.contracts.imports import CopyInput, DiskProgress, EarlierImport, ImportInput
from workflows.common.base import Reporter
from workflows.imports.direct_transfer import DirectTransfer
from workflows.imports.image_transfer import ImageTransfer
from workflows.imports.transfer import DiskTransfer
from workflows.imports.warm_transfer import WarmTransfer


class ChosenTransfer:
    def __init__(self, reporter: Reporter) -> None:
        self._image, self._direct = ImageTransfer(reporter), DirectTransfer(reporter)
        self.warm = WarmTransfer(reporter)

    def resume(self, earlier: EarlierImport) -> None:
        for transfer in (self._image, self._direct, self.warm):
            transfer.resume(earlier)

    async def prepare(self, request: ImportInput) -> None:
        await self._of(request).prepare(request)

    async def reserve(self, request: ImportInput) -> bool:
        return await self._of(request).reserve(request)

    async def copy(self, request: CopyInput) -> None:
        await self._of(request).copy(request)

    async def release(self, request: ImportInput, *, keep: bool = False) -> None:
        await self._of(request).release(request, keep=keep)

    async def remove_volumes(self, request: ImportInput) -> list[str]:
        return await self._of(request).remove_volumes(request)

    def note_progress(self, progress: DiskProgress) -> None:
        self._image.note_progress(progress)

    def details(self) -> list[str]:
        return self._image.details()

    def _of(self, request: ImportInput) -> DiskTransfer:
        if request.resolved.spec.warm:
            return self.warm
        return self._direct if request.resolved.spec.is_direct else self._image
