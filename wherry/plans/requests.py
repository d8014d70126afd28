"""What people ask of a plan. Each request is an edit, which `kubectl` could make as well."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from wherry.contracts.signals import APPROVAL, RELEASE
from wherry.errors import Permanent, WherryError
from wherry.kube.client import Kube
from wherry.kube.specs import amend, amend_spec, merge
from wherry.plans.approvals import annotation_for
from wherry.plans.roster import Approval
from wherry.plans.spreadsheet import wave_name
from wherry.plans.store import PlanStore
from wherry.resources.conditions import holds_now
from wherry.resources.external import SELF_SUBJECT_REVIEW
from wherry.resources.imports import AT_GATE_REASON
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object, dig
from wherry.resources.plans import HELD_AFTER_WAVE_REASON, PLAN, ROLLBACK_FAILED_REASON
from wherry.util.names import did_you_mean


async def approve(kube: Kube, plan: Object, wave: str | None) -> Object:
    user = await _user(kube)

    def edit(obj: Object) -> None:
        spec = obj["spec"]
        needs_own = [one["name"] for one in spec["waves"] if one.get("requireApproval")]
        is_gated = dig(spec, "gate", "requireApproval")
        if wave:
            controls = _controls(obj, wave)
            if not (is_gated or wave in needs_own):
                raise _mistake(obj, f"needs no approval for wave {wave}")
            number = controls["approvals"] = controls.get("approvals", 0) + 1
        elif needs_own and not is_gated:
            current = dig(obj, "status", "wave")
            example = current if current in needs_own else needs_own[0]
            raise _mistake(obj, f"is approved by wave; add --wave {example}")
        elif not is_gated:
            raise _mistake(obj, "needs no approval")
        elif (waiting := _waiting_wave(obj)) in needs_own and spec["gate"].get("approved"):
            raise _mistake(obj, f"waits for the approval of one wave; add --wave {waiting}")
        else:
            number = amend(obj, APPROVAL).get("approvals", 0)
        given = Approval(wave=wave, number=number, time=datetime.now(UTC), by=user)
        note = {annotation_for(wave): given.model_dump_json(exclude_none=True)}
        merge(obj["metadata"], {"annotations": note})

    return await _edit(kube, plan, edit)


async def release(kube: Kube, plan: Object, wave: str | None) -> Object:
    """Lift the holds that have been reached, and no later one, unless its wave is named."""
    if wave:
        _wave(plan, wave)
    found = await PlanStore(kube, ObjectRef.of(plan)).read()
    held = [
        obj
        for member in found.members
        if member.is_held and wave in (None, member.entry.wave)
        if not found.roster.waves[member.entry.wave] and (obj := member.obj)
    ]
    for obj in held:
        await amend_spec(kube, ObjectRef.of(obj), RELEASE)
    if held:
        return plan

    def edit(obj: Object) -> None:
        is_held = dig(obj, "status", "phase") == HELD_AFTER_WAVE_REASON
        if not (name := wave or (is_held and obj["status"]["wave"])):
            raise _mistake(obj, "is not held")
        if not (_wave(obj, name).get("holdAfter") or name in found.roster.holds):
            raise _mistake(obj, f"has no hold in wave {name}")
        _controls(obj, name)["released"] = True

    return await _edit(kube, plan, edit)


async def require_way_back(kube: Kube, plan: Object, wave: str) -> None:
    """A rollback pauses the other waves, which a slip of the finger should not."""
    _wave(plan, wave)
    roster = await PlanStore(kube, ObjectRef.of(plan)).roster()
    has_begun = any(entry.begun for entry in roster.entries if entry.wave == wave)
    if not (has_begun or dig(plan, "spec", "waveControls", wave, "rollback")):
        raise _mistake(plan, f"has not begun wave {wave}, so there is nothing to take back")


def wave_meant(plan: Object, typed: str) -> str:
    """`plan from-csv` makes wave-1 of 1, and so does this."""
    known = _waves(plan)
    return wave_name(typed) if typed not in known and wave_name(typed) in known else typed


async def roll_back(kube: Kube, plan: Object, wave: str | None) -> Object:
    def edit(obj: Object) -> None:
        spec = obj["spec"]
        (_controls(obj, wave) if wave else spec)["rollback"] = True
        if dig(obj, "status", "phase") == ROLLBACK_FAILED_REASON:
            spec["retries"] = spec.get("retries", 0) + 1

    return await _edit(kube, plan, edit)


async def retry(kube: Kube, plan: Object) -> Object:
    def edit(obj: Object) -> None:
        spec = obj["spec"]
        by_wave = spec.get("waveControls", {}).values()
        if any(one.get("rollback") for one in (spec, *by_wave)) and not holds_now(obj, "Stalled"):
            raise _mistake(obj, "is being rolled back; retry it once that has ended")
        for controls in by_wave:
            if controls.pop("rollback", False) or spec.get("rollback"):
                controls.pop("released", None)
        merge(spec, {"retries": spec.get("retries", 0) + 1, "cancelled": None, "rollback": None})

    return await _edit(kube, plan, edit)


async def _edit(kube: Kube, plan: Object, edit: Callable[[Object], None]) -> Object:
    ref = ObjectRef.of(plan)
    # Strict, so that an outdated CRD cannot drop the request without a word.
    edited = await kube.change(PLAN, ref.namespace, ref.name, edit, uid=ref.uid, strict=True)
    if edited is None:
        raise _mistake(plan, "was deleted")
    return edited


def _waves(plan: Object) -> dict[str, Object]:
    # The status also has a wave that was taken out of the spec after its VMs had moved.
    known = [*dig(plan, "status", "waves", default=[]), *plan["spec"]["waves"]]
    return {wave["name"]: wave for wave in known}


def _wave(plan: Object, name: str) -> Object:
    if name not in (waves := _waves(plan)):
        hint = did_you_mean(name, waves) or f"it has {', '.join(waves)}"
        raise _mistake(plan, f"has no wave {name}; {hint}")
    return waves[name]


def _controls(plan: Object, wave: str) -> Object:
    _wave(plan, wave)
    controls: Object = plan["spec"].setdefault("waveControls", {}).setdefault(wave, {})
    return controls


def _waiting_wave(plan: Object) -> str | None:
    is_waiting = dig(plan, "status", "phase") == AT_GATE_REASON
    return dig(plan, "status", "wave") if is_waiting else None


async def _user(kube: Kube) -> str | None:
    # Kubernetes serves this from 1.28 on.
    with suppress(WherryError):
        review = await kube.create(SELF_SUBJECT_REVIEW, {"metadata": {}})
        name: str | None = dig(review, "status", "userInfo", "username")
        return name
    return None


def _mistake(plan: Object, words: str) -> Permanent:
    return Permanent("NotPossible", f"plan/{plan['metadata']['name']} {words}")
