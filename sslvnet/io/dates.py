"""Dates as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from datetime import date, timedelta
from functools import lru_cache

from sslvnet.errors import UserError

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME = r"(?:(?:t|,? +)\d\d?[:.]?\d\d.*)?"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_MONTH = rf"(?P<m>{'|'.join(_MONTHS)})[a-z]*"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_PLAIN = (
    r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)",
    r"(?P<y>\d{4})[-/._:](?P<m>\d\d?)[-/._:](?P<d>\d\d?)",
    rf"{_DAY}[-/. ]*{_MONTH}[-/., ]*{_YEAR}",
    rf"{_MONTH}[-/. ]*{_DAY}[-/., ]+{_YEAR}",
)
_DAY_FIRST = rf"(?P<d>\d\d?)[-/.] ?(?P<m>\d\d?)[-/.] ?{_YEAR}"
_MONTH_FIRST = rf"(?P<m>\d\d?)[-/.] ?(?P<d>\d\d?)[-/.] ?{_YEAR}"
_EXCEL_DAY_ZERO = date(1899, 12, 30)


@lru_cache(4096)
def plain_date(text: str) -> date | None:
    """A date with its year first or its month in words, which needs no other to explain it."""
    return next(filter(None, (_matched(form, text) for form in _PLAIN)), None)


def column_dates(texts: Iterable[str], source: str, column: str) -> dict[str, date | None]:
    """The date that each text means, or None. The column as a whole tells days from months."""
    dates = {text: plain_date(text) or _excel_date(text) for text in texts}
    rest = [text for text, found in dates.items() if found is None]
    by_day, by_month = (
        {text: found for text in rest if (found := _matched(form, text))}
        for form in (_DAY_FIRST, _MONTH_FIRST)
    )
    only_day, only_month = by_day.keys() - by_month.keys(), by_month.keys() - by_day.keys()
    remedy = "Write the dates year first, as 2026-01-31."
    if only_day and only_month:
        raise UserError(
            f"{source}: the column {column} has the day first in '{min(only_day)}' "
            f"and the month first in '{min(only_month)}'. {remedy}"
        )
    # Dates with dots put the day first.
    unclear = [t for t in by_day if by_day[t] != by_month.get(t) and not re.match(r"\d+\.", t)]
    if unclear and not (only_day or only_month):
        raise UserError(
            f"{source}: the column {column} is ambiguous: '{unclear[0]}' may have the day "
            f"or the month first. {remedy}"
        )
    return dates | (by_month if only_month else by_day)


def _matched(form: str, text: str) -> date | None:
    if not (found := re.fullmatch(form + _TIME, text.lower())):
        return None
    year = int(found["y"])
    if len(found["y"]) == 2:
        year += 2000 if year < 70 else 1900
    month = _MONTHS.index(found["m"]) + 1 if found["m"] in _MONTHS else int(found["m"])
    try:
        return date(year, month, int(found["d"]))
    except ValueError:
        return None


def _excel_date(text: str) -> date | None:
    serial = re.fullmatch(r"([3-6]\d{4})([.,]\d+)?", text)
    return _EXCEL_DAY_ZERO + timedelta(int(serial[1])) if serial else None
