"""Dates and durations in their common spellings.

pandas alone would swap day and month from row to row, so the order is settled for a whole column.
"""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ipbook.arrays import Array

MONTHS = "january february march april may june july august september october november december"
MONTH = {n: i for i, name in enumerate(MONTHS.split(), 1) for n in (name, name[:3], name[:4])}
MONTH |= {"q1": 1, "q2": 4, "q3": 7, "q4": 10}
ZONES = {
    "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3,
    "JST": 9, "AEST": 10, "AEDT": 11, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7,
    "MDT": -6, "PST": -8, "PDT": -7,
}  # fmt: skip
ZONE = re.compile(rf" ?\b({'|'.join(ZONES)})\b")
ASIDES = re.compile(r"\b(UTC|GMT)(?=[+-])| ?[(\[][^\d]+[)\]]$|(?<=[ap])\.(?=m)|(?<=\.m)\.", re.I)
CLOCK = re.compile(
    r"(?:T|,? (?:at )?)(\d\d?(?::\d\d[\d:.]*(?: ?[ap]m)?| ?[ap]m)(?: ?(?:Z|[+-][\d:]+))?)"
    r"(?= \d{4}$|$)",
    re.IGNORECASE,
)
WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |(?<=\d)(st|nd|rd|th)\b( of)?")
SPELLINGS = [  # a and b are the day and the month, in an order that the column must settle
    re.compile(spelling.replace("~", r"[-/., ]*").replace("NAME", r"(?P<m>[a-z]{3,9})"), re.ASCII)
    for spelling in (
        r"(?P<y>\d{4})[-/.年 ] ?(?P<m>\d\d?)[-/.月 ] ?(?P<d>\d\d?)[.日]?",
        r"(?P<a>\d\d?)[-/. ] ?(?P<b>\d\d?)[-/. ] ?(?P<y>\d{4})",
        r"(?P<a>\d\d?)[-/](?P<b>\d\d?)[-/](?P<y>\d\d)",
        r"(?P<a>\d\d)\.(?P<b>\d\d)\.(?P<y>\d\d)",  # but 1.2.10 is a version
        r"(?P<d>\d\d?)~NAME~(?P<y>\d\d|\d{4})",
        r"NAME~(?P<d>\d\d?)[-/., ]+(?P<y>\d\d|\d{4})",
        r"(?P<y>\d{4})~NAME(~(?P<d>\d\d?))?",
        r"NAME(~(?=\d{4})|-)(?P<y>\d\d|\d{4})",
        r"(?P<y>(19|20)\d\d)[-/](?P<m>\d\d)",
        r"(?P<m>\d\d?)[-/](?P<y>(19|20)\d\d)",
        r"(?P<y>\d{4})~(?P<m>q[1-4])",
        r"(?P<m>q[1-4])~(?P<y>\d{4})",
        r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)",
    )
]
DURATION = re.compile(r"(-?\d+ days?,? \+?)?\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?")


class Calendar(NamedTuple):
    """How a column spells dates.

    Attributes:
        order: That of the parts of 01/02/03: "dmy", "mdy" or "ymd". None if no date needed one.
        pivot: Two-digit years from this one on are in the 1900s.
    """

    order: str | None = None
    pivot: int = 69


def split_date(text: str) -> dict[str, str] | None:
    """The parts of a date and its time of day, if the text is spelt like one."""
    text = ZONE.sub(lambda zone: f"{ZONES[zone[1]]:+03}:00", ASIDES.sub("", text))
    clock = CLOCK.search(text)
    day = WEEKDAY.sub("", CLOCK.sub("", text).lower())
    for spelling in SPELLINGS:
        if match := spelling.fullmatch(day):
            return match.groupdict("1") | {"clock": clock[1] if clock else "00:00"}
    return None


def find_calendar(texts: list[str], name: Any, dayfirst: bool | None) -> Calendar | None:
    """The calendar under which every text is a date, if there is one."""
    if not split_date(texts[0]) or not all(parts := [split_date(text) for text in texts]):
        return None
    if np.isnat(_clocks(parts)).any():
        return None
    numeric = [part for part in parts if part and "a" in part]
    # As years, all the days of a month would span three decades, on a few days of the month.
    firsts, lasts = ({int(part[key]) for part in numeric} for key in "ay")
    year_first = len(lasts) >= max(25, len(firsts) + 1) and lasts <= set(range(1, 32))
    fitting = {}
    for order in ["ymd"] if year_first else ["dmy", "mdy"]:
        years = [part["a" if order == "ymd" and "a" in part else "y"] for part in parts if part]
        calendar = Calendar(order if numeric else None, _pivot(years))
        if not np.isnat(days := _days(parts, calendar)).any():
            fitting[calendar] = days
    if len(fitting) == 2:
        (day_first, one), (month_first, other) = fitting.items()
        if dayfirst is not None:
            return day_first if dayfirst else month_first
        if (one != other).any():
            raise ValueError(
                f"The column {name!r} does not settle whether the day or the month comes first in "
                f"{texts[(one != other).argmax()]!r}. Give read_table dayfirst=True or False, use "
                "pandas.to_datetime(column, dayfirst=...), or write the year first: 2024-01-31."
            )
        return day_first._replace(order=None)
    if not fitting and numeric:
        one, other = (np.isnat(_days(parts, Calendar(order))) for order in ("dmy", "mdy"))
        if not (one & other).any():
            raise ValueError(
                f"In the column {name!r}, {texts[other.argmax()]!r} has the day first and "
                f"{texts[one.argmax()]!r} the month. Write the dates one way, such as 2024-01-31."
            )
    return next(iter(fitting), None)


def read_dates(texts: list[str], name: Any, calendar: Calendar) -> Array:
    """Times in UTC, with NaT for a text that is no date under the calendar."""
    parts = [split_date(text) for text in texts]
    if calendar.order is None and any(part and "a" in part for part in parts):
        dated = [text for text, part in zip(texts, parts) if part]
        calendar = find_calendar(dated, name, None) or calendar
    return np.asarray(_days(parts, calendar) + _clocks(parts))


def read_durations(texts: list[str]) -> Array:
    """Lengths of time, or times of day, with NaT for a text that is neither."""
    whole = [text + ":00" * (text.count(":") == 1) if ":" in text else "" for text in texts]
    return np.asarray(pd.to_timedelta(whole, errors="coerce"), dtype="timedelta64[us]")


def _pivot(years: list[str]) -> int:
    """The middle of the longest run of unused two-digit years, so that 45 may come before 05."""
    used = np.unique([int(year) for year in years if len(year) <= 2])
    if not len(used) or used[-1] < 40 or used[0] >= 69:
        return 69
    gaps = np.diff(used, prepend=used[-1] - 100)
    return int(used[gaps.argmax()] - gaps.max() // 2)


def _days(parts: list[Any], calendar: Calendar) -> Array:
    days = np.full(len(parts), "NaT", dtype="datetime64[us]")
    for i, part in enumerate(parts):
        if part and "a" in part:
            part = dict(zip(calendar.order or "dmy", (part["a"], part["b"], part["y"])))
        with suppress(TypeError, ValueError):
            year, month = int(part["y"]), int(MONTH.get(part["m"], part["m"]))
            if len(part["y"]) <= 2:
                year += 1900 if year >= calendar.pivot else 2000
            days[i] = f"{year:04}-{month:02}-{int(part.get('d', 1)):02}"
    return days


def _clocks(parts: list[Any]) -> Array:
    """The time from midnight to each time of day, in UTC."""
    clocks = pd.Index([f"2000-01-02 {part['clock'] if part else ''}" for part in parts], dtype=str)
    times = pd.to_datetime(clocks, format="mixed", utc=True, errors="coerce")
    return np.asarray(times - pd.Timestamp("2000-01-02", tz="UTC"), dtype="timedelta64[us]")
