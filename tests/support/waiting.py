"""Waiting for a state instead of for a time."""

import asyncio
import time

from wherry_lab.api import ApiError

# Only a failing test waits this long.
PATIENCE = 240


def eventually(check, patience=PATIENCE, pause=0.1):
    """Repeat `check` until it returns something true without failing an assertion."""
    deadline = time.monotonic() + patience
    while True:
        try:
            if result := check():
                return result
            problem = AssertionError(f"the check still gives {result!r}")
        except (AssertionError, ApiError) as error:
            problem = error
        if time.monotonic() > deadline:
            raise problem
        time.sleep(pause)


async def soon(check):
    """`eventually` for async tests."""
    return await asyncio.to_thread(eventually, check)
