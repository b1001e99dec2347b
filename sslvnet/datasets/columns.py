"""The columns of a label table besides its labels, each with its headings."""

from sslvnet.io.tables import IMAGE_COLUMN, PATIENT_COLUMN

COLUMNS = {
    "image": IMAGE_COLUMN,
    "patient_id": PATIENT_COLUMN,
    "dr_grade": ("dr_grade", "retinopathy_grade"),
    "eye": ("eye", "laterality"),
}
