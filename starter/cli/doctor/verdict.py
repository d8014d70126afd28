"""What a check found."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

_NAMED = 5


@dataclass(frozen=True)
class Verdict:
    state: Literal["ok", "warning", "unknown", "FAILED"]
    finding: str
    remedy: str = ""

    @classmethod
    def ok(cls, finding: str) -> "Verdict":
        return cls("ok", finding)

    @classmethod
    def failed(cls, finding: str, remedy: str) -> "Verdict":
        return cls("FAILED", finding, remedy)


def some(items: Iterable[str]) -> str:
    listed = list(items)
    more = f" and {len(listed) - _NAMED} more" if len(listed) > _NAMED else ""
    return ", ".join(listed[:_NAMED]) + more
