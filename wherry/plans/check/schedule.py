"""When each of a row of copies would begin and end, if only so many run at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class Task:
    bytes: float
    bytes_per_second: float
    other_seconds: float = 0
    """For which it keeps its place without copying."""


@dataclass(frozen=True)
class Turn:
    start: float
    end: float


def schedule(tasks: Sequence[Task], at_once: int, bandwidth: float | None = None) -> list[Turn]:
    """They begin in order. `bandwidth` is divided evenly among those that are copying, and what
    one leaves unused does not go to the others, as with a source's bandwidthLimit."""
    now, starts, ends = 0.0, list[float](), dict[int, float]()
    bytes_left: dict[int, float] = {}
    finishing: dict[int, float] = {}
    while len(ends) < len(tasks):
        while len(starts) < len(tasks) and len(bytes_left) + len(finishing) < at_once:
            bytes_left[len(starts)] = tasks[len(starts)].bytes
            starts.append(now)
        share = bandwidth / len(bytes_left) if bandwidth and bytes_left else inf
        speeds = {index: min(share, tasks[index].bytes_per_second) for index in bytes_left}
        copied_at = {index: now + left / speeds[index] for index, left in bytes_left.items()}
        before, now = now, min([*copied_at.values(), *finishing.values()])
        for index, time in copied_at.items():
            bytes_left[index] -= speeds[index] * (now - before)
            if time <= now:
                del bytes_left[index]
                finishing[index] = now + tasks[index].other_seconds
        for index in [index for index, time in finishing.items() if time <= now]:
            ends[index] = finishing.pop(index)
    return [Turn(start, ends[index]) for index, start in enumerate(starts)]
