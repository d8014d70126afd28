"""Times, durations and counts as people read them."""

from datetime import UTC, datetime


def human_duration(seconds: float) -> str:
    """In its two largest units, as in `3 h 20 min`."""
    whole = round(seconds)
    for large, small, scale, step in (("d", "h", 86400, 3600), ("h", "min", 3600, 60)):
        if whole >= scale - step / 2 and whole >= 3600:
            count, rest = divmod(round(whole / step), scale // step)
            return f"{count} {large} {rest} {small}" if rest else f"{count} {large}"
    minutes, rest = divmod(whole, 60)
    if not minutes:
        return f"{rest} s"
    return f"{minutes} min {rest} s" if rest else f"{minutes} min"


def human_time(time: datetime) -> str:
    """In UTC, which whatever shows it must say."""
    try:
        return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
    except OverflowError:  # In UTC it is before the year 1, or after 9999.
        return time.isoformat()


def counted(count: int, noun: str = "VM") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
