"""A time axis that leaves out long pauses, so that waves that are weeks apart stay visible."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

Period = tuple[datetime, datetime]

_SHORTEST_CUT, _MOST_CUTS = 600, 50
_CUT_WIDTH, _ALL_CUTS_WIDTH = 3.0, 24.0
_STEPS = (1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)


@dataclass(frozen=True)
class Box:
    """In per cent of the axis."""

    x: float
    width: float


@dataclass(frozen=True)
class Tick:
    x: float
    label: str


class Axis:
    def __init__(self, periods: Iterable[Period], *, labels: int) -> None:
        """There must be a period. `labels` says how many fit side by side."""
        busy = _joined(((start.timestamp(), end.timestamp()) for start, end in periods), 0)
        pauses = sorted((later[0] - earlier[1] for earlier, later in pairwise(busy)), reverse=True)
        self._spans = _joined(busy, max(_SHORTEST_CUT, _length(busy) / 4, *pauses[_MOST_CUTS:]))
        cuts = len(self._spans) - 1
        cut = min(_CUT_WIDTH, _ALL_CUTS_WIDTH / cuts) if cuts else 0
        self._scale = (100 - cut * cuts) / _length(self._spans)
        self._spacing = 100 / labels
        self._lefts = [0.0]
        for start, end in self._spans[:-1]:
            self._lefts.append(self._lefts[-1] + (end - start) * self._scale + cut)
        self.cuts = [Box(left - cut, cut) for left in self._lefts[1:]]

    def box(self, period: Period) -> Box:
        left, right = (self._x(time.timestamp()) for time in period)
        return Box(left, max(0, right - left))

    def ticks(self, known: datetime | None = None) -> Iterator[Tick]:
        """Each says its day, unless that is `known` or was just said."""
        fitting = (step for step in _STEPS if step * self._scale >= self._spacing)
        step = next(fitting, _STEPS[-1])
        # Where labels collide, those at the end of a pause stay.
        times = [int(start) for start, _ in self._spans]
        for start, end in self._spans:
            times += range((int(start) // step + 1) * step, int(end) + 1, step)
        chosen: list[int] = []
        for time in times:
            neighbours = [100 + self._spacing / 4 * bool(known), *map(self._x, chosen)]
            if all(abs(self._x(time) - other) >= 0.95 * self._spacing for other in neighbours):
                chosen.append(time)
        day = known.astimezone(UTC).date() if known else None
        for moment in (datetime.fromtimestamp(time, UTC) for time in sorted(chosen)):
            clock = f"{moment:%H:%M:%S}" if step < 60 else f"{moment:%H:%M}"
            date = "" if moment.date() == day else f"{moment.day} {moment:%b} "
            day = moment.date()
            yield Tick(self._x(moment.timestamp()), date + clock)

    def _x(self, time: float) -> float:
        index = max(0, bisect_right(self._spans, time, key=lambda span: span[0]) - 1)
        start, end = self._spans[index]
        return self._lefts[index] + (min(max(time, start), end) - start) * self._scale


def _joined(spans: Iterable[tuple[float, float]], gap: float) -> list[tuple[float, float]]:
    joined: list[tuple[float, float]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1] + gap:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, max(end, start + 1)))
    return joined


def _length(spans: list[tuple[float, float]]) -> float:
    return sum(end - start for start, end in spans)
