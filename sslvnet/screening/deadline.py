"""Read a deadline."""

import re
from datetime import datetime, timedelta

from sslvnet.errors import UserError


def seconds_until(deadline: str | None) -> float:
    if deadline is None:
        return float("inf")
    if span := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smh])", deadline):
        return float(span[1]) * {"s": 1, "m": 60, "h": 3600}[span[2]]
    if clock := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", deadline):
        now = datetime.now()
        stop = now.replace(hour=int(clock[1]), minute=int(clock[2]), second=0)
        return (stop if stop > now else stop + timedelta(days=1)).timestamp() - now.timestamp()
    raise UserError(f"The deadline '{deadline}' must look like 90s, 45m, 6h or 06:30.")
