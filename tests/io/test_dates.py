from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sslvnet.errors import UserError
from sslvnet.io.dates import column_dates

FORMS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%y", "%d %b %Y", "%d-%b-%y", "%B %d, %Y"]
FORMS += ["%Y-%m-%dT09:30:00Z", "%Y%m%d", "%Y/%m/%d", "%m/%d/%Y 9:30 AM"]


@given(st.sampled_from(FORMS), st.lists(st.dates(date(1990, 1, 1), date(2060, 1, 1))))
def test_one_plain_date_explains_its_column(form, days):
    written = {day.strftime(form): day for day in (*days, date(2026, 3, 14))}
    assert column_dates(written, "t.csv", "date") == written


@pytest.mark.parametrize(
    ("texts", "message"),
    [(["01/02/2026", "03/03/2026"], "ambiguous"), (["14/03/2026", "03/14/2026"], "month first in")],
)
def test_a_column_that_cannot_be_told_is_refused_by_name(texts, message):
    with pytest.raises(UserError, match=f"t.csv: the column seen .*{message}"):
        column_dates(texts, "t.csv", "seen")


def test_what_needs_no_telling():
    found = column_dates(["03/03/2026", "01.02.2026", "46095", "soon"], "t.csv", "date")
    assert list(found.values()) == [date(2026, 3, 3), date(2026, 2, 1), date(2026, 3, 14), None]
