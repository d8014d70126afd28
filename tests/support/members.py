"""A plan's members with made-up imports, for what is too large or too old for the lab."""

import json
from datetime import UTC, datetime, timedelta

from wherry.plans.members import Member, MemberState
from wherry.plans.roster import RosterEntry

SATURDAY = datetime(2027, 1, 9, 22, tzinfo=UTC)


def stamp(seconds):
    return f"{SATURDAY + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"


def condition(type_, seconds, reason="Running"):
    return {"type": type_, "status": "True", "reason": reason, "lastTransitionTime": stamp(seconds)}


def moved(*, at=0, size=10**9, copy=40, fixed=20, spec=None, **status):
    """An import whose source was asked to shut down `at` seconds after SATURDAY."""
    stages = {"VMShutdownGuest": at, "VMPoweredOff": at + 5, "VMExported": at + 5 + copy}
    return {
        "spec": spec or {},
        "status": {
            "conditions": [condition("Ready", at + copy + fixed)],
            "importConditions": [condition(*stage) for stage in stages.items()],
            "bytesToCopy": size,
            "startTime": stamp(at - 3),
            "shutdownTime": stamp(at),
            "completionTime": stamp(at + copy + fixed),
            "downtimeSeconds": copy + fixed,
            "diskImportStatus": [{"sourceDigest": "sha256:1", "checksum": "sha512:2"}],
            "proved": ["the instance is ready, which does not show that its guest has booted"],
        }
        | status,
    }


def member(name, state, obj=None, *, wave="w", reason="", message="", **entry):
    size = (obj or {}).get("status", {}).get("bytesToCopy", 0)
    entry = RosterEntry(name=name, wave=wave, **{"bytes": size} | entry)
    return Member(entry, "plan-import", MemberState(state), json.dumps(obj), reason, message)
