"""A broken idempotence guard, to show that the crash tests can fail."""

from contextvars import ContextVar

from wherry.imports.journal import Journal

ACTIVE = ContextVar("sabotage", default=False)


def install():
    """Make a repeated shutdown step forget that an earlier attempt found the source running."""
    update_unless_failed = Journal.update_unless_failed

    async def forgetful(self, **fields):
        if ACTIVE.get() and "stopped_at" in fields and (await self.read()).stopped_at:
            fields["shutdown_asked_at"] = None
        return await update_unless_failed(self, **fields)

    Journal.update_unless_failed = forgetful
