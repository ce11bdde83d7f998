"""Durations and timestamps as Go and Kubernetes spell them."""

import re
from datetime import UTC, datetime

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d{1,12}(?:\.\d{1,9})?)(ms|s|m|h|d)"
_LONGEST = 2**63 // 10**9  # Go counts nanoseconds in 64 bits


def parse_duration(text: str) -> float:
    """Seconds in a Go duration such as `1h30m`. `d` is a day."""
    if text != "0" and not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError("not a duration such as 30s, 5m or 1h30m")
    seconds = sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, text))
    if seconds > _LONGEST:
        raise ValueError("longer than 292 years")
    return seconds


def format_duration(seconds: float) -> str:
    """Whole seconds as Go prints them: 5400 is `1h30m0s`."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}h" if hours else "") + (f"{minutes}m" if hours or minutes else "") + f"{rest}s"


def format_time(epoch: float) -> str:
    return datetime.fromtimestamp(epoch, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_time(text: str) -> float | None:
    """An RFC 3339 time as seconds since the epoch, or None if it is not one."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
