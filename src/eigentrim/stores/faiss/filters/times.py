"""Dates and times, in the forms that Qdrant takes. Those without a zone are in UTC."""

import re
from datetime import date

_TIME = re.compile(
    r"(\d{4})-(\d\d?)-(\d\d?)(?:[Tt ](\d\d?):([0-5]?\d)"
    r"(?::([0-5]?\d|60)(?:\.(\d+))?\s*(?:[Zz]|UTC|([+-])(\d\d):?(\d\d)?)?)?)?",
    re.ASCII,
)


def instant(text: str) -> complex | None:
    """Seconds, with nanoseconds as the imaginary part: numpy orders these, and a float is short."""
    if not (match := _TIME.fullmatch(text)):
        return None
    year, month, day, hour, minute, second, fraction, sign, hours, minutes = match.groups("0")
    try:
        days = date(int(year), int(month), int(day)).toordinal()
    except ValueError:
        return None
    zone = (int(hours) * 60 + int(minutes)) * (-1 if sign == "-" else 1)
    seconds = ((days * 24 + int(hour)) * 60 + int(minute) - zone) * 60 + int(second)
    return complex(seconds, int(fraction[:9].ljust(9, "0"))) if int(hour) < 24 else None
