"""Dates and clock times as seconds."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from ...core.types import Array

HOUR, DAY = 3600.0, 86400.0
_EPOCH = date(1970, 1, 1)
_SPREADSHEET_EPOCH = 25569
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)|((?:19|20)\d\d)([01]\d)([0-3]\d)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
_NAMED_MONTH = re.compile(
    rf"(?:[a-z]+,? )?(?:\d\d?[-/. ]*{_MONTH}|{_MONTH}[-/ ]\d\d?,?)[-/ ]*(?:\d{{4}}|\d\d)", re.I
)
_CLOCK = re.compile(
    r"(\d+):(\d\d?)(?::(\d\d?))?(?:[.,:](\d+))?\s*(?:([ap])\.?m\.?)?"
    r"\s*[a-z]{0,4}\s*(?:([+-])(\d\d?):?(\d\d)?)?",
    re.I,
)
_CLOCK_START = re.compile(r"(?:^|[\sT_,]+)(?=\d+:\d)")
_COMPACT = re.compile(r"((?:19|20)\d\d[01]\d[0-3]\d)[ T_-]?([0-2]\d)([0-5]\d)([0-5]\d)Z?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d[\d:.+Z-]*")


def split(text: str) -> list[str]:
    """The date and the clock time of a timestamp; either may be empty."""
    if match := _COMPACT.fullmatch(text):
        return [match[1], ":".join(match.groups()[1:])]
    return [*_CLOCK_START.split(text.strip(), maxsplit=1), ""][:2]


def is_timestamp(text: str) -> bool:
    day, clock = split(text)
    if not day:
        return bool(_CLOCK.fullmatch(clock))
    return any(form.fullmatch(day) for form in (_YEAR_FIRST, _YEAR_LAST, _NAMED_MONTH))


class TimestampColumn:
    """Turns blocks of timestamps into seconds since 1970, in two columns: day first, month first.

    Only the whole file can tell which of the two is meant, so `choose` comes last.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.dates: dict[str, tuple[float, float]] = {}

    def convert(self, cells: Any, clocks: Any = None) -> Array:
        cells = _texts(cells)
        seconds = np.full((len(cells), 2), np.nan)
        if clocks is not None:
            days = _each(cells, lambda text: self._date(split(text)[0] or "?"))
            seconds[:] = days + _each(_texts(clocks), _clock_cell)[:, None]
            return seconds
        if _ISO.fullmatch(cells.iloc[0]):
            stamps = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce", cache=False)
            elapsed = (stamps - pd.Timestamp("1970-01-01", tz="UTC")).dt.total_seconds()
            seconds[:] = elapsed.to_numpy()[:, None]
        rest = np.isnan(seconds[:, 0]) & (cells != "").to_numpy()
        if rest.any():
            parts = pd.DataFrame([split(text) for text in cells[rest].tolist()])
            seconds[rest] = _each(parts[0], self._date) + _each(parts[1], _clock)[:, None]
        return seconds

    def _date(self, text: str) -> tuple[float, float]:
        if text not in self.dates:
            self.dates[text] = _date(text)
        return self.dates[text]

    def choose(self, seconds: Array, dayfirst: bool | None) -> Array:
        """The reading that `dayfirst` asks for, or else the only one that fits every date."""
        only_day, only_month = (
            [text for text, both in self.dates.items() if np.isnan(both).tolist() == impossible]
            for impossible in ([False, True], [True, False])
        )
        if only_day and only_month:
            raise ValueError(
                f"Column {self.name!r} has both {only_day[0]!r}, day first, and "
                f"{only_month[0]!r}, month first. Write all dates in one way, best as YYYY-MM-DD."
            )
        if dayfirst is None:
            dayfirst = not only_month
            if not only_day and not only_month:
                self._require_one_meaning()
        elif against := (only_month if dayfirst else only_day):
            raise ValueError(
                f"{against[0]!r} in column {self.name!r} is no date with dayfirst={dayfirst}. "
                f"Pass dayfirst={not dayfirst}."
            )
        times = seconds[:, 0 if dayfirst else 1].copy()
        if "" in self.dates and np.nanmax(times, initial=0) < DAY:  # a bare clock wraps at midnight
            known = ~np.isnan(times)
            times[known] = np.unwrap(times[known], period=DAY)
        return times

    def _require_one_meaning(self) -> None:
        # Within one day the order does not matter, and dates with dots put the day first.
        shifts = {t: a - b for t, (a, b) in self.dates.items() if not math.isnan(a + b)}
        doubtful = [text for text, shift in shifts.items() if shift and "." not in text]
        if doubtful and len(set(shifts.values())) > 1:
            raise ValueError(
                f"Cannot tell day from month in {doubtful[0]!r}, in column {self.name!r}. "
                "Pass dayfirst=True or dayfirst=False."
            )


def undo_clock_changes(times: Array, notes: list[str]) -> Array:
    """Local times run on through the hour that repeats, on a Sunday night, after summer time."""
    steps = np.diff(times)
    known = steps[~np.isnan(steps)]
    step = float(np.median(known)) if len(known) else 0.0
    if not 0 < abs(step) < HOUR:
        return times
    hour = math.copysign(HOUR, step)
    for row in np.flatnonzero(np.abs(steps + hour - step) < abs(step) / 2) + 1:
        if (times[row] - 3 * DAY) % (7 * DAY) < 4 * HOUR and times[row] > 365 * DAY:
            notes.append(f"Took the repeated hour at {show(times[row])} as the end of summer time.")
            times = np.concatenate([times[:row], times[row:] + hour])
    return times


def show(seconds: float) -> str:
    return str(np.datetime64(round(seconds), "s")).replace("T", " ").removeprefix("1970-01-01 ")


def _texts(cells: Any) -> Any:
    return cells.astype(str).where(cells.notna(), "")


def _each(texts: Any, parse: Callable[[str], float | Sequence[float]]) -> Array:
    """Dates and clock times repeat, so each distinct text is parsed once."""
    codes, distinct = pd.factorize(texts)
    values: Array = np.array([parse(text) for text in distinct.tolist()])[codes]
    return values


def _date(text: str) -> tuple[float, float]:
    if match := _YEAR_LAST.fullmatch(text):
        first, second, year = map(int, match.group(1, 3, 4))
        year += 0 if year > 99 else 1900 if year > 68 else 2000
        return _midnight(year, second, first), _midnight(year, first, second)
    seconds = math.nan if text else 0.0
    if match := _YEAR_FIRST.fullmatch(text):
        seconds = _midnight(*(int(part) for part in match.groups("") if part.isdigit()))
    elif _NAMED_MONTH.fullmatch(text):
        day = pd.to_datetime(text, format="mixed", dayfirst=True, errors="coerce")
        seconds = math.nan if pd.isna(day) else day.timestamp()
    elif re.fullmatch(r"\d{5}(\.0*)?", text):
        seconds = (float(text) - _SPREADSHEET_EPOCH) * DAY
    return seconds, seconds


def _midnight(year: int, month: int, day: int) -> float:
    try:
        return (date(year, month, day) - _EPOCH).total_seconds()
    except ValueError:
        return math.nan


def _clock_cell(text: str) -> float:
    """A cell of a clock column, which a spreadsheet may hold as a fraction of a day."""
    if re.fullmatch(r"0|0[.,]\d*|\d\.\d+e-\d+", text):
        return round(float(text.replace(",", ".")) * DAY, 3)
    return _clock(split(text)[1] or "?")


def _clock(text: str) -> float:
    match = _CLOCK.fullmatch(text)
    if not match:
        return math.nan if text else 0.0  # spreadsheets leave midnight out
    hours, minutes, seconds, fraction, half, sign, zone_hours, zone_minutes = match.groups("")
    if fraction and not seconds:  # mm:ss.f
        hours, minutes, seconds = "0", hours, minutes
    hour = int(hours) % 12 + 12 * (half in "pP") if half else int(hours)
    zone = int(f"{sign}1") * (int(zone_hours or 0) * HOUR + int(zone_minutes or 0) * 60)
    return hour * HOUR + int(minutes) * 60 + float(f"{seconds or 0}.{fraction}") - zone
