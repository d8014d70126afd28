"""Making a volume equal to its disk again, by writing only what differs. Blocking."""

import threading
from dataclasses import dataclass, field

from wherry.disks.extents import Extent, with_holes
from wherry.disks.random_access import Block, RandomAccessDisk, read_blocks
from wherry.errors import Transient
from wherry.transfer.patcher import Pod, VolumePatcher
from wherry.util.rate import RateLimit


@dataclass
class Repair:
    pod: Pod
    volume: int
    volume_size: int
    capacity: int
    bandwidth: RateLimit
    size: int = 0
    """How far it has got."""
    _disk: RandomAccessDisk | None = None
    _stopped: threading.Event = field(default_factory=threading.Event)

    @property
    def percent(self) -> int:
        return min(99, 100 * self.size // self.capacity)

    def run(self, disk: RandomAccessDisk) -> None:
        self._disk, whole = disk, Extent(0, self.capacity)
        with VolumePatcher(self.pod, self.volume, lambda _: None) as patcher:
            for block in read_blocks(disk.read, with_holes(disk.allocated(whole), whole)):
                if self._stopped.wait(self.bandwidth.spend(len(block.data or b""))):
                    raise Transient("Interrupted", "the repair was stopped")
                patcher.put(block)
                self.size = block.extent.end
            # The new VM sees the whole volume, which may be larger than the disk.
            patcher.put(Block(Extent.between(self.capacity, self.volume_size), None))

    def stop(self) -> None:
        """From another thread."""
        self._stopped.set()
        if self._disk:
            self._disk.interrupt()
