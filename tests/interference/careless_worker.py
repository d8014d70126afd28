"""The worker without its guard on undoing: `python -m tests.interference.careless_worker`."""

from activities.imports import guard
from wherry.imports import safety
from wherry.runtime.process import run_service
from worker.main import serve


def decide(action, facts):
    """As the first release did, it removes the new VM whatever the journal and the source say."""
    if action is safety.GuardedAction.REMOVE_TARGET:
        return safety.Verdict.GO
    return safety.decide(action, facts)


if __name__ == "__main__":
    guard.decide = decide
    run_service(serve)
