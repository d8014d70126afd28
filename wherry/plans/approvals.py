"""When a plan or a wave was approved, and by whom."""

from datetime import UTC, datetime

from pydantic import AwareDatetime, Field, ValidationError

from wherry.resources.models import Model
from wherry.resources.objects import Object, annotations


class Approval(Model):
    """One approval of the plan, or of one of its waves."""

    wave: str | None = None
    number: int = 0
    time: AwareDatetime
    by: str | None = Field(default=None, max_length=256)
    """Known only if it was given with `wherry approve`."""


def annotation_for(wave: str | None) -> str:
    """Where `wherry approve` leaves its Approval."""
    return f"approval.wherry.dev/{wave}" if wave else "wherry.dev/approval"


def approval_in(plan: Object, wave: str | None, number: int, earlier: list[Approval]) -> Approval:
    """An annotation outlives its approval, and must not lend its name to the next."""
    anonymous = Approval(wave=wave, number=number, time=datetime.now(UTC))
    try:
        noted = Approval.model_validate_json(annotations(plan).get(annotation_for(wave), ""))
    except ValidationError:
        return anonymous
    is_this_one = (noted.wave, noted.number) == (wave, number) and noted not in earlier
    return noted if is_this_one else anonymous
