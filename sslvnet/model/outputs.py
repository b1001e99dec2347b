"""The eight labels, in the order of every array and column."""

LABELS = (
    "normal",
    "diabetic_retinopathy",
    "glaucoma",
    "cataract",
    "amd",
    "hypertension",
    "myopia",
    "other",
)
DISEASES = LABELS[1:]
ODIR_CODES = tuple("NDGCAHMO")
NORMAL = LABELS.index("normal")
RETINOPATHY = LABELS.index("diabetic_retinopathy")

TITLES = {label: label.replace("_", " ").capitalize() for label in LABELS} | {"amd": "AMD"}
