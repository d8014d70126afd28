"""Waiting for a state instead of for a time."""

import asyncio
import time

from wherry_lab.api import ApiError

PATIENCE = 45
"""Only a failing wait takes this long. conftest.py raises it for the slow suites."""


def eventually(check, patience=None, pause=0.1):
    """Repeat `check` until it returns something true without failing an assertion."""
    deadline = time.monotonic() + (patience or PATIENCE)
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
