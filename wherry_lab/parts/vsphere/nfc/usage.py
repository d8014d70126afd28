"""What NFC's clients have done with one VM."""

import time
from dataclasses import dataclass, field

from wherry_lab.parts.vsphere.nfc.wire import Wire


@dataclass
class Usage:
    served: int = 0
    in_clear: int = 0
    """The connections that asked for no encryption."""
    connections: set[Wire] = field(default_factory=set)
    held: set[Wire] = field(default_factory=set)
    _busy_until: dict[object, float] = field(default_factory=dict)

    def take_turn(self, disk: object, seconds: float) -> float:
        """How long a read must wait. A disk's connections share its rate."""
        now = time.monotonic()
        self._busy_until[disk] = max(now, self._busy_until.get(disk, 0)) + seconds
        return self._busy_until[disk] - now

    def cut(self) -> None:
        for wire in self.connections:
            wire.cut()
