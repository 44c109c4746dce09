"""Dates and clock times as seconds since 1970."""

import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core.types import Array

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
SPREADSHEET_EPOCH, MATLAB_EPOCH = 25_569, 719_529
"""1970 in their counts of days."""
ZONES = {
    name: hours
    for hours, names in {
        0: "Z UTC GMT WET", 1: "BST WEST CET MEZ", 2: "CEST MESZ EET", 3: "EEST",
        10: "AEST", 11: "AEDT", 12: "NZST", 13: "NZDT",
        -3: "ADT", -4: "AST EDT", -5: "EST CDT", -6: "CST MDT", -7: "MST PDT", -8: "PST",
    }.items()
    for name in names.split()
}  # fmt: skip
"""Only the differences within one file matter."""
TWO_FIELDS = {"hh:mm": False, "%H:%M": False, "mm:ss": True, "%M:%S": True, "%M:%S.%f": True}
"""The formats that say whether 12:30 counts minutes and seconds."""
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_FIRST = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?|(?:19|20)\d\d[01]\d[0-3]\d")
_YEAR_LAST = re.compile(r"\d\d?([-/.])\d\d?\1(\d{4}|\d\d)")
_NAMED_MONTH = re.compile(
    rf"(?:[a-z]+,? )?(?:\d\d?[-/. ]*{_MONTH}|{_MONTH}[-/ ]\d\d?,?)[-/ ]*(?:\d{{4}}|\d\d)", re.I
)
_CLOCK = re.compile(
    r"(\d+):(\d\d?)(?::(\d\d?))?(?:[.,:](\d+))?\s*(?:([ap])\.?m\.?)?"
    r"\s*([a-z]{0,4})\s*(?:([+-])(\d\d?):?(\d\d)?)?",
    re.I,
)
_CLOCK_START = re.compile(r"(?:^|[\sT_,]+)(?=\d+:\d)")
_COMPACT = re.compile(r"((?:19|20)\d\d[01]\d[0-3]\d)[ T_-]?([0-2]\d)([0-5]\d)([0-5]\d)Z?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d[\d:.+Z-]*")


def split(text: str) -> list[str]:
    """The date and the clock time of a timestamp; either may be empty."""
    day, _, clock = text.partition(" ")
    if clock[2:3] == ":" and day[-1:].isdigit():  # the usual form, several times as fast
        return [day, clock]
    if ":" not in text and (match := _COMPACT.fullmatch(text)):
        return [match[1], ":".join(match.groups()[1:])]
    return [*_CLOCK_START.split(text.strip(), maxsplit=1), ""][:2]


def is_timestamp(text: str) -> bool:
    day, clock = split(text)
    if not day:
        return bool(_CLOCK.fullmatch(clock))
    return any(form.fullmatch(day) for form in (_YEAR_FIRST, _YEAR_LAST, _NAMED_MONTH))


class TimestampReader:
    """Turns blocks of timestamps into seconds, in two columns: day first, and month first.

    Only the whole file can tell which of the two is meant, so `choose` comes last.
    """

    def __init__(self, name: str, form: str | None) -> None:
        self.name, self._form = name, form
        self._dates: dict[str, tuple[float, float]] = {}
        self._clock = functools.lru_cache(maxsize=100_000)(self._read_clock)  # a day's seconds
        self._zone: str | None = None
        self._fields: set[str] = set()
        """The shapes of the clock times: "a:b", "mm:ss.f" or "whole"."""

    @property
    def undated(self) -> bool:
        return "" in self._dates or bool(self._form and not re.search("%[djcxF]", self._form))

    def convert(self, cells: Any, clocks: Any = None) -> Array:
        seconds = np.full((len(cells), 2), np.nan)
        if clocks is None and cells.dtype.kind in "Mm":
            return seconds_of(cells)[:, None].repeat(2, axis=1)
        cells = _texts(cells)
        if self._form and self._form not in TWO_FIELDS:
            cells = cells if clocks is None else cells + " " + _texts(clocks)
            seconds[:] = _parsed(cells.str.strip(), self._form)[:, None]
        elif clocks is not None:
            days = _each(cells, lambda text: self._date(split(text)[0] or "?"))
            seconds[:] = days + _each(_texts(clocks), self._clock_cell)[:, None]
        else:
            if len(cells) and _ISO.fullmatch(cells.iloc[0]):
                seconds[:] = _parsed(cells, "ISO8601")[:, None]
            if (rest := np.isnan(seconds[:, 0]) & (cells != "").to_numpy()).any():
                dates, times = np.array([*map(split, cells[rest].tolist())], dtype=object).T
                seconds[rest] = _each(dates, self._date) + _each(times, self._clock)[:, None]
        return seconds

    def choose(self, seconds: Array, dayfirst: bool | None) -> Array:
        """The reading that `dayfirst` asks for, or else the only one that fits every date."""
        times = seconds[:, 0 if self._day_is_first(dayfirst) else 1].copy()
        known = ~np.isnan(times)
        if not (self.undated and known.any()):
            return times
        in_minutes = self._fields == {"mm:ss.f"} or TWO_FIELDS.get(self._form or "", False)
        if self._fields == {"a:b"} and not self._form:
            in_minutes = self._counts_minutes(times[known])
            times /= MINUTE if in_minutes else 1
        if np.ptp(times[known]) < (period := HOUR if in_minutes else DAY):  # a bare clock wraps
            times[known] = np.unwrap(times[known], period=period)
        return times

    def _counts_minutes(self, as_hours: Array) -> bool:
        """Whether times such as 12:30 are mm:ss, by where they start, end and wrap."""
        low, high = as_hours.min(), as_hours.max()
        step, jump = np.quantile(np.abs(np.diff(as_hours, append=as_hours[-1])), [0.75, 1])
        if high < DAY and (low >= HOUR or DAY - high <= step or jump > DAY / 2):
            return False
        if DAY <= high < 60 * HOUR and jump > 45 * HOUR:
            return True
        raise ValueError(
            f"Cannot tell whether the times in column {self.name!r} are hours and minutes, or "
            "minutes and seconds. Pass format='hh:mm' or format='mm:ss'."
        )

    def _day_is_first(self, dayfirst: bool | None) -> bool:
        only_day, only_month = (
            [text for text, both in self._dates.items() if np.isnan(both).tolist() == impossible]
            for impossible in ([False, True], [True, False])
        )
        if only_day and only_month:
            raise ValueError(
                f"Column {self.name!r} has both {only_day[0]!r}, day first, and "
                f"{only_month[0]!r}, month first. Write all dates in one way, best as YYYY-MM-DD."
            )
        if dayfirst is not None and (against := only_month if dayfirst else only_day):
            raise ValueError(
                f"{against[0]!r} in column {self.name!r} is no date with dayfirst={dayfirst}. "
                f"Pass dayfirst={not dayfirst}."
            )
        if dayfirst is not None or only_day or only_month:
            return not only_month if dayfirst is None else dayfirst
        # Within one day the order does not matter, and dates with dots put the day first.
        shifts = {t: a - b for t, (a, b) in self._dates.items() if not math.isnan(a + b)}
        doubtful = [text for text, shift in shifts.items() if shift and "." not in text]
        if doubtful and len(set(shifts.values())) > 1:
            raise ValueError(
                f"Cannot tell day from month in {doubtful[0]!r}, in column {self.name!r}. "
                "Pass dayfirst=True or dayfirst=False."
            )
        return True

    def _date(self, text: str) -> tuple[float, float]:
        if text not in self._dates:
            self._dates[text] = _date(text)
        return self._dates[text]

    def _clock_cell(self, text: str) -> float:
        """A cell of a clock column, which a spreadsheet may hold as a fraction of a day."""
        if re.fullmatch(r"0|0[.,]\d*|\d\.\d+e-\d+", text):
            return round(float(text.replace(",", ".")) * DAY, 3)
        return self._clock(split(text)[1] or "?")

    def _read_clock(self, text: str) -> float:
        """pandas would take 10:75:00 for a duration, and refuse 25:00:00 and CEST as a time."""
        if not (match := _CLOCK.fullmatch(text)):
            return math.nan if text else 0.0  # spreadsheets leave midnight out
        hours, minutes, seconds, fraction, half, zone, sign, zone_hours, zone_minutes = (
            match.groups("")
        )
        self._fields.add("whole" if seconds or half or zone else "mm:ss.f" if fraction else "a:b")
        if int(minutes) > 59 or int(seconds or 0) > 60 or (half and int(hours) > 12):
            return math.nan
        if not seconds and (fraction or TWO_FIELDS.get(self._form or "")):
            hours, minutes, seconds = "0", hours, minutes
        hour = int(hours) % 12 + 12 * (half in "pP") if half else int(hours)
        offset = int(f"{sign}1") * (int(zone_hours or 0) * HOUR + int(zone_minutes or 0) * MINUTE)
        offset += self._zone_shift(zone.upper()) if zone and not sign else 0
        return hour * HOUR + int(minutes) * MINUTE + float(f"{seconds or 0}.{fraction}") - offset

    def _zone_shift(self, zone: str) -> float:
        """From the file's first zone, so one that never changes need not be known."""
        first = self._zone = self._zone or zone
        if zone != first and not {zone, first} <= ZONES.keys():
            raise ValueError(
                f"Column {self.name!r} has the time zones {first} and {zone}, and their difference "
                "is not known. Export the times in UTC, or with offsets such as +01:00."
            )
        return 0 if zone == first else (ZONES[zone] - ZONES[first]) * HOUR


def seconds_of(times: Any) -> Array:
    """Of a pandas Series of times or durations."""
    if times.dtype.kind == "M":
        times = pd.to_datetime(times, utc=True) - pd.Timestamp("1970-01-01", tz="UTC")
    return np.asarray(times.dt.total_seconds().to_numpy(dtype=float, na_value=np.nan))


def show(seconds: float) -> str:
    return str(np.datetime64(round(seconds), "s")).replace("T", " ").removeprefix("1970-01-01 ")


def _parsed(texts: Any, form: str) -> Array:
    return seconds_of(pd.to_datetime(texts, format=form, utc=True, errors="coerce", cache=False))


def _texts(cells: Any) -> Any:
    if pd.api.types.infer_dtype(cells) != "string":
        cells = cells.astype(str).where(cells.notna())
    return cells.where(cells.notna(), "")


def _each(texts: Any, parse: Callable[[str], float | Sequence[float]]) -> Array:
    """Dates and clock times repeat, so each distinct text is parsed once."""
    codes, distinct = pd.factorize(texts)
    values: Array = np.array([parse(text) for text in distinct.tolist()])[codes]
    return values


def _date(text: str) -> tuple[float, float]:
    def midnight(form: str, dayfirst: bool = False) -> float:
        day = pd.to_datetime(text, format=form, dayfirst=dayfirst, errors="coerce")
        return math.nan if pd.isna(day) else float(day.timestamp())

    if match := _YEAR_LAST.fullmatch(text):
        mark, year = match[1], "%Y" if len(match[2]) == 4 else "%y"
        return midnight(mark.join(["%d", "%m", year])), midnight(mark.join(["%m", "%d", year]))
    seconds = math.nan if text else 0.0
    if match := _YEAR_FIRST.fullmatch(text):
        seconds = midnight((match[1] or "").join(["%Y", "%m", "%d"]))
    elif _NAMED_MONTH.fullmatch(text):
        seconds = midnight("mixed", dayfirst=True)
    elif re.fullmatch(r"\d{5}(\.0*)?", text):
        seconds = (float(text) - SPREADSHEET_EPOCH) * DAY
    return seconds, seconds
