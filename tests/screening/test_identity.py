from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sslvnet.errors import UserError
from sslvnet.screening.deadline import seconds_until
from sslvnet.screening.identity import FIELDS, Identities, tag_columns

PLAIN = Identities("/a", None, None)


@pytest.mark.parametrize(
    ("name", "patient", "eye"),
    [
        ("12_left.jpg", "12", "left"),
        ("007_RIGHT.JPG", "007", "right"),
        ("P12_OD_2026.png", "P12", "right"),
        ("1221_OI_f_3.jpg", "1221", "left"),
        ("12-R", "12", "right"),
        ("12_left - Copy.jpg", "12", "left"),
        ("12_leftover.jpg", None, None),
        ("12_left_right.jpg", None, None),
        ("IMG0001_L.jpg", None, None),
        ("20260131_OD.jpg", None, None),
        ("01_dr.JPG", None, None),
    ],
)
def test_file_names(name, patient, eye):
    found = PLAIN.of(f"/a/2026-01-31/{name}")
    assert found == ({"patient_id": patient, "eye": eye} if patient else {})


@given(st.text())
def test_any_name_gives_only_known_fields(name):
    found = PLAIN.of(f"/a/{name}")
    assert set(found) <= set(FIELDS) and found.get("eye") in (None, "left", "right")


def test_the_manifest_wins_over_the_pattern_which_wins_over_tags(tmp_path):
    (tmp_path / "m.csv").write_text("File;Patient ID;Eye\nnorth\\20260131\\x.dcm;0042;\n")
    identities = Identities("/a", str(tmp_path / "m.csv"), r"^(?P<site>\w+)/(?P<date>\d{8})/")
    tags = {"patient_id": "9", "site": "Tagged", "eye": "L", "visit_date": "20200101"}
    expected = {
        "site": "north",
        "patient_id": "0042",
        "visit_date": date(2026, 1, 31),
        "eye": "left",
    }
    assert identities.of("/a/north/20260131/x.dcm", tag_columns(tags)) == expected


def test_placeholders_in_tags_are_unknown():
    tags = {"patient_id": "ANONYMOUS", "eye": "B", "visit_date": "00000000", "site": ""}
    assert tag_columns(tags | {"exif_date": "2000:01:01 00:03:10"}) == {}


def test_an_issuer_goes_only_with_its_own_id(tmp_path):
    (tmp_path / "m.csv").write_text("image,patient_id\nsame,9\nother,42\n")
    identities, tags = (
        Identities("/a", str(tmp_path / "m.csv"), None),
        {"patient_id": "9", "issuer": "A"},
    )
    assert identities.of("/a/same", tags) == tags
    assert identities.of("/a/other", tags) == {"patient_id": "42"}


@pytest.mark.parametrize(
    "text", ["14/03/2026", "03/14/2026", "14.03.2026", "14 Mar 2026", "46095", "2026-03-14 09:30"]
)
def test_a_manifests_dates_are_read_as_people_write_them(tmp_path, text):
    (tmp_path / "m.csv").write_text(f"image,visit_date\nx.jpg,{text}\ny.jpg,\n")
    identities = Identities("/a", str(tmp_path / "m.csv"), None)
    assert identities.manifest == {"x.jpg": {"visit_date": date(2026, 3, 14)}, "y.jpg": {}}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("01/02/2026,L", "column visit_date is ambiguous"),
        ("31/02/2026,L", "row 2: .*year first"),
        ("2026-01-02,both", "row 2: .*left or right"),
    ],
)
def test_an_ambiguous_manifest_is_refused(tmp_path, cells, message):
    (tmp_path / "m.csv").write_text(f"image,visit_date,eye\nx.jpg,{cells}\n")
    with pytest.raises(UserError, match=message):
        Identities("/a", str(tmp_path / "m.csv"), None)


@pytest.mark.parametrize("pattern", ["(", r"\d+", r"(?P<pateint>\d+)"])
def test_a_useless_pattern_is_refused(pattern):
    with pytest.raises(UserError, match="pattern"):
        Identities("/a", None, pattern)


def test_deadlines():
    assert [seconds_until(text) for text in ("90s", "45m", "1.5h")] == [90, 2700, 5400]
    assert 0 < seconds_until("06:30") <= 25 * 3600
    with pytest.raises(UserError, match="must look like"):
        seconds_until("6")
