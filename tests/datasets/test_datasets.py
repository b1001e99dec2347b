import os
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sslvnet.datasets.dataset import load_dataset
from sslvnet.datasets.odir import eye_grade, eye_labels
from sslvnet.datasets.splits import NEW, SPLITS, group_images, split_groups
from sslvnet.errors import UserError
from sslvnet.model.outputs import GRADES, ODIR_CODES, RIGHT_EYE

CLEAN = "image,patient_id,glaucoma,amd\na.jpg,007,1,\nb.jpg,010,0,1\n"
NAN = np.nan


@pytest.fixture
def table(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.jpg").write_text(name)
    return tmp_path / "labels"


def assert_is_clean(dataset):
    assert list(dataset.patients) == ["007", "010"]
    np.testing.assert_array_equal(
        dataset.targets, [[NAN, NAN, 1] + [NAN] * 5, [NAN, NAN, 0, NAN, 1, NAN, NAN, NAN]]
    )


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("007", "\xa0007\0"),
        "Clinic labels, 2026\n\n" + CLEAN.replace("\n", "\n,,,\n"),
        CLEAN.replace("image,patient_id,glaucoma,amd", " Image ,Patient ID,GLAUCOMA,AMD"),
        CLEAN.replace(",1", ",Yes").replace(",0,", ",FALSE,").replace(",\n", ",N/A\n"),
        CLEAN + "b.jpg,010,0,1.0\n",
    ],
)
def test_a_csv_as_people_save_it_reads_the_same(table, text):
    table.write_bytes(text.encode())
    assert_is_clean(load_dataset(table))


def test_xlsx_and_parquet_read_the_same(table):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("labels")
    for row in (
        ["Title"],
        ["image", "patient", "glaucoma", "amd"],
        ["a.jpg", 7, True],
        ["b.jpg", "010", 0, 1.0],
    ):
        sheet.append(row)
    sheet["B3"].number_format = "000"
    book.save(table)
    assert_is_clean(load_dataset(table))
    columns = {
        "image": ["a.jpg", "b.jpg"],
        "patient_id": ["007", "010"],
        "glaucoma": [1, 0],
        "amd": [NAN, 1],
    }
    pd.DataFrame(columns).to_parquet(table)
    assert_is_clean(load_dataset(table))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CLEAN.replace("007,1", "007,2").encode(), "row 2: glaucoma is '2'"),
        (CLEAN.replace("patient_id", "who").encode(), "no 'patient_id' column"),
        (CLEAN.replace("glaucoma", "glaucome").encode(), "Did you mean 'glaucoma'"),
        (CLEAN.replace("007", "").encode(), "row 2: .*patient_id"),
        ((CLEAN + "a.jpg,007,0,\n").encode(), "row 4: .*other labels"),
        (CLEAN.replace("a.jpg", "a,b.jpg").replace("1,\n", "1,0\n").encode(), "more cells"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"image,patient_id\na.jpg,1", "no label column"),
    ],
)
def test_a_bad_table_names_the_cause(table, data, message):
    table.write_bytes(data)
    with pytest.raises(UserError, match=message):
        load_dataset(table)


def test_missing_images_are_counted_and_named(table, caplog):
    table.write_text(CLEAN + "gone.jpg,3,1,1\n")
    assert load_dataset(table).missing == (str(table.parent / "gone.jpg"),)
    assert "1 labelled images are missing" in caplog.text and "gone.jpg" in caplog.text


@pytest.mark.parametrize(
    ("keywords", "codes"),
    [
        ("normal fundus，lens dust", "N"),
        ("mild nonproliferative retinopathy,laser spot", "DO"),
        ("suspected glaucoma，normal fundus", "G"),
        ("pathological myopia，dry age-related macular degeneration", "AM"),
        ("hypertensive retinopathy,cataract", "CH"),
        ("low image quality", None),
    ],
)
def test_odir_keywords(keywords, codes):
    found = eye_labels(keywords)
    assert codes == (None if found is None else "".join(np.array(ODIR_CODES)[found == 1]))


@pytest.mark.parametrize(
    ("annotations", "images"),
    [
        ("full_df.csv", "preprocessed_images"),
        ("ODIR-5K/ODIR-5K/data.xlsx", "ODIR-5K/ODIR-5K/Training Images"),
        ("ODIR-5K_Training_Annotations(Updated)_V2.xlsx", "ODIR-5K_Training_Dataset"),
    ],
)
def test_odir_layouts_give_each_eye_once(tmp_path, annotations, images):
    (tmp_path / images).mkdir(parents=True)
    row = {
        "ID": 4,
        "Left-Diagnostic Keywords": "cataract",
        "Right-Diagnostic Keywords": "normal fundus",
    }
    for eye in ("left", "right"):
        (tmp_path / images / f"4_{eye}.jpg").write_text(eye)
        row[f"{eye.title()}-Fundus"] = f"4_{eye}.jpg"
    frame = pd.DataFrame([row, row])
    (frame.to_csv if annotations.endswith("csv") else frame.to_excel)(
        tmp_path / annotations, index=False
    )
    assert load_dataset(tmp_path).targets.argmax(axis=1).tolist() == [3, 0]


@pytest.mark.skipif("SSLVNET_TEST_ODIR" not in os.environ, reason="needs $SSLVNET_TEST_ODIR")
def test_keywords_reproduce_every_odir_patients_labels():
    patients = pd.read_excel(next(Path(os.environ["SSLVNET_TEST_ODIR"]).rglob("data.xlsx")))
    assert len(patients) > 1000
    for _, patient in patients.iterrows():
        eyes = [eye_labels(patient[f"{eye}-Diagnostic Keywords"]) for eye in ("Left", "Right")]
        union = np.max([eye for eye in eyes if eye is not None] or [np.zeros(8)], axis=0)
        union[0] = not union[1:].any()
        assert union.tolist() == patient[list(ODIR_CODES)].tolist(), patient["ID"]


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(0, 60)), min_size=1, max_size=80),
    st.integers(0, 9),
)
def test_no_patient_or_image_crosses_a_split(images, seed):
    patients, hashes = np.array(images).T
    targets = np.random.default_rng(seed).integers(0, 2, (len(images), 8))
    split = split_groups(group_images(patients, hashes), targets, (0.7, 0.15, 0.15), seed)
    for keys in (patients, hashes):
        assert all(len(set(split[keys == key])) == 1 for key in keys)


def test_a_rare_label_is_shared_out_in_proportion():
    targets = np.zeros((1000, 8))
    targets[:, 0], targets[:20, 5] = 1, 1
    split = split_groups(np.arange(1000), targets, (0.7, 0.15, 0.15), 1)
    assert [
        (split[:20] == name).sum() for name in ("train", "validation", "test")
    ] == pytest.approx([14, 3, 3], abs=1)


@given(st.integers(3, 60), st.integers(0, 60), st.integers(0, 9))
def test_patients_keep_their_side_and_new_ones_restore_the_shares(old, new, seed):
    targets, shares = np.random.default_rng(seed).integers(0, 2, (old + new, 8)), (0.7, 0.15, 0.15)
    before = split_groups(np.arange(old), targets[:old], shares, seed)
    earlier = np.array([*map(SPLITS.index, before)] + [NEW] * new)
    after = split_groups(np.arange(old + new), targets, shares, seed + 1, earlier)
    assert list(after[:old]) == list(before)
    assert (after == "train").sum() == pytest.approx(0.7 * len(after), abs=1)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (",0,OS", [0, 0, 0, 0, 0]),
        ("1.00E+00,4E+00,", [1, 1, 1, 1, NAN]),
        ("0,,", [0, 0, 0, 0, NAN]),
        ("1,,Right", [1, NAN, NAN, NAN, 1]),
        (",2.0,r", [1, 1, 0, 0, 1]),
        ("yes,3+,OU", [1, 1, 1, NAN, NAN]),
        (",Proliferative,N/A", [1, 1, 1, 1, NAN]),
        ("0,2,", "row 2: .*contradict"),
        ("1,0,", "row 2: .*contradict"),
        (",5,", "row 2: dr_grade is '5'"),
        (",1,up", "row 2: eye is 'up'"),
    ],
)
def test_grade_and_eye_columns(table, cells, expected):
    table.write_text(f"image,patient_id,diabetic_retinopathy,DR Grade,Eye\na.jpg,1,{cells}\n")
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            load_dataset(table)
    else:
        found = load_dataset(table).answers(("diabetic_retinopathy", *GRADES, RIGHT_EYE))
        np.testing.assert_array_equal(found, [expected])


@pytest.mark.parametrize(
    ("keywords", "grade"),
    [
        ("mild nonproliferative retinopathy", (1, 1)),
        ("laser spot，moderate non proliferative retinopathy", (2, 2)),
        ("severe nonproliferative retinopathy", (3, 3)),
        ("severe proliferative diabetic retinopathy", (4, 4)),
        ("diabetic retinopathy", (0, 4)),
    ],
)
def test_odir_grades(keywords, grade):
    assert eye_grade(keywords) == grade
