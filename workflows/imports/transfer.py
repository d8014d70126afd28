"""What the runbook needs from a way of getting disks into volumes."""

from typing import Protocol

from wherry.contracts.imports import CopyInput, DiskProgress, EarlierImport, ImportInput


class DiskTransfer(Protocol):
    def resume(self, earlier: EarlierImport) -> None:
        """Take over what an earlier run had reserved."""

    async def reserve(self, request: ImportInput) -> None:
        """Get all that `copy` will need. Called while the source VM still runs, so it may wait."""

    async def copy(self, request: CopyInput) -> None:
        """Return when each disk is in a ready volume. Volumes that are there already are kept."""

    async def release(self, request: ImportInput, *, keep: bool = False) -> None:
        """Give back what is reserved, if anything. With `keep`, leave the data for a person."""

    def note_progress(self, progress: DiskProgress) -> None: ...

    def details(self) -> list[str]:
        """A line of Markdown for each disk, for the Temporal UI."""
