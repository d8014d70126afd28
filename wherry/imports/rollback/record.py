"""A rollback's part of its journal."""

from wherry.contracts.rollback import Headway
from wherry.resources.models import Model


class RollbackRecord(Model):
    attempt: str
    """Tells this rollback's mark on the new VM from that of an earlier one."""
    generation: int | None = None
    """That of the spec which asked for it."""
    target_uid: str | None = None
    """None if the new VM was gone already. No other VM is ever halted or deleted."""
    volumes: list[str] = []
    end: Headway | None = None
    """Once it is set, neither VM is touched again."""
